"""One column from many files, short type names, and the advice for files that Python reads."""

import ast
import gzip
import os
import resource
from pathlib import Path

import numpy as np
import pytest
from loading import assert_same, idx_bytes, noise, npy_bytes, write, zip_bytes

NUMBERS = ["1", "2", "09", "010", "11", "100000000000000000000"]
ROWS = [3, 0, 1, 5, 0, 2]
KINDS = {
    "npy": (npy_bytes, ["X=part-*"]),
    "fortran": (lambda it: npy_bytes(np.asfortranarray(it)), ["X=part-*"]),
    "idx": (lambda it: gzip.compress(idx_bytes(it)), ["X=part-*"]),
    "member": (lambda it: zip_bytes({"X.npy": npy_bytes(it), "o": b""}), ["X=part-*:X"]),
    "npz": (lambda it: zip_bytes({"X.npy": npy_bytes(it)}), ["part-*"]),
    "raw": (lambda it: it.astype(">i4").tobytes(), ["--dtype", ">i4", "--shape", "2", "X=part-*"]),
}


def write_parts(encode):
    rng = np.random.default_rng(1)
    parts = [noise(rng, "<>"[i % 2] + "i4", (rows, 2)) for i, rows in enumerate(ROWS)]
    for number, part in zip(NUMBERS, parts):
        write(f"part-{number}", encode(part))
    return np.concatenate(parts).astype("i4")


@pytest.mark.parametrize("kind", KINDS)
def test_a_patterns_files_join_in_natural_order(loader, kind):
    encode, arguments = KINDS[kind]
    whole = write_parts(encode)
    assert_same(loader.load(*arguments), {"X": whole})


def test_every_range_of_rows_is_read_across_parts(loader):
    whole = write_parts(npy_bytes)
    for first in range(len(whole) + 1):
        for count in range(len(whole) - first + 1):
            assert loader.rows("X=part-*", first, count)[0] == whole[first:][:count].tobytes()


def test_a_list_joins_in_its_own_order_and_its_mask_may_be_split_elsewhere(loader):
    for name, values in {"b": [1, 2], "a": [3], "m1": [False], "m2": [True, False]}.items():
        np.save(name, values)
    values, mask = loader.load("X=b.npy", "--append", "a.npy", "--mask", "X=m?.npy")["X"]
    assert (values.tolist(), mask.tolist()) == ([1, 0, 3], [0, 1, 0])
    assert "two columns would be named" in loader.refusal("X=a.npy", "X=a.npy")
    assert "none before it" in loader.refusal("--append", "a.npy")
    assert "another column" in loader.refusal("X=a.npy", "--append", "y=b.npy")
    assert "m1.npy and the 1 after it" in loader.refusal("X=b.npy", "--mask", "X=m?.npy")


def test_members_join_by_name_strings_widen_and_an_empty_part_always_fits(loader):
    np.savez("0", other=[])
    np.savez("1", s=["a", "bc"], n=[1, 2])
    np.savez("2", n=[3], s=["defg"])
    np.savez("3", n=[4, 5], s=np.array(["h", "i"], ">U1"))
    wanted = {"s": np.array(["a", "bc", "defg", "h", "i"]), "n": np.arange(1, 6)}
    assert_same(loader.load("*.npz"), wanted)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"x": np.zeros((1, 2), "f4"), "y": [1]}, "as float32, but"),
        ({"x": np.zeros((1, 3)), "y": [1]}, "shape (3), but"),
        ({"x": np.zeros((1, 2))}, 'no column "y"'),
        ({"x": np.zeros((1, 2)), "y": [1], "z": [1]}, 'a column "z"'),
    ],
)
def test_parts_that_do_not_fit_are_refused_with_both_names(loader, second, cause):
    np.savez("p1", x=np.zeros((1, 2)), y=[1])
    np.savez("p2", **second)
    message = loader.refusal("p*.npz")
    assert all(word in message for word in ("p1.npz", "p2.npz", cause))


def test_an_existing_path_is_no_pattern_and_a_pattern_may_hold_an_equals_sign(loader):
    Path("year=1").mkdir()
    for name, value in {"a[1]": 1, "a1": 2, "year=1/x": 3}.items():
        np.save(name, [value])
    assert loader.load("X=a[1].npy")["X"].tolist() == [1]
    assert loader.load("X=a[12].npy")["X"].tolist() == [2]
    assert loader.load("year=*/x.npy")["x"].tolist() == [3]
    assert "none matches" in loader.refusal("X=b*.npy")
    assert "each level" in loader.refusal("X=**/x.npy")


