"""What create makes of lists, pandas, torch and iterators. None of this needs pyarrow."""

import collections
import datetime as dt
import decimal
import enum
import warnings

import numpy as np
import pytest
import shmds
from round_trip import stored, values

both = pytest.mark.parametrize("compact", [False, True])


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        ([1, 2**63 + 1], "u8"),
        ([None, 2**64 - 1, 0], "u8"),
        ([[1, 2**63 + 1], [2, 3]], "u8"),
        ([np.uint64(2**60 + 1), -1], "i8"),
        ([[1, None], [3, 2**60 + 1]], "i8"),
        ([2**60, 0.5], "f8"),
        ([2**70, 0.5], "f8"),
        ([["a", None], ["b", "horse"]], "U5"),
        ([dt.date(1, 1, 1), None], "M8[D]"),
        ([dt.datetime(2020, 1, 1, 1, 2, 3, 4), None], "M8[us]"),
        ([dt.timedelta(days=-3, microseconds=1)], "m8[us]"),
    ],
)
def test_a_list_gets_the_type_that_holds_all_of_it(items, dtype):
    view = stored(items)["c"]
    assert view.dtype == dtype and view.tolist() == items


@pytest.mark.parametrize(
    "items",
    [
        [-1, 2**63],
        [2**64],
        [[-1], [2**63, 1]],
        [0.5, 2**53 + 1],
        [[0.5, 2**53 + 1]],
        [0.5, 10**400],
        [np.array([0.5]), np.array([2**53 + 1])],
        [np.array([0.5]), np.array([2**63 - 1])],
        [np.array([-1]), np.array([2**63 + 1], "u8")],
        [np.array(["a"]), np.array([1])],
        [["a", 1]],
        [["a\0"], ["b", "c"]],
        [np.datetime64("3000-01-01"), np.datetime64(1, "ns")],
        [np.timedelta64(1, "s"), 1],
        [dt.timedelta.max],
        [dt.time(1, tzinfo=dt.timezone.utc)],
        [[[1], [2, 3]]],
        [{1, 2}],
        [[1], 2],
    ],
    ids=lambda items: str(items)[:40],
)
@both
def test_a_list_that_would_change_is_refused_by_name(items, compact, segments):
    with pytest.raises(shmds.InvalidError, match="column 'c'"):
        stored(items, compact)
    assert not list(segments.iterdir())


def test_times_with_a_zone_are_utc_and_times_of_day_count_from_midnight():
    zone = dt.timezone(dt.timedelta(hours=2))
    assert values([dt.datetime(2020, 1, 1, 1, tzinfo=zone)]) == [dt.datetime(2019, 12, 31, 23)]
    assert values([dt.time(1, 2, 3, 4), None]) == [dt.timedelta(0, 3723, 4), None]


def test_decimals_and_null_lists_convert_with_a_warning_that_names_the_column():
    with pytest.warns(shmds.Warning, match="'c' has decimals") as caught:
        assert values([decimal.Decimal("0.25"), None, 2]) == [0.25, None, 2]
    assert caught[0].filename == stored.__code__.co_filename
    with pytest.warns(shmds.Warning, match="'c' has 1 null lists"):
        assert values([[1], None, [2]]) == [[1], [], [2]]


@both
def test_an_enum_of_strings_gives_its_values(compact):
    kind = enum.Enum("Kind", {"A": "cat"}, type=str)
    assert values([kind.A, "b"], compact) == ["cat", "b"]


def test_a_nul_at_the_end_is_refused_with_advice_that_works():
    for items in ["a\0", ""], [b"a\0", None]:
        with pytest.raises(shmds.InvalidError, match=r"'c'.*compact=True"):
            stored(items)
        assert values(items, compact=True) == items


def test_one_long_string_costs_little_if_compact_and_a_warning_otherwise():
    items = [f"{number:013}" for number in range(10_000)] + ["x" * 10_000]
    ds = stored(items, compact=True)
    assert ds.column("c").type == "utf8" and ds.nbytes < 300_000 and list(ds["c"]) == items
    with pytest.warns(shmds.Warning, match=r"'c' takes 19.1 MiB.*compact=True") as caught:
        stored(items[-500:])
    assert caught[0].filename == stored.__code__.co_filename
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        stored(items[-400:])  # under 16 MiB
        stored([b"x" * 10_000] * 2000)  # no smaller if compact


def test_compact_takes_numpys_strings_and_masks_only_where_something_is_missing():
    words = np.ma.array(["a", "žluť", ""], mask=[0, 0, 1])
    given = {"u": words, "s": np.array([b"a", b"", b"c"]), "m": np.ma.array([1, 2, 3])}
    if hasattr(np, "dtypes") and hasattr(np.dtypes, "StringDType"):
        given["t"] = np.array(["a", "žluť", None], np.dtypes.StringDType(na_object=None))
    ds = shmds.create(None, given, compact=True)
    kinds = [(ds.column(name).type, ds.column(name).masked) for name in given]
    assert (
        kinds == [("utf8", True), ("binary", False), ("int64", False), ("utf8", True)][: len(given)]
    )
    assert list(ds["u"]) == list(ds["t" if "t" in given else "u"]) == ["a", "žluť", None]


