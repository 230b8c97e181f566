"""What the tests of shmds-load share: writing files, loading them, and comparing with numpy."""

import gzip
import io
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np


class Loader:
    def __init__(self, build_dir, segment_dir):
        self.program = build_dir / "tools/shmds-load"
        self.dump = build_dir / "tests/cli/dump"
        self.read_rows = build_dir / "tests/cli/read-rows"
        self.segment_dir = segment_dir

    def run(self, *arguments, **options):
        command = [self.program, *arguments]
        return subprocess.run(command, capture_output=True, timeout=120, check=False, **options)

    def load(self, *arguments, **options):
        """The columns, as a process of its own finds them."""
        done = self.run("data", *arguments, "--", self.dump, "data", **options)
        assert done.returncode == 0, done.stderr
        assert self.leftovers() == []
        return parse_dump(done.stdout)

    def refusal(self, *arguments, status=1):
        done = self.run("data", *arguments, "--", "echo", "ran")
        assert (done.returncode, done.stdout, self.leftovers()) == (status, b"", []), done.stderr
        return done.stderr.decode()

    def rows(self, path, first, count):
        """The bytes of these rows of all columns, and how many bytes were read to get them."""
        command = [self.read_rows, str(first), str(count), path]
        done = subprocess.run(command, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout, int(done.stderr)

    def leftovers(self):
        return [path.name for path in self.segment_dir.iterdir()]


def parse_dump(output):
    stream, columns = io.BytesIO(output), {}

    def take(dtype, shape):
        size = np.dtype(dtype).itemsize * int(np.prod(shape))
        return np.frombuffer(stream.read(size), dtype).reshape(shape)

    while line := stream.readline().decode():
        name, dtype, masked, *extents = line.split()
        shape = [int(extent) for extent in extents]
        values = take(dtype, shape)
        if masked == "1":
            values = (values, take("uint8", shape))
        columns[bytes.fromhex(name).decode()] = values
    return columns


def columns_of(array, name):
    """The columns that an array should give."""
    array = np.atleast_1d(array)
    if array.dtype.names is None:
        return {name: array.astype(array.dtype.newbyteorder("="), order="C")}
    columns = {}
    for field in array.dtype.names:
        columns.update(columns_of(array[field], f"{name}.{field}" if name else field))
    return columns


def assert_same(got, wanted):
    assert list(got) == list(wanted)
    for name, values in wanted.items():
        assert (got[name].dtype, got[name].shape) == (values.dtype, values.shape), name
        same = got[name].tobytes() == values.tobytes()  # too long for pytest to show
        assert same, name


def noise(rng, dtype, shape, order="C"):
    """Random bits, so that any byte that is lost or moved shows."""
    dtype = np.dtype(dtype)
    data = bytearray(rng.bytes(dtype.itemsize * int(np.prod(shape))))
    array = np.ndarray(shape, dtype, data, order=order)
    settle_booleans(array)
    return array


def settle_booleans(array):
    for field in array.dtype.names or ():
        settle_booleans(array[field])
    if array.dtype == bool:
        array[...] = array.view("uint8") & 1


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npy_with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode("latin-1") + data


def idx_bytes(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def zip_bytes(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method, compresslevel=1) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(data)
    return stream.getvalue()


CONTAINERS = {
    "plain": lambda data: data,
    "gzip": lambda data: gzip.compress(data, 1),
    "stored": lambda data: zip_bytes({"x.npy": data}),
    "deflated": lambda data: zip_bytes({"x.npy": data}, zipfile.ZIP_DEFLATED),
}


def write(name, data):
    Path(name).write_bytes(data)
    return name
