"""Loading Parquet and Arrow files, folders and patterns."""

import os
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shmds
import workers

SAMPLES = Path(__file__).resolve().parents[3] / "shared/data/parquet"
REFUSED = {"nested_lists.snappy.parquet": "a", "nested_maps.snappy.parquet": "a"}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(first, stop):
    numbers = range(first, stop)
    return pa.table(
        {
            "id": pa.array(numbers, pa.int64()),
            "text": pa.array([None if n % 7 == 3 else "é" * (n % 5) for n in numbers], pa.string()),
            "kind": pa.array([f"k{n // 4}" for n in numbers], pa.string()).dictionary_encode(),
            "list": pa.array([[n] * (n % 3) for n in numbers], pa.list_(pa.int32())),
        }
    )


def write(path, data, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(data), path, **options)


def write_arrow(path, data, begin=pa.ipc.new_file, compression=None):
    with begin(path, data.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(data, max_chunksize=4)


def values(ds):
    return pa.table(ds).to_pydict()


def test_each_format_gives_the_tables_values_compactly():
    write("t.parquet", table(0, 30), row_group_size=8)
    write("no-suffix", table(0, 30))
    write_arrow("t.arrow", table(0, 30))
    write_arrow("t.feather", table(0, 30), compression="lz4")
    write_arrow("t.arrows", table(0, 30), pa.ipc.new_stream)
    for path in Path().iterdir():
        with shmds.load(None, path) as ds:
            assert values(ds) == table(0, 30).to_pydict()
            assert list(ds.column("kind").categories) == [f"k{n}" for n in range(8)]
        with shmds.load(None, path, columns=["text", "id"]) as ds:
            assert pa.table(ds).to_pylist() == table(0, 30).select(["text", "id"]).to_pylist()
            assert list(values(ds)) == ["text", "id"]


def test_patterns_and_folders_join_in_natural_order_and_lists_in_their_own():
    write("d/part-2.parquet", table(0, 5))
    write("d/part-3.parquet", table(0, 0))
    write("d/part-10.parquet", table(5, 20).select(["list", "kind", "text", "id"]))
    Path("d/_SUCCESS").touch()
    Path("d/.part-2.parquet.crc").touch()
    for source in "d", "d/", "d/part-*.parquet":
        assert values(shmds.load(None, source)) == table(0, 20).to_pydict()
    ds = shmds.load(None, ["d/part-10.parquet", "d/part-2.parquet"])
    assert ds["id"].tolist() == [*range(5, 20), *range(5)]
    assert len(shmds.load(None, "d/part-3.parquet")) == 0
    Path("d/README").write_text("hello")
    with pytest.raises(shmds.FormatError, match=r"d/README is not a Parquet.*pattern"):
        shmds.load(None, "d")


def test_partition_folders_give_columns():
    write("run=1/d/year=2020/zip=007/a.parquet", {"x": [1, 2]})
    write("run=1/d/year=2021/zip=a%2Fb/a.parquet", {"x": [3]})
    write("run=1/d/year=__HIVE_DEFAULT_PARTITION__/zip=7/a.parquet", {"x": [4]})
    wanted = {
        "x": [1, 2, 3, 4],
        "year": [2020, 2020, 2021, None],
        "zip": ["007", "007", "a/b", "7"],
    }
    for source in "run=1/d", "run=1/d/*/*/a.parquet", sorted(Path().rglob("a.parquet")):
        assert values(shmds.load(None, source)) == wanted
    assert values(shmds.load(None, "run=1/d", columns=["zip"])) == {"zip": wanted["zip"]}
    write("run=1/d/zz.parquet", {"x": [5]})
    with pytest.raises(shmds.FormatError, match=r'"year" is in .*a.parquet, but not in .*zz.parq'):
        shmds.load(None, "run=1/d")


@pytest.mark.parametrize(
    "other",
    [
        {"x": [2**53 + 1]},
        {"x": [2**53 + 1], "y": ["a"], "z": [1]},
        {"x": [0.5], "y": ["a"]},
        {"x": [1], "y": [1]},
    ],
)
def test_parts_that_do_not_fit_are_an_error_that_names_both(other):
    write("a.parquet", {"x": [2**53 + 1], "y": ["a"]})
    write("b.parquet", other)
    for paths in ["a.parquet", "b.parquet"], ["b.parquet", "a.parquet"]:
        with pytest.raises(shmds.FormatError, match=r'^column "[xyz]".*columns=') as caught:
            shmds.load("t", paths)
        assert all(path in str(caught.value) for path in paths)


def test_parts_may_lay_out_the_same_values_differently():
    small = pa.DictionaryArray.from_arrays(pa.array([0], pa.int8()), ["p"])
    large = pa.array(["q"]).dictionary_encode()
    write("1.parquet", {"x": [None], "s": ["a"], "l": [[]], "k": small, "t": [{"a": None}]})
    wide = pa.array(["b"], pa.large_string())
    write("2.parquet", {"x": [2**60], "s": wide, "l": [[1]], "k": large, "t": [{"a": 5}]})
    assert values(shmds.load(None, "*.parquet")) == {
        "x": [None, 2**60],
        "s": ["a", "b"],
        "l": [[], [1]],
        "k": ["p", "q"],
        "t.a": [None, 5],
    }


def test_old_style_timestamps_beyond_the_year_2262_are_refused_instead_of_wrapped():
    times = np.array(["2020-01-01", "9999-12-31"], "M8[us]")
    write("1.parquet", {"t": times[:1]}, use_deprecated_int96_timestamps=True, store_schema=False)
    write("2.parquet", {"t": times[1:]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert shmds.load(None, "1.parquet")["t"][0] == times[0]
    with pytest.raises(shmds.FormatError, match=r'2.parquet: column "t".*coerce_int96'):
        shmds.load(None, "*.parquet")


def test_a_second_caller_attaches_without_pyarrow_and_a_first_is_told_to_install_it():
    write("t.parquet", table(0, 9))
    code = """
        sys.modules["pyarrow"] = None
        try:
            print(shmds.load("t", "t.parquet")["id"].sum())
        except shmds.UnsupportedError as error:
            print(error)
    """
    assert "pip install pyarrow" in workers.run(code)
    with shmds.load("t", "t.parquet"):
        assert workers.run(code) == "36\n"


def test_other_files_or_columns_are_a_conflict():
    write("d/1.parquet", table(0, 9))
    with shmds.load("t", "d"):
        with pytest.raises(shmds.ConflictError, match="other files, columns or options"):
            shmds.load("t", "d", columns=["id"])
        write("d/2.parquet", table(0, 9))
        with pytest.raises(shmds.ConflictError):
            shmds.load("t", "d")
        os.remove("d/2.parquet")
        assert len(shmds.load("t", "d")) == 9
        write("d/1.parquet", table(0, 8))
        with pytest.raises(shmds.ConflictError):
            shmds.load("t", "d")


def test_a_file_that_changes_during_the_load_is_a_conflict(monkeypatch):
    write("t.parquet", table(0, 9))
    batches = pq.ParquetFile.iter_batches

    def touching(*arguments):
        os.utime("t.parquet", (1, 1))
        return batches(*arguments)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", touching)
    with pytest.raises(shmds.ConflictError, match="changed while"):
        shmds.load("t", "t.parquet")
    with pytest.raises(shmds.NotFoundError):
        shmds.open("t")


def test_bad_files_and_arguments_are_named():
    write("t.parquet", {"x": np.arange(999)}, write_page_checksum=True, compression="none")
    data = Path("t.parquet").read_bytes()
    Path("cut.parquet").write_bytes(data[:-9])
    Path("flipped.parquet").write_bytes(data[:500] + b"\xff" + data[501:])
    Path("empty.arrow").touch()
    for path in "cut.parquet", "flipped.parquet", "empty.arrow":
        with pytest.raises(shmds.FormatError, match=f"cannot read {path}"):
            shmds.load("t", path)
    with pytest.raises(shmds.NotFoundError, match="absent"):
        shmds.load("t", "absent-*.parquet")
    with pytest.raises(shmds.ColumnError, match=r'no column "y"; it has .*x'):
        shmds.load("t", "t.parquet", columns=["y"])
    for columns in "x", [], ["x", "x"]:
        with pytest.raises(shmds.InvalidError, match="give a list of names"):
            shmds.load("t", "t.parquet", columns=columns)


def test_a_folder_with_a_transaction_log_is_refused_since_it_may_hold_deleted_rows():
    write("d/1.parquet", {"x": [1]})
    Path("d/_delta_log").mkdir()
    with pytest.raises(shmds.UnsupportedError, match="Delta"):
        shmds.load("t", "d")


def test_a_map_is_refused_with_the_way_out():
    write("t.parquet", {"x": [1], "m": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))})
    with pytest.raises(shmds.Error, match=r'"m".*map.*columns='):
        shmds.load("t", "t.parquet")
    assert values(shmds.load("t", "t.parquet", columns=["x"])) == {"x": [1]}


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv"])
def test_ranks_share_out_the_rows_in_order(cluster, suffix, tmp_path):
    import pyarrow.csv

    for index, part in enumerate([table(0, 3), table(3, 30)]):
        path, part = f"{index}.{suffix}", part.select(["id", "text"])
        if suffix == "parquet":
            write(path, part, row_group_size=4)
        elif suffix == "arrow":
            write_arrow(path, part)
        else:
            pyarrow.csv.write_csv(part, path)
    code = f"""
        import pyarrow.parquet as pq, pytest
        os.chdir({str(tmp_path)!r})
        group, read, batches = shmds.Group(), [], pq.ParquetFile.iter_batches
        pq.ParquetFile.iter_batches = lambda *given: read.append(given) or batches(*given)
        ds = shmds.load("t", "*.{suffix}", group=group, layout="shard")
        assert ds.gather("id", range(30)).tolist() == list(range(30))
        assert list(ds.gather("text", [29, 1])) == ["é" * 4, "é"] and len(read) <= 4
        print(ds.local_range)
        assert shmds.load("t", "*.{suffix}", group=group, layout="shard").id == ds.id
        whole = shmds.load("r", "*.{suffix}", group=group, layout="replicate")
        assert whole["id"].tolist() == list(range(30))
        with pytest.raises(shmds.NotFoundError):
            shmds.load("u", "absent.csv" if group.rank else "0.{suffix}", group=group)
        with pytest.raises(shmds.InvalidError, match="different files"):
            shmds.load("u", f"{{group.rank % 2}}.{suffix}", group=group)
        group.barrier()
    """
    ranks = cluster.run_ranks([0, 0, 1], workers.command(code))
    assert [(rank.returncode, rank.stderr) for rank in ranks] == [(0, "")] * 3
    assert [rank.stdout for rank in ranks] == ["range(0, 20)\n"] * 2 + ["range(20, 30)\n"]
    workers.wait_until(lambda: not cluster.leftovers())


def as_stored(column):
    """pyarrow's values, after the two conversions that come with a warning."""
    if pa.types.is_decimal(column.type):
        return [None if value is None else float(value) for value in column.to_pylist()]
    if pa.types.is_list(column.type):
        return [value or [] for value in column.to_pylist()]
    return column.to_pylist()


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.parquet")), ids=lambda path: path.name)
def test_the_parquet_projects_files_give_pyarrows_values(path):
    wanted, columns = pq.read_table(path), None
    if refused := REFUSED.get(path.name):
        with pytest.raises(shmds.Error, match=f'"{refused}".*(map|list of lists).*columns='):
            shmds.load(None, path)
        wanted = wanted.drop_columns(refused)
        columns = wanted.column_names
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(decimal|null lists)", shmds.Warning)
        found = values(shmds.load(None, path, columns=columns))
    wanted = wanted.flatten()
    # repr() makes NaN equal to itself, and tells -0.0 from 0.0.
    assert repr(found) == repr({name: as_stored(wanted[name]) for name in wanted.column_names})