@both
def test_missing_floats_are_masked_and_nan(pd, compact):
    for given in (
        [500.0, None, 700.0],
        pd.Series([500, np.nan, 700]),
        pd.array([500, None, 700], "Float32"),
        pd.Series([500.0, pd.NA, 700.0], dtype=object),
        pd.Categorical([500.0, None, 700.0]).astype(float).tolist()
        if compact
        else [500, None, 700.0],
    ):
        view = stored(given, compact)["c"]
        assert view.tolist() == [500, None, 700] and np.isnan(view.data[1])
    assert not stored(np.array([np.nan]), compact).column("c").masked
    assert stored([1.0, np.nan], compact).column("c").masked == compact


def test_an_imputer_sees_no_invented_zero(pd):
    impute = pytest.importorskip("sklearn.impute")
    ds = shmds.create(None, pd.DataFrame({"elev": [500, np.nan, 700]}))
    assert impute.SimpleImputer().fit_transform(ds["elev"].reshape(-1, 1))[1] == 600


@both
def test_pandas_own_arrays_keep_their_gaps(pd, compact):
    for items, dtype in (
        ([1, None, 2**60 + 1], "Int64"),
        ([True, None], "boolean"),
        (["a", None], "string"),
    ):
        assert values(pd.Series(items, dtype=dtype).values, compact) == items
    assert values([pd.array([2**60 + 1, None], "Int64")], compact) == [[2**60 + 1, None]]
    assert stored([pd.Timestamp(1)], compact)["c"][0] == np.datetime64(1, "ns")


def test_a_column_of_strings_is_text_even_if_it_has_none(pd):
    for items in [], [None]:
        ds = stored(pd.array(items, "string[python]"), compact=True)
        assert ds.column("c").type == "utf8" and values(ds) == items


def test_categories_become_codes_if_compact(pd):
    bins = pd.cut([1, 5, 99], [0, 2, 10])
    assert values(bins) == values(bins, compact=True) == ["(0, 2]", "(2, 10]", None]
    ds = stored(pd.Categorical([7, None, 5], [9, 7, 5]), compact=True)
    assert ds["c"].tolist() == [1, None, 2] and list(ds.column("c").categories) == [9, 7, 5]
    assert stored(pd.Categorical(["a"], ["a", "unused"]))["c"].dtype == "U1"


@both
def test_a_frame_is_a_matrix_after_get_dummies_or_convert_dtypes(pd, compact):
    frame = pd.DataFrame({"x": [0.5, 2.0], "kind": ["a", "b"]})
    assert values(pd.get_dummies(frame, dtype=bool), compact) == [[0.5, 1, 0], [2, 0, 1]]
    frame = pd.DataFrame({"n": [1, None], "x": [0.5, 2.0]}).convert_dtypes()
    view = stored(frame, compact)["c"]
    assert view.tolist() == [[1, 0.5], [None, 2]] and np.isnan(view.data[1, 0])
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None], "Int64"), "b": [True, False]})
    assert values(frame, compact) == [[2**60 + 1, 1], [None, 0]]
    for first in [1, 2], [1.0, 2.0]:
        view = stored(pd.DataFrame({"n": first, "x": [np.nan, 1]}), compact)["c"]
        assert np.isnan(np.asarray(view)[0, 1]) and np.ma.is_masked(view) == compact


def test_a_matrix_names_the_columns_that_it_rounds_or_cannot_hold(pd):
    with pytest.warns(shmds.Warning, match=r"'c'.*rounds large integers of \['id'\]"):
        assert values(pd.DataFrame({"n": [2**60], "id": [2**53 + 1], "x": [0.5]})) == [
            [2**60, 2**53, 0.5]
        ]
    with pytest.raises(shmds.InvalidError, match=r"column 'c'.*'city'"):
        stored(pd.DataFrame({"x": [0.5], "city": ["Brno"]}))


def test_structs_give_a_column_for_each_field():
    nested = np.array([((1, 2.5), 3)], [("p", [("x", "i2"), ("y", "f4")]), ("n", "u1")])
    ds = shmds.create(None, {"a": nested, "b": [{"s": {"t": 4}}], "c": {"d": [5]}})
    found = {name: ds[name].tolist() for name in ds.columns}
    assert found == {"a.p.x": [1], "a.p.y": [2.5], "a.n": [3], "b.s.t": [4], "c.d": [5]}
    assert stored([{"x": 1}, None, {"y": 2}])["c.x"].tolist() == [1, None, None]
    with pytest.raises(shmds.InvalidError, match=r"two columns are named 'a.n'"):
        shmds.create(None, {"a": nested, "a.n": [1]})


