"""create, load, build and open_or_create, from everything that they take."""

import threading

import numpy as np
import pytest
import shmds

TYPES = "bool i1 u2 i4 u8 f2 f4 f8 c8 c16 M8[ns] m8[15m] S3 U2 >f4 >i8 >U2"
X = np.arange(24, dtype="f4").reshape(6, 4)


def stored(column):
    return shmds.create(None, {"c": column})["c"]


@pytest.mark.parametrize("dtype", TYPES.split())
def test_every_type_comes_back_in_native_order_with_its_values(dtype):
    array = np.arange(24).reshape(4, 3, 2).astype(dtype)
    for given in array, np.asfortranarray(array), array[::-2, 1:], array[:0], array[:, :0]:
        view = stored(given)
        assert view.dtype == array.dtype.newbyteorder("=") and np.array_equal(view, given)


def test_a_masked_array_keeps_its_mask_and_stores_zeros_under_it():
    view = stored(np.ma.masked_greater(X, 20))
    assert np.array_equal(view.mask, X > 20) and np.array_equal(view.data, X * (X <= 20))
    assert shmds.is_shared(view.data) and shmds.is_shared(view.mask)
    assert stored(np.ma.MaskedArray(X)).mask.shape == X.shape


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        (["a", "", "žluť"], "U4"),
        (["ab", None], "U2"),
        ([b"a\0b", b""], "S3"),
        ([1, None, 2**60 + 1], "i8"),
        ([[1.5, 2], [3, 4]], "f8"),
    ],
)
def test_lists_become_columns_with_none_masked(items, dtype):
    view = stored(items)
    assert view.dtype == dtype and view.tolist() == items


def test_lists_of_arrays_and_unequal_lists_become_ragged():
    rows = [np.ones((n, 2), "i2") * n for n in (2, 0, 3)]
    view = stored(rows)
    assert [row.tolist() for row in view] == [row.tolist() for row in rows]
    assert view.offsets.tolist() == [0, 2, 2, 5] and shmds.is_shared(view[-1])
    assert [len(row) for row in stored(view[1:])] == [0, 3] and len(view[::2]) == 2
    assert stored([[1, 2], [], [3]]).values.dtype == "i8"
    assert stored([np.ma.masked_equal([1, 2], 2), np.array([3])]).values.tolist() == [1, None, 3]
    assert stored(shmds.Ragged(np.arange(5), [0, 1, 5]))[1].tolist() == [1, 2, 3, 4]


