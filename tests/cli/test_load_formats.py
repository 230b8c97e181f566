"""Files give the values that numpy reads."""

import gzip
import os
import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest
from loading import (
    CONTAINERS,
    assert_same,
    columns_of,
    idx_bytes,
    noise,
    npy_bytes,
    npy_with_header,
    write,
    zip_bytes,
)

NUMBERS = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
ELEMENTS = [*NUMBERS, "M8[ns]", "M8[D]", "m8[15m]", "S1", "S7", "U1", "U5"]
MIB = 1 << 20


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def random_shape(rng, most_dims):
    extents = rng.choice([0, 1, 2, 3, 5], rng.integers(most_dims + 1), p=[0.04] + [0.24] * 4)
    return tuple(int(extent) for extent in extents)


def random_dtype(rng, depth=0):
    if depth == 2 or rng.random() < 0.6:
        return np.dtype(rng.choice(["<", ">"]) + rng.choice(ELEMENTS))
    formats, offsets, size = [], [], 0
    for _ in range(rng.integers(1, 4)):
        formats.append(np.dtype((random_dtype(rng, depth + 1), random_shape(rng, 2))))
        offsets.append(size + int(rng.choice([0, 0, 3])))
        size = offsets[-1] + formats[-1].itemsize
    names = ["a", "é b", "c'"][: len(formats)]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size + 1})


def check_whole_and_part(loader, rng, array, data):
    wanted = columns_of(array, "x")
    assert_same(loader.load("x=" + write("file", data)), wanted)

    rows = len(np.atleast_1d(array))
    first, end = sorted(rng.integers(rows + 1, size=2))
    part = b"".join(values[first:end].tobytes() for values in wanted.values())
    same = loader.rows("file", first, end - first)[0] == part
    assert same, (first, end)


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_array_gives_numpys_values_whole_and_in_part(loader, container):
    for seed in range(60):
        rng = np.random.default_rng([seed, list(CONTAINERS).index(container)])
        shape = random_shape(rng, 4)
        if shape and rng.random() < 0.3:
            shape = (int(rng.integers(30, 1500)), *shape[1:3])
        array = noise(rng, random_dtype(rng), shape, rng.choice(["C", "F"]))
        version = (int(rng.integers(1, 4)), 0)
        print(seed, array.dtype, shape, version)
        check_whole_and_part(loader, rng, array, CONTAINERS[container](npy_bytes(array, version)))


@pytest.mark.parametrize("container", ["plain", "stored", "gzip"])
@pytest.mark.parametrize(
    ("dtype", "shape", "order"),
    [
        (">i2", (1_500_000, 2), "C"),
        ("<f8", (600_000, 2), "F"),
        (">f4", (17_000, 10, 8), "F"),
        ("u1", (3, 1000, 1500), "F"),
        ([("a", ">i4"), ("b", "u1", 3)], (700_000,), "C"),
        ([("a", "u1"), ("b", ">u2", 2_200_000)], (2, 2), "F"),
    ],
)
def test_arrays_larger_than_the_buffer_are_right(loader, rng, container, dtype, shape, order):
    array = noise(rng, dtype, shape, order)
    data = npy_bytes(array)
    data = gzip.compress(data, 0) if container == "gzip" else CONTAINERS[container](data)
    check_whole_and_part(loader, rng, array, data)


def test_an_array_that_is_read_on_threads_is_right(loader, rng):
    array = np.arange(10 * MIB + 3, dtype="u4")
    check_whole_and_part(loader, rng, array, npy_bytes(array))


@pytest.mark.parametrize("order", "<>")
def test_every_element_type_loads(loader, rng, order):
    arrays = {element: noise(rng, order + element, (3, 2)) for element in ELEMENTS}
    np.savez("all.npz", **arrays)
    wanted = {name: columns_of(array, name)[name] for name, array in arrays.items()}
    assert_same(loader.load("all.npz"), wanted)


@pytest.mark.parametrize(
    ("shape", "loaded"), [((), (1,)), ((0,), (0,)), ((0, 3), (0, 3)), ((3, 0), (3, 0))]
)
def test_a_scalar_is_one_row_and_empty_arrays_keep_their_shape(loader, shape, loaded):
    np.save("x.npy", np.full(shape, 7.0))
    assert_same(loader.load("x.npy"), {"x": np.full(loaded, 7.0)})


