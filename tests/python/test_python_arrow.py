"""Arrow tables. `make check` runs these through with-pyarrow, which chooses the interpreter."""

import datetime

import pytest
import shmds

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


@pytest.mark.parametrize("items", [[{"a": 1}], [[[1], [2, 3]]], [b"a\0"]])
def test_what_has_no_counterpart_is_refused_by_column(items):
    with pytest.raises(shmds.InvalidError, match="column 'c'"):
        stored(pa.array(items))
