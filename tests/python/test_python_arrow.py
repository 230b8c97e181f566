"""Arrow tables. `make check` runs these through with-pyarrow, which chooses the interpreter."""

import datetime
import decimal

import numpy as np
import pytest
import shmds
from round_trip import values

pa = pytest.importorskip("pyarrow")


def stored(column):
    return shmds.create(None, pa.table({"c": column}))["c"]


@pytest.mark.parametrize(
    ("kind", "items", "dtype"),
    [
        (pa.int64(), [2**60 + 1, None, 3], "i8"),
        (pa.float32(), [0.5, 1.5, None], "f4"),
        (pa.bool_(), [True, None, False], "?"),
        (pa.string(), ["žluť", None, ""], "U4"),
        (pa.large_binary(), [b"a\0b", None, b"c"], "S3"),
        (pa.date32(), [datetime.date(2020, 1, 1), None, None], "M8[D]"),
        (pa.timestamp("ms"), [None, datetime.datetime(2020, 1, 1), None], "M8[ms]"),
        (pa.dictionary(pa.int8(), pa.string()), ["a", None, "a"], "U1"),
        (pa.list_(pa.int16(), 2), [[1, 2], [None, 4], [5, 6]], "i2"),
    ],
    ids=str,
)
def test_nulls_become_masks_across_chunks_and_slices(kind, items, dtype):
    array = pa.array(items, kind)
    view = stored(pa.chunked_array([array, array[1:]]))
    assert view.dtype == dtype and view.tolist() == items + items[1:]


def test_a_column_without_nulls_has_no_mask():
    assert type(stored(pa.array([1, 2]))) is shmds.SharedArray
    assert len(stored(pa.array([], pa.string()))) == 0


def test_a_null_list_of_fixed_size_is_a_masked_row():
    assert stored(pa.array([None, [1, 2]], pa.list_(pa.int8(), 2))).tolist() == [[None] * 2, [1, 2]]


def test_tensors_keep_their_shape():
    storage = pa.array([[1, 2, 3, 4]], pa.list_(pa.int8(), 4))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int8(), (2, 2)), storage)
    assert stored(tensors).tolist() == [[[1, 2], [3, 4]]]


def test_lists_become_ragged_and_a_null_one_is_empty_with_a_warning():
    with pytest.warns(shmds.Warning, match="1 null lists") as caught:
        view = stored(pa.array([[9], [1, None], None, [3]])[1:])
    assert [row.tolist() for row in view] == [[1, None], [], [3]]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("items", [[[[1], [2, 3]]], [b"a\0"]])
def test_what_has_no_counterpart_is_refused_by_column(items):
    with pytest.raises(shmds.InvalidError, match=r"column \Wc\W"):
        stored(pa.array(items))


@pytest.mark.parametrize("compact", [False, True])
def test_polars_series_and_frames_keep_their_values(compact):
    pl = pytest.importorskip("polars")
    given = {"s": ["cat", "dog", "horse"], "n": [1, None, 3], "b": [True, None, False]}
    frame = pl.DataFrame(given)
    for table in frame, frame.to_dict(), frame.iter_slices(2):
        ds = shmds.create(None, table, compact=compact)
        assert {name: values(ds, name=name) for name in ds.columns} == given
    assert values(frame.select("n", "b"), compact) == [[1, 1], [None, None], [3, 0]]
    with pytest.warns(shmds.Warning, match=r"large integers of \['id'\]"):
        values(pl.DataFrame({"id": [2**53 + 1], "x": [0.5]}), compact)
    with pytest.raises(shmds.InvalidError, match=r"'o'.*Python objects"):
        shmds.create(None, pl.DataFrame([pl.Series("o", [object()], pl.Object)]))


@pytest.mark.parametrize("compact", [False, True])
def test_views_run_ends_and_tensors_from_numpy_are_stored(compact):
    words = ["a", None, "more than twelve bytes"]
    assert values(pa.array(words, pa.string_view()), compact) == words
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], [7, None])
    assert values(runs, compact) == [7, 7, None]
    cube = np.arange(12).reshape(2, 2, 3)
    assert values(pa.FixedShapeTensorArray.from_numpy_ndarray(cube), compact) == cube.tolist()


def test_a_string_that_ends_in_nul_is_refused_with_advice_that_works():
    with pytest.raises(shmds.InvalidError, match=r"\Wc\W.*compact"):
        values(pa.array(["a\0"]))
    assert values(pa.array(["a\0"]), compact=True) == ["a\0"]