def test_a_folder_that_cannot_be_searched_is_not_passed_over(loader):
    Path("a").mkdir()
    np.save("a/x", [1])
    Path("b").symlink_to("b")
    for pattern in ("X=*/x.npy", "X=*/*.npy"):
        assert "cannot search every folder" in loader.refusal(pattern)


@pytest.mark.parametrize("change", ["add", "remove", "rewrite"])
def test_a_change_to_any_part_is_a_conflict(loader, change):
    for number in range(3):
        np.save(f"p{number}", [number])
    again = ["data", "X=p*.npy", "--persistent"]
    assert [loader.run(*again).returncode for _ in range(2)] == [0, 0]
    if change == "remove":
        Path("p2.npy").unlink()
    else:
        np.save("p3" if change == "add" else "p2", [7, 7])
    assert b"files have changed" in loader.run(*again).stderr


def test_twenty_thousand_files_need_few_descriptors_and_little_room(loader):
    for number in range(20000):
        write(f"p{number}", number.to_bytes(2, "little"))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))

    got = loader.load("--dtype", "u2", "X=p*", preexec_fn=limit)
    assert_same(got, {"X": np.arange(20000, dtype="u2")})
    assert loader.run("data", "--dtype", "u2", "X=p*", "--persistent").returncode == 0
    assert sum(it.stat().st_size for it in loader.segment_dir.iterdir()) < 100_000


@pytest.mark.parametrize("spelling", ["f4", "<f2", ">f8", "|u1", ">i2", "=u8", ">c8", "d", ">U2"])
def test_numpys_short_spellings_describe_a_raw_file(loader, spelling):
    values = np.arange(5).astype(spelling)
    got = loader.load("--dtype", spelling, write("x", values.tobytes()))
    assert_same(got, {"x": values.astype(values.dtype.newbyteorder("="))})


def test_short_spellings_of_times_and_mistakes(loader):
    write("x", (7).to_bytes(8, "big"))
    assert loader.load("--dtype", ">M8[s]", "x")["x"] == np.datetime64(7, "s")
    assert "one byte order" in loader.refusal("--dtype", "<f4", "--big-endian", "x")
    assert "not an element type" in loader.refusal("--dtype", "f3", "x", status=2)
    assert "raw file cannot hold" in loader.refusal("--dtype", "utf8", "x", status=2)


def python_line(loader, *arguments):
    return loader.refusal(*arguments).split("\n")[-2].strip()


@pytest.mark.parametrize(
    "path",
    ["a b.csv", 'it\'s "x"', "back\\n", "new\nline\t\x1b", "é\u202e😀", "\udcff\udc80", "{$a}%s"],
)
def test_the_python_line_quotes_any_path(loader, path):
    write(path, b"a,b\n1,2\n")
    line = python_line(loader, os.fsencode(path))
    assert line.isprintable()
    assert [ast.literal_eval(it) for it in ast.parse(line).body[0].value.args] == ["data", path]


def test_the_python_line_fits_the_kind_of_file(loader):
    for folder in ("t", "a.zarr", "g.zarr"):
        Path(folder).mkdir()
    files = {"part-1.parquet": b"PAR1\0", "t/0": b"ARROW1\0", "c.gz": gzip.compress(b"a,b\n")}
    files |= {"n.nc": b"CDF\1\0", "a.zarr/.zarray": b"{}", "c.CSV": b"a,b\n"}
    files |= {"g.zarr/zarr.json": b'{"node_type": "group"}'}
    for name, data in files.items():
        write(name, data)
    for arguments, call in {
        "part-*.parquet": 'load("data", "part-*.parquet")',
        "t c.gz --namespace n": 'load("data", ["t", "c.gz"], namespace="n")',
        "c.gz": 'load("data", "c.gz", parse_options=pyarrow.csv.ParseOptions())',
        "c.CSV": 'load("data", "c.CSV")',
        "n.nc": 'create("data", xarray.open_dataset("n.nc"))',
        "X=n.nc:u": 'create("data", {"X": xarray.open_dataset("n.nc")["u"]})',
        "y=a.zarr": 'create("data", {"y": zarr.open("a.zarr", mode="r")})',
        "g.zarr": 'create("data", dict(zarr.open("g.zarr", mode="r").arrays()))',
    }.items():
        assert python_line(loader, *arguments.split()) == f"shmds.{call}"
    assert "not the other sources" in loader.refusal("c.CSV", "y=a.zarr")
    assert "not the other sources" not in loader.refusal("c.CSV", "part-1.parquet")
    assert "this loads it" not in loader.refusal(write("raw", bytes(9)))