def test_a_structured_array_gives_a_column_for_each_field():
    ds = shmds.create(None, np.ones(3, [("a", "i2"), ("b", "f4", (2,))]))
    assert ds.columns == ["a", "b"] and ds["b"].tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"a": X, "b": X[1:]}, "'a' has 6, 'b' has 5"),
        ({"a": [{}.get, {}.get]}, "'a'.*Python objects"),
        ({"a": ["x", 1]}, "mixes strings"),
        ({"a": [b"x\0"]}, "NUL"),
        ({"a\0b": X}, "NUL"),
        ({"a": [np.ones((1, 2)), np.ones((1, 3))]}, "first dimension"),
        ({"a": shmds.Ragged(np.ones(3), [0, 4])}, "offsets"),
        ({"a": np.ones(2, np.longdouble)}, "not an element type"),
        ({"a": np.ones(2, "V3")}, "not an element type"),
        ({1: X}, "must be a string"),
        (X, "give a dictionary"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_the_cause(columns, words, segments):
    with pytest.raises(shmds.InvalidError, match=words):
        shmds.create("bad", columns)
    assert not list(segments.iterdir())


class Computed:
    """An array-like of 128 MiB that exists only a slice at a time."""

    shape = (1 << 15, 1 << 10)

    def __init__(self, fail_at=None):
        self.largest, self.fail_at = 0, fail_at

    def __getitem__(self, rows):
        numbers = np.arange(*rows.indices(self.shape[0]), dtype="i4")
        if self.fail_at in numbers:
            raise OSError("the disk has gone")
        self.largest = max(self.largest, len(numbers) << 12)
        return np.broadcast_to(numbers[:, None], (len(numbers), self.shape[1]))


def test_an_array_like_is_read_by_slices():
    source = Computed()
    assert np.array_equal(stored(source)[:, -1], np.arange(1 << 15))
    assert source.largest <= 8 << 20


def test_an_array_like_that_fails_halfway_leaves_nothing(segments):
    with pytest.raises(OSError, match="disk"):
        stored(Computed(fail_at=5000))
    assert not list(segments.iterdir())


def test_memmaps_come_in(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert np.array_equal(stored(np.load(tmp_path / "x.npy", mmap_mode="r")), X)


def test_pandas_frames_come_in_with_nulls_as_masks():
    pd = pytest.importorskip("pandas")
    times = pd.to_datetime(["2020-01-01 01:00", None, "2020-01-02 01:00"])
    frame = pd.DataFrame(
        {
            "plain": [1, 2, 3],
            "float": [0.5, np.nan, 2.0],
            "int": pd.array([2**60 + 1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "text": ["a", None, "ccc"],
            "kind": pd.Categorical(["x", None, "y"]),
            "time": times.tz_localize("Etc/GMT-1"),
            7: [np.arange(n) for n in (1, 2, 3)],
        }
    )
    ds = shmds.create(None, frame)
    assert type(ds["plain"]) is shmds.SharedArray and ds["7"][2].tolist() == [0, 1, 2]
    assert [ds[name].tolist() for name in ("float", "int", "flag", "text", "kind")] == [
        [0.5, None, 2.0],
        [2**60 + 1, None, 3],
        [True, None, False],
        ["a", None, "ccc"],
        ["x", None, "y"],
    ]
    assert ds["time"][0] == np.datetime64("2020-01-01") and ds["time"].mask.tolist() == [0, 1, 0]


def test_load_takes_paths_lists_and_mappings(tmp_path):
    npy, npz, raw, mask = (tmp_path / name for name in ("a=b.npy", "t.npz", "raw", "mask.npy"))
    np.save(npy, X), np.savez(npz, X=X, y=X[:, 0]), np.save(mask, X > 20)
    raw.write_bytes(b"head" + X.astype(">f4").tobytes())
    assert shmds.load(None, npz).columns == ["X", "y"]
    assert shmds.load(None, [f"u={npy}", f"v={npz}:y"]).columns == ["u", "v"]
    sources = {"a": npy, "b": f"{npz}:X", "c": shmds.File(raw, None, ">f4", (4,), 4, mask)}
    ds = shmds.load("files", sources)
    assert np.array_equal(ds["a"], X) and np.array_equal(ds["b"], X)
    assert ds["c"].tolist() == np.ma.masked_greater(X, 20).tolist()
    assert shmds.load("files", sources).id == ds.id
    with pytest.raises(shmds.ConflictError):
        shmds.load("files", npy)
    assert shmds.load(None, {"c": shmds.File(raw, None, ">f4", 4, 4)})["c"].shape == X.shape
    for unnamed in sources["c"], [npy, sources["c"]]:
        with pytest.raises(shmds.InvalidError, match="name of its column"):
            shmds.load(None, unnamed)
    with pytest.raises(TypeError, match="lifetme= is unknown; there are lifetime"):
        shmds.load(None, npy, lifetme="held")
    with pytest.raises(FileNotFoundError, match="absent"):
        shmds.load(None, tmp_path / "absent.npy")
    with pytest.raises(shmds.InvalidError, match="use create"):
        shmds.load(None, {"X": X})


def test_a_draft_is_filled_in_place_and_a_late_write_cannot_reach_the_dataset():
    columns = {"X": ("float32", (4,)), "m": shmds.Spec("i2", masked=True), "h": "bfloat16"}
    with shmds.build("b", rows=6, columns={**columns, "r": shmds.Spec("u1", entries=2)}) as draft:
        kept = draft["X"]
        kept[:] = X
        draft["m"] = 5
        draft["m"][2] = np.ma.masked
        draft["r"].offsets[1:] = 2
    kept[:] = -1
    ds = draft.dataset
    assert np.array_equal(ds["X"], X) and ds["m"].tolist() == [5, 5, None, 5, 5, 5]
    assert len(ds["r"][0]) == 2 and ds.column("h").type == "bfloat16" and draft.range == range(6)
    with pytest.raises(shmds.ClosedError):
        draft["X"]


def test_an_exception_discards_a_draft_and_its_arrays_stay_harmless(segments):
    with pytest.raises(ZeroDivisionError), shmds.build("b", 6, {"X": "f4"}) as draft:
        kept = draft["X"]
        kept[0] = 1 // 0
    kept[:] = 1
    assert not list(segments.iterdir())
    with pytest.raises(shmds.InvalidError, match="not been sealed"):
        len(draft.dataset)


def test_of_many_callers_one_runs_make_and_another_key_conflicts():
    calls, results = [], []

    def call():
        results.append(shmds.open_or_create("once", lambda: calls.append(1) or {"X": X}, key="v2"))

    threads = [threading.Thread(target=call) for _ in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(calls) == 1 and [ds["X"].tolist() for ds in results] == [X.tolist()] * 8
    with pytest.raises(shmds.ConflictError, match="v2"):
        shmds.open_or_create("once", dict, key="v3")


def test_an_exception_in_make_reaches_the_caller_and_frees_the_name(segments):
    with pytest.raises(ZeroDivisionError):
        shmds.open_or_create("once", lambda: 1 / 0)
    assert not list(segments.iterdir())


def test_the_arrays_in_a_traceback_from_a_failed_fill_can_be_read(segments):
    with pytest.raises(OSError, match="disk") as caught:
        shmds.open_or_create("once", lambda: {"X": Computed(fail_at=5000)})
    arrays = [entry.locals["values"] for entry in caught.traceback if "values" in entry.locals]
    assert arrays and not any(array[-1].any() for array in arrays)
    assert not list(segments.iterdir())


def test_options_reach_the_library(segments):
    shmds.create("p", {"X": X}, lifetime="persistent", namespace="other", numa="auto").close()
    with pytest.raises(shmds.NotFoundError, match="other"):
        shmds.open("p")
    with shmds.open("p", namespace="other") as ds:
        assert (ds.name, ds.namespace, ds.lifetime, ds.nbytes) == ("p", "other", "persistent", 96)
    shmds.remove("p", namespace="other")
    assert not list(segments.iterdir())
    for wrong in {"lifetime": "long"}, {"numa": "far"}, {"layout": "shard"}:
        with pytest.raises(shmds.InvalidError):
            shmds.create(None, {"X": X}, **wrong)


def test_a_progress_function_is_told_and_can_cancel(segments):
    reports = []
    shmds.create(None, {"X": X}, progress=lambda *report: reports.append(report))
    assert ("copying", 96, 96) in reports
    with pytest.raises(ZeroDivisionError):
        shmds.open("absent", timeout=30, progress=lambda *_: 1 / 0)


def test_a_dataset_too_large_for_the_host_is_refused_at_once(segments):
    with pytest.raises((shmds.NoSpaceError, shmds.NoMemoryError), match=r"PiB|TiB"):
        shmds.build("huge", 1 << 50, {"X": "u1"})
    assert not list(segments.iterdir())