def test_decimals_and_wide_strings_each_give_one_warning():
    for column in [decimal.Decimal("0.5")], ["a"] * 500 + ["x" * 10_000]:
        with pytest.warns(shmds.Warning, match=r"\Wc\W") as caught:
            stored(pa.array(column))
        assert len(caught) == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_a_dictionary_may_mix_arrays_and_arrow(axis):
    """Parts that join along axis 1 are not whole rows, so they cannot be appended."""
    X = np.arange(4).reshape(2, 2)
    table = {
        "s": pa.array([{"t": "a", "x": 0.5}, None]),
        "X": shmds.concat(np.split(X, 2, axis), axis),
        "k": pa.array(["u", "v"]).dictionary_encode(),
        "r": [[1], [2, 3]],
    }
    ds = shmds.create(None, table, compact=True)
    assert [(name, values(ds, name=name)) for name in ds.columns] == [
        ("s.t", ["a", None]),
        ("s.x", [0.5, None]),
        ("X", X.tolist()),
        ("k", ["u", "v"]),
        ("r", [[1], [2, 3]]),
    ]
    assert np.isnan(ds["s.x"].data[1]) and ds.column("k").categories is not None
    with pytest.raises(shmds.InvalidError, match="equal numbers of rows"):
        shmds.create(None, {**table, "y": pa.array([1])})
    with pytest.raises(shmds.InvalidError, match=r"two columns are named 's\.t'"):
        shmds.create(None, {"s": pa.array([{"t": 1}]), "s.t": [2]})


@pytest.mark.parametrize("method", ["__arrow_c_stream__", "__arrow_c_array__"])
def test_anything_with_a_capsule_is_a_table_or_a_column(method):
    def only_capsule(data):
        return type("Foreign", (), {method: staticmethod(getattr(data, method))})()

    batch = pa.record_batch({"a": [1, None]})
    assert shmds.create(None, only_capsule(batch))["a"].tolist() == [1, None]
    column = batch["a"] if "array" in method else pa.chunked_array([batch["a"]])
    assert values(only_capsule(column)) == [1, None]


def test_a_reader_of_unknown_length_is_read_to_its_end_or_leaves_nothing(segments):
    def reader(*divisors):
        batches = (pa.record_batch({"a": [6 // n]}) for n in divisors)
        return pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches)

    with pytest.raises(shmds.Error, match="by zero"):
        shmds.create("bad", reader(1, 0))
    assert not list(segments.iterdir())
    assert shmds.create(None, reader(1, 2, 3))["a"].tolist() == [6, 3, 2]


def test_a_selection_takes_its_values_from_arrow():
    ds = shmds.create(None, {"x": np.arange(3)})
    assert list(ds.rows.where(pa.array([True, False, True]))) == [0, 2]


def test_a_table_of_a_pyarrow_without_capsules_is_exported_through_a_reader(monkeypatch):
    table = pa.table({"a": [1, None]})

    class OldTable:
        schema, to_batches = table.schema, staticmethod(table.to_batches)

    monkeypatch.setattr(pa, "Table", OldTable)
    assert shmds.create(None, OldTable())["a"].tolist() == [1, None]


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("kind", ["pandas", "arrow", "polars", "lists"])
def test_blocks_with_and_without_a_time_zone_are_refused(kind, compact):
    def block(zone):
        columns = {"t": [datetime.datetime(2020, 1, 1, tzinfo=zone)]}
        if kind in ("pandas", "polars"):
            return pytest.importorskip(kind).DataFrame(columns)
        return pa.table(columns) if kind == "arrow" else columns

    zoned, naive = block(datetime.timezone.utc), block(None)
    with pytest.raises(
        shmds.InvalidError, match="column 't', block 1 has a time zone, but block 0"
    ):
        shmds.create(None, iter([naive, zoned]), compact=compact)
    assert len(shmds.create(None, iter([zoned, zoned]), compact=compact)) == 2


@pytest.mark.filterwarnings("error::shmds.Warning")
def test_a_named_index_is_not_dropped_silently():
    frame = pytest.importorskip("pandas").DataFrame({"k": [7, 7, 8], "v": [1, 2, 4]})
    sums = frame.groupby("k").sum()
    with pytest.warns(shmds.Warning, match=r"index .'k'. is not stored.*reset_index\(\)"):
        assert pa.table(shmds.create(None, sums)).to_pydict() == {"v": [3, 4]}
    assert shmds.create(None, sums.reset_index())["k"].tolist() == [7, 8]
    assert len(shmds.create(None, frame.set_index("k", drop=False))) == 3


@pytest.mark.parametrize("zone", ["Europe/Prague", "UTC", "-03:30"])
def test_a_compact_frame_keeps_its_time_zone(zone):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"t": pandas.date_range("2020", periods=2, tz=zone)})
    for data in frame, iter([frame, pa.table(frame)]):
        found = pa.table(shmds.create(None, data, compact=True))["t"]
        assert found.type.tz == zone and found.to_pylist()[:2] == frame["t"].tolist()
    blocks = [frame, frame.assign(t=frame["t"].dt.tz_convert("Asia/Tokyo"))]
    with pytest.raises(shmds.InvalidError, match=r"column 't'.*'Asia/Tokyo'"):
        shmds.create(None, iter(blocks), compact=True)
    ds = shmds.create(None, iter(blocks))
    assert not ds.attrs and ds["t"][2] == frame["t"][0].to_datetime64()