def test_tensors_come_in_with_gradients_and_in_bfloat16():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([[1.5, -2.0], [3.0, 256.0]], requires_grad=True)
    assert values(tensor) == values(list(tensor)) == tensor.tolist()
    ds = shmds.create(None, {"X": tensor.bfloat16().T, "r": list(tensor.bfloat16())})
    assert ds.column("X").type == ds.column("r").type == "bfloat16"
    assert ds.gather("X", [0, 1], dtype="float32").tolist() == tensor.T.tolist()
    assert ds.gather("r", [1], dtype="float32").values.tolist() == [3, 256]


class Sliced:
    """Each slice gets the type that its own items need. Row 0 is no guide to the rest."""

    def __init__(self, items):
        self.items, self.shape = items, (len(items),)

    def __getitem__(self, rows):
        items = self.items[rows]
        if None not in items:
            return np.array(items)
        return np.ma.array([item or 0 for item in items], mask=[item is None for item in items])


def test_later_slices_may_be_wider_or_masked_but_are_never_cast_with_loss():
    assert values(Sliced(["cat", "dog", "horse"])) == ["cat", "dog", "horse"]
    assert values(Sliced([1, None, 3])) == [1, None, 3]
    calls = []
    ds = shmds.open_or_create("o", lambda: calls.append(1) or {"c": Sliced([1, None])})
    assert ds["c"].tolist() == [1, None] and calls == [1]
    for items in [1, 2.5], [1, "a"], [True, 2]:
        with pytest.raises(shmds.InvalidError, match="column 'c'"):
            stored(Sliced(items))


@both
def test_an_iterator_gives_its_blocks_in_order(compact):
    blocks = [
        {"s": [], "x": [], "r": []},
        {"s": ["a"], "x": [0.5], "r": [np.arange(2)]},
        {"x": [None, 1.5], "s": ["horse", None], "r": [np.arange(0), np.arange(1)]},
    ]
    for ds in (
        shmds.create(None, iter(blocks), compact=compact),
        shmds.open_or_create("o", lambda: iter(blocks), compact=compact),
    ):
        assert [values(ds, name=name) for name in "sxr"] == [
            ["a", "horse", None],
            [0.5, None, 1.5],
            [[0, 1], [], [0]],
        ]
        assert np.isnan(ds["x"].data[1])


@both
@pytest.mark.parametrize("item", [2**60 + 1, "horse", b"x", dt.date(2020, 1, 1), 0.5])
def test_a_block_in_which_all_is_none_takes_the_type_of_an_earlier_one(item, compact):
    ds = shmds.create(None, iter([{"c": [item]}, {"c": [None] * 2}]), compact=compact)
    assert values(ds) == [item, None, None]


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ([{"a": [1]}, {"a": [0.5]}], "['\"]a['\"]"),
        ([{"a": [1]}, {"b": [1]}], r"block 1.*\['a', 'b'\]"),
        ([{"a": [1], "b": [1, 2]}, {"a": [1, 2], "b": [1]}], "equal numbers of rows"),
        ([], "no block"),
    ],
)
def test_blocks_that_do_not_fit_are_refused(blocks, words, segments):
    with pytest.raises(shmds.InvalidError, match=words):
        shmds.create("bad", iter(blocks))
    assert not list(segments.iterdir())


def test_an_exception_in_an_iterator_reaches_the_caller_and_leaves_nothing(segments):
    with pytest.raises(ZeroDivisionError):
        shmds.create("bad", ({"a": [1 // n]} for n in (1, 0)))
    assert not list(segments.iterdir())


def test_attrs_are_kept_as_given_or_refused():
    attrs = {"units": "K", "mean": np.array([0.5, 1], "f4"), "n": {"k": np.int8(3)}}
    expected = {"units": "K", "mean": [0.5, 1], "n": {"k": 3}}
    assert shmds.create(None, {"x": [1]}, attrs=attrs).attrs == expected
    assert shmds.open_or_create("o", lambda: {"x": [1]}, attrs=attrs).attrs == expected
    for wrong in [], {"a": {1: 2}}, {"a": np.nan}, {"a": np.datetime64(1, "ns")}:
        with pytest.raises(shmds.InvalidError, match="attrs"):
            shmds.create(None, {"x": [1]}, attrs=wrong)


def test_any_sequence_of_arrays_is_ragged():
    rows = collections.deque([np.array([1, 2], "i2"), np.array([3], "i4")])
    assert values(rows) == [[1, 2], [3]]


def test_series_as_rows_keep_their_values_and_gaps(pd):
    large = 2**60 + 1
    rows = [pd.Series([large, None], dtype="Int64"), pd.Series([3], dtype="Int64")]
    assert values(rows) == [[large, None], [3]]