def test_any_nonzero_byte_is_true(loader):
    np.save("x.npy", np.array([0, 1, 2, 255], "u1").view(bool))
    assert loader.load("x.npy")["x"].view("u1").tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_zip64_records_in_a_small_npz_are_read(loader, monkeypatch, save):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    arrays = {"X": np.arange(12.0).reshape(4, 3), "größe": np.arange(4)}
    save("a.npz", **arrays)
    assert b"PK\6\6" in Path("a.npz").read_bytes()
    assert_same(loader.load("a.npz"), arrays)


def test_members_are_chosen_and_renamed(loader):
    np.savez("a.npz", x=np.arange(3), y=np.ones(3), other=np.zeros(9))
    np.savez("one.npz", np.zeros(3))
    got = loader.load("B=a.npz:y.npy", "a.npz:x", "C=one.npz")
    assert_same(got, {"B": np.ones(3), "x": np.arange(3), "C": np.zeros(3)})


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_of_two_members_with_one_name_the_last_is_read_as_in_numpy(loader):
    np.savez("a.npz", x=np.zeros(3), y=np.zeros(3))
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("x.npy", npy_bytes(np.ones(3)))
    assert np.load("a.npz")["x"].all()
    for sources in ["a.npz:x", "a.npz:y"], ["a.npz"]:
        assert_same(loader.load(*sources), {"x": np.ones(3), "y": np.zeros(3)})


def test_a_zipped_folder_loads_without_its_housekeeping(loader):
    members = {"d/": b"", "d/x.npy": npy_bytes(np.ones(2)), "__MACOSX/d/._x.npy": b"\0\5"}
    assert_same(loader.load(write("d.zip", zip_bytes(members))), {"d/x": np.ones(2)})


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_a_structured_array_gives_a_column_for_each_field(loader, rng):
    dtype = [(("a title", "温度"), ">f4"), ("p", [("x", "<i2"), ("y", "u1", 2)], 3), ("\\\t", "S2")]
    array = noise(rng, np.dtype(dtype, align=True), (4,))
    np.save("a.npy", array)
    np.savez("a.npz", m=array)
    assert list(loader.load("a.npy")) == ["温度", "p.x", "p.y", "\\\t"]
    assert_same(loader.load("a.npy"), columns_of(array, None))
    assert_same(loader.load("a.npz"), columns_of(array, "m"))


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<u2', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
        '{"shape":(1,2,),"fortran_order":True,"descr":"<u2"}',
        "{u'descr': [(u'x', ('<u2', (2,)))], 'fortran_order': False, 'shape': ()}\r\n",
    ],
)
def test_headers_of_other_writers_are_read(loader, header):
    write("x.npy", npy_with_header(header, b"\1\0\2\0and a second array"))
    assert_same(loader.load("x.npy"), {"x": np.array([[1, 2]], "u2")})


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize(
    "pack",
    [
        bytes,
        gzip.compress,
        lambda data: gzip.compress(data[:7]) + gzip.compress(data[7:]) + gzip.compress(b""),
        lambda data: gzip.compress(data) + bytes(100),
    ],
    ids=["plain", "gzip", "joined", "padded"],
)
def test_idx_loads(loader, rng, dtype, pack):
    array = noise(rng, dtype, (300, 2, 3))
    write("t10k-images.idx3.gz", pack(idx_bytes(array)))
    assert_same(loader.load("t10k-images.idx3.gz"), {"t10k-images": array})


def test_a_raw_file_loads_as_described_whatever_it_starts_with(loader, rng):
    array = noise(rng, ">f4", (5, 2, 3))
    write("x.bin", b"PK\3\4!" + array.tobytes())
    write("y.bin", b"\x1f\x8b\3\4\5")
    raw = ["--dtype", "float32", "--shape", "2,3", "--offset", "5", "--big-endian", "X=x.bin"]
    wanted = {**columns_of(array, "X"), "y": np.array([31, 139, 3, 4, 5], "u1")}
    assert_same(loader.load(*raw, "--dtype=uint8", "y.bin"), wanted)


def test_an_npy_is_raw_only_past_its_header(loader):
    np.save("x.npy", np.arange(4.0))
    assert "it is an npy file" in loader.refusal("--dtype=float32", "x.npy")
    assert_same(loader.load("--dtype=float64", "--offset=128", "x.npy"), {"x": np.arange(4.0)})


