"""A bad file is refused with its cause and the way out, and leaves nothing."""

import gzip
import os
import struct
import zipfile

import numpy as np
import pytest
from loading import CONTAINERS, idx_bytes, npy_bytes, npy_with_header, write, zip_bytes

GOOD = npy_bytes(np.random.default_rng(1).random(1000))


def header(descr="<f8", shape=(1,)):
    return npy_with_header(repr({"descr": descr, "fortran_order": False, "shape": shape}), bytes(8))


def nested(depth):
    return [("a", nested(depth - 1))] if depth else "<f8"


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def encrypted():
    data = zip_bytes({"x.npy": GOOD})
    return flipped(data, data.rindex(b"PK\1\2") + 8)


FILES = {
    "objects": (npy_bytes(np.array([{}, 1], object)), "Python objects", "astype"),
    "object field": (header([("a", "<i4"), ("b", "|O")]), 'field "b" holds pickled', "astype"),
    "object member": (zip_bytes({"a.npy": GOOD, "b.npy": header("|O")}), '"b"', "FILE:MEMBER"),
    "unequal rows": (
        zip_bytes({"X.npy": GOOD, "y.npy": header()}),
        '"y" has 1 rows but "X" has 1000',
        "separate datasets",
    ),
    "csv": (b"a,b\r\n1,2\r\n", "CSV", "shmds.load("),
    "utf-16 csv": ("a;b\n".encode("utf-16"), "CSV", "shmds.load("),
    "gzipped csv": (gzip.compress(b"a,b\n1,2\n"), "CSV", "shmds.load("),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5", "again"),
    "empty": (b"", "empty", "again"),
    "raw": (bytes(100), "unknown kind", "dtype and shape"),
    "raw like idx": (b"\0\0\x08\1\0\0\0\1abc", "IDX file of 9 bytes, but has 11", "dtype"),
    "empty npz": (zip_bytes({}), "without members", "nothing to load"),
    "bzip2 member": (zip_bytes({"x.npy": GOOD}, zipfile.ZIP_BZIP2), "method 12", "unzip"),
    "encrypted": (encrypted(), "encrypted", "unzip"),
    "long double": (header("<f16"), '"f16"', "astype"),
    "void": (header("|V2"), '"V2"', "view()"),
    "version 4": (GOOD[:6] + b"\4" + GOOD[7:], "version 4.0", "numpy.save"),
    "huge header": (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "limit is 1 MiB", "fewer fields"),
    "negative extent": (header(shape=(-1,)), "expected an extent", "again"),
    "overflow": (header(shape=(1 << 40, 1 << 40, 0)), "8 EiB", "again"),
    "34 dimensions": (header(shape=(1,) * 34), "dimensions", "reshape"),
    "deep records": (header(nested(17)), "16 deep", "flatten"),
    "long name": (header([("n" * 256, "<f8")]), "255 bytes", "shorter"),
    "many parts": (header([("p", [("x", "|u1"), ("y", "|u1")], (10**12,))]), "parts", "each field"),
    "bad stored crc": (flipped(zip_bytes({"x.npy": GOOD}), 4000), "CRC", "again"),
    "bad deflated data": (flipped(CONTAINERS["deflated"](GOOD), 4000), "damaged", "again"),
    "bad gzip crc": (flipped(gzip.compress(GOOD), -6), "data check", "again"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_bad_file_is_refused_with_cause_and_fix(loader, kind):
    data, cause, fix = FILES[kind]
    message = loader.refusal(write("the-file", data))
    assert message.startswith("shmds-load: the-file: ")
    assert cause in message
    assert fix in message


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "data",
    [header(shape=(1 << 47,)), b"\0\0\x08\2\2\0\0\0\2\0\0\0abc", GOOD[:-1]],
    ids=["petabyte npy", "petabyte idx", "one byte short"],
)
def test_a_header_that_claims_too_much_is_called_truncated(loader, container, data):
    assert "truncated" in loader.refusal(write("x", CONTAINERS[container](data)))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_petabyte_that_the_zip_directory_confirms_is_refused(loader, method):
    with zipfile.ZipFile("x.npz", "w", method) as archive:
        archive.writestr("x.npy", header(shape=(1 << 47,)))
        archive.filelist[0].file_size = (1 << 50) + 1000
    assert "claims 1 PiB" in loader.refusal("x.npz")


def test_a_petabyte_that_the_gzip_trailer_confirms_is_refused(loader):
    data = header(shape=(1 << 47,))
    write("x.gz", gzip.compress(data)[:-4] + struct.pack("<I", len(data) - 8))
    assert "describes 1 PiB" in loader.refusal("x.gz")


def test_a_long_gzip_file_is_refused_when_cut_and_read_when_joined(loader):
    data = gzip.compress(idx_bytes(np.zeros(140 << 20, "u1")), 1)
    assert "do not hold" in loader.refusal(write("cut.gz", data[:-100]))
    write(
        "joined.gz", gzip.compress(b"\0\0\x08\1\x08\xc0\0\0") + gzip.compress(bytes(1 << 20)) * 140
    )
    assert b"140 MiB" in loader.run("data", "joined.gz", "--", "true").stderr


def test_an_archive_with_an_oversized_directory_is_refused(loader):
    write("x.zip", zip_bytes({f"{i}".ljust(60000, "x"): b"" for i in range(80)}))
    assert "limit is 4 MiB" in loader.refusal("x.zip")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("absent.npy", 'no file "absent.npy"'),
        ("year=2020/x.npy", "for year=2020/x.npy"),
        (".", "folder"),
        ("pipe", "pipe"),
        ("X=a.npz:z", 'no member "z"; choose from p, q'),
        ("X=a.npz", "2 members (p, q)"),
        ("X=x.npy:p", "not an npz"),
        ("=x.npy", "name is empty"),
        ("x.npy x.npy", 'two columns would be named "x"'),
        ("--shape 2 x.npy", "dtype too"),
        ("--dtype int32 --shape 3 x.bin", "11 rows of 12 bytes with 4 left over"),
        ("--dtype int32 --shape 0 x.bin", "extent of 0"),
        ("--dtype int32 --offset 999 x.npy", "fewer than the offset"),
        ("--mask x.npy", "every source is a mask"),
        ("x.npy --mask y=a.npz:p", 'no source gives a column "y"'),
        ("x.npy --mask x=x.npy", "needs a mask of bool"),
        ("x.npy --mask x=a.npz:q", 'shape is (2, 1) but that of "x" is (2)'),
        ("x.npy --mask x=a.npz:p --mask x=a.npz:p", "has a mask already"),
    ],
)
def test_wrong_sources_are_refused(loader, arguments, text):
    np.save("x.npy", np.zeros(2, "f4"))
    np.savez("a.npz", p=np.zeros(2, bool), q=np.zeros((2, 1), bool))
    np.zeros(34, "i4").tofile("x.bin")
    os.mkfifo("pipe")
    assert text in loader.refusal(*arguments.split())


def test_text_from_a_file_cannot_drive_the_terminal(loader):
    message = loader.refusal(write("x.npy", header([("\x1b[2J", "|O")])))
    assert "\\x1b[2J" in message
    assert "\x1b" not in message