def test_a_mask_marks_and_zeroes_elements(loader):
    np.save("x.npy", np.array([[1.0, 2], [3, 4]]))
    np.save("gaps.npy", np.asfortranarray(np.array([[0, 9], [0, 1]], "u1")))
    values, mask = loader.load("--mask", "x=gaps.npy", "x.npy")["x"]
    assert (values.tolist(), mask.tolist()) == ([[1, 0], [3, 0]], [[0, 1], [0, 1]])


def test_a_structured_mask_masks_each_field(loader):
    array = np.ma.array([(1, 2.0), (3, 4.0)], dtype="i4,f8", mask=[(0, 1), (1, 0)])
    np.savez("a.npz", data=array.data, mask=array.mask)
    got = loader.load("t=a.npz:data", "--mask", "t=a.npz:mask")
    assert [part.tolist() for part in got["t.f0"] + got["t.f1"]] == [[1, 0], [0, 1], [0, 4], [1, 0]]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("DATA.NPY", "DATA"),
        ("data", "data"),
        ("wrong.csv", "wrong"),
        ("my données.npy", "my données"),
        ("lr=0.npy", "lr=0"),
        ("a=b:c.npy", "a=b:c"),
        (".hidden.npy", ".hidden"),
    ],
)
def test_content_decides_the_format_whatever_the_path(loader, name, column):
    write(name, npy_bytes(np.arange(3)))
    assert_same(loader.load(name, f"X={name}"), {column: np.arange(3), "X": np.arange(3)})


@pytest.mark.parametrize("container", ["plain", "stored"])
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f4", "F"), ("f4,i4", "C")])
def test_a_range_reads_only_its_part(loader, container, dtype, order):
    array = np.zeros((200_000, 4), dtype, order)
    write("x", CONTAINERS[container](npy_bytes(array)))
    part, bytes_read = loader.rows("x", 100_000, 20_000)
    assert len(part) == array.nbytes // 10
    assert bytes_read < len(part) + 200_000


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def test_many_files_and_members_need_few_descriptors(loader):
    members = {f"m{i}": np.full(2, i) for i in range(2000)}
    files = {f"f{i}": np.full(2, i) for i in range(100)}
    np.savez_compressed("a.npz", **members)
    paths = [write(name, npy_bytes(array)) for name, array in files.items()]
    got = loader.load("a.npz", *paths, preexec_fn=limit(resource.RLIMIT_NOFILE, 16))
    assert_same(got, {**members, **files})


@pytest.fixture
def load_in_64_mib(loader):
    """The kernel enforces the bound: RLIMIT_DATA counts all private memory and no shared."""
    if b"san_init" in loader.program.read_bytes():
        pytest.skip("a sanitizer's own memory exceeds the bound")

    def load(path):
        bound = limit(resource.RLIMIT_DATA, 64 * MIB)
        done = loader.run("data", path, "--", "true", preexec_fn=bound)
        assert done.returncode == 0, done.stderr
        return done.stderr.decode()

    return load


@pytest.mark.parametrize(
    ("container", "descr", "fortran", "shape"),
    [
        ("plain", ">f8", False, (1, 10 * MIB)),
        ("plain", ">f8", True, (10 * MIB // 64, 64)),
        ("plain", [("a", "|u1", (40 * MIB,)), ("b", ">u2", (20 * MIB,))], False, (1,)),
        ("stored", "<f8", True, (5 * MIB, 2)),
        ("deflated", ">f8", True, (2, 5 * MIB)),
        ("gzip", [("a", "<f4"), ("b", ">f4")], False, (10 * MIB,)),
    ],
)
def test_a_large_file_takes_under_64_mib(load_in_64_mib, container, descr, fortran, shape):
    header = npy_with_header(repr({"descr": descr, "fortran_order": fortran, "shape": shape}))
    if container == "plain":
        os.truncate(write("x", header), len(header) + 80 * MIB)
    else:
        write("x", CONTAINERS[container](header + bytes(80 * MIB)))
    assert "80 MiB" in load_in_64_mib("x")


def test_the_most_members_take_under_64_mib(load_in_64_mib):
    data = npy_bytes(np.zeros((1, 1), "u1"))
    write("a.npz", zip_bytes({f"arr_{i}.npy": data for i in range(65536)}))
    assert "65536 columns" in load_in_64_mib("a.npz")
