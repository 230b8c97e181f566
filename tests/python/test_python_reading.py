"""Views, selections, gathers, windows and batches, against numpy."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pytest
import shmds

N = 100
RNG = np.random.default_rng(0)
X = RNG.integers(256, size=(N, 6, 5), dtype="u1")
M = np.ma.masked_less(RNG.random((N, 3), "f4"), 0.1)
R = [np.arange(i % 4, dtype="i2") + i for i in range(N)]
Y = np.arange(N) % 3


@pytest.fixture
def ds():
    time = np.datetime64("2020-01-01T00:00") + np.delete(np.arange(N + 1), 50) * 15
    return shmds.create("d", {"X": X, "m": M, "r": R, "y": Y, "t": time})


def test_a_view_is_shared_and_cannot_be_made_writable(ds):
    view = ds["X"]
    assert shmds.is_shared(view) and shmds.is_shared(view[::-1, 1].T) and shmds.is_shared(ds["r"])
    assert not any(map(shmds.is_shared, (X, view[[1, 2]], view.copy(), ds.private("X"))))
    for array in view, view.base, ds["m"], ds["m"].mask, ds["r"].offsets:
        with pytest.raises(ValueError):
            array[0] = 1
        with pytest.raises(ValueError):
            array.setflags(write=True)
    with pytest.raises(ValueError):
        ds["m"][0] = np.ma.masked


def test_arithmetic_on_a_view_gives_a_plain_array(ds):
    view, masked = ds["X"], ds["m"]
    for result in view + 1, view * view, np.sqrt(view), view.sum(0), view[0] @ view[0].T, view > X:
        assert type(result) is np.ndarray
    assert type(view.sum()) is np.uint64 and type(view.mean()) is np.float64
    for result in masked + 1, masked * masked, masked.copy(), masked[[1, 2]], masked.mean(0):
        assert type(result) is np.ma.MaskedArray and result.flags.writeable
    assert masked.mean() == M.mean() and (masked.data + masked).tolist() == (M + M).tolist()
    assert repr(view) == repr(X) and repr(masked) == repr(M)


def test_a_private_view_takes_writes_that_nobody_else_sees(ds):
    values, masked = ds.private("X"), ds.private("m")
    values[:] = 0
    masked[:] = np.ma.masked
    assert not values.any() and masked.mask.all()
    assert np.array_equal(ds["X"], X) and ds["m"].tolist() == M.tolist()


@pytest.mark.parametrize("call", ["gather", "select", "batches"])
def test_a_list_names_its_negative_row_and_a_smaller_datasets_selection_warns(ds, call, recwarn):
    use = {
        "gather": lambda rows: ds.gather("y", rows),
        "select": ds.select,
        "batches": lambda rows: ds.batches(rows, 4),
    }[call]
    with pytest.raises(shmds.RangeError, match=r"^-1 is out of range"):
        use([0, -1])
    use(shmds.create(None, {"y": Y}).rows), use(shmds.Rows.sequence(5))
    assert not recwarn
    with pytest.warns(shmds.Warning, match="made from 5 rows"):
        use(shmds.create(None, {"y": Y[:5]}).rows)


def test_a_watchs_limit_in_bytes_is_refused(ds):
    with pytest.raises(shmds.InvalidError, match="share"):
        shmds.watch(ds, limit=8 << 20)


def test_the_documented_bootstrap_comes_out():
    bag = shmds.Rows.sequence(1000).bootstrap(7, 3)
    assert list(bag[:8]) == [482, 724, 50, 316, 680, 195, 512, 313]
    counts = np.bincount(bag.indices(), minlength=1000)
    assert np.array_equal(bag.counts(), counts) and bag.counts().dtype == "f8"
    assert np.array_equal(bag.counts("u1", range(5, 9), np.empty(4, "u1")), counts[5:9])
    assert np.array_equal(bag.out_of_bag(), np.flatnonzero(counts == 0))
    assert list(bag.redraw(7, 4)) == list(shmds.Rows.sequence(1000).bootstrap(7, 4))


def test_a_selection_indexes_like_a_list(ds):
    rows = ds.rows.shuffle(1, 2)
    expected = list(rows)
    assert sorted(expected) == list(range(N)) and expected != list(ds.rows.shuffle(1, 3))
    for index in np.s_[::-3], np.s_[5:2], np.s_[-7:], np.s_[200:], np.s_[:: 2**70], np.s_[-200::-1]:
        assert list(rows[index]) == expected[index]
    assert rows[-1] == expected[-1] and list(rows[[3, 3, 1]]) == [expected[i] for i in (3, 3, 1)]
    with pytest.raises(shmds.RangeError):
        rows[N]


def test_filters_take_columns_and_arrays(ds):
    rows = ds.rows
    assert np.array_equal(rows.where(Y == 1), np.flatnonzero(Y == 1))
    assert np.array_equal(rows.where("y"), np.flatnonzero(Y))
    assert list(rows.where(np.ma.masked_where(Y > 0, np.ones(N, bool)))) == list(range(0, N, 3))
    assert np.array_equal(rows.complete("m", "y"), np.flatnonzero(~M.mask.any(1)))
    assert list(rows.within(range(3, 5))) == list(rows.among([4, 3])) == [3, 4]
    assert len(rows.local()) == N and ds.local_range == range(N)
    for step in 15, np.timedelta64(900, "s"), datetime.timedelta(minutes=15):
        assert list(rows.window_starts("t", 3, step)) == [*range(48), *range(50, 98)]


def test_random_selections_pass_on_their_options(ds):
    rows, labels = ds.rows, [f"class {y}" for y in Y]
    assert len(rows.bootstrap(1, 2, size=0)) == 0 and len(set(rows.subsample(30, 1, 2))) == 30
    for strata in "y", Y, labels:
        assert np.bincount(Y[rows.bootstrap(1, 2, stratify=strata)]).tolist() == [34, 33, 33]
    assert set(Y[rows.bootstrap(1, 2, weights=(Y == 2) * 1.0)]) == {2}
    assert (np.diff(rows.bootstrap(1, 2, block=5).indices().reshape(-1, 5)) % N == 1).all()
    train, test = rows.fold(1)
    assert list(test) == list(range(20, 40)) and len(train) == 80
    assert list(rows.fold(1, seed=0)[1]) != list(test)
    assert len(set(Y[rows.fold(0, of=3, groups="y")[1]])) == 1
    assert min(np.bincount(Y[rows.fold(0, stratify=Y)[1]])) >= 6


@pytest.mark.parametrize(
    ("uneven", "sizes"), [("exact", [3, 3, 2, 2]), ("pad", [3] * 4), ("drop", [2] * 4)]
)
def test_ten_rows_split_over_four_ranks(uneven, sizes):
    assert [len(shmds.Rows.sequence(10).split(r, of=4, uneven=uneven)) for r in range(4)] == sizes


def test_a_selection_pickles_as_a_small_recipe():
    bag = shmds.Rows.sequence(10**12).shuffle(1, 1).bootstrap(7, 3)
    saved = pickle.dumps(bag)
    assert len(saved) < 400 and list(pickle.loads(saved)[-5:]) == list(bag[-5:])


def test_a_sample_gives_the_very_rows(ds):
    bag = ds.rows.bootstrap(1, 2)
    sample = ds.select(bag)
    whole = ds["X"]
    ds.close()
    assert len(sample) == N and np.shares_memory(sample["X"][-1], whole[bag[-1]])
    assert np.array_equal(sample["X"][5:], X[bag][5:]) and list(sample["y"]) == Y[bag].tolist()
    assert [row.tolist() for row in sample["m"]] == M[bag.indices()].tolist()
    assert [row.tolist() for row in sample["r"]] == [R[i].tolist() for i in bag]
    assert shmds.is_shared(sample["X"])


def test_a_gather_takes_any_kind_of_row_numbers(ds):
    rows = np.array([5, 0, 5, 99])
    for given in rows, rows.tolist(), rows.astype(">u2"), rows.repeat(2)[::2], ds.rows[rows]:
        assert np.array_equal(ds.gather("X", given), X[rows])
    assert ds.gather("X", []).shape == (0, 6, 5) and ds.gather("t", [1])[0] == ds["t"][1]
    out = np.empty((4, 6, 5), "u1")
    assert ds.gather("X", rows, out, dtype="uint8") is out and np.array_equal(out, X[rows])
    numbers = np.arange(N + 1)[::-1] % N
    expected = Y[numbers[:-1]]
    assert np.array_equal(ds.gather("y", numbers[:-1], out=numbers[1:]), expected)


def test_a_gather_converts_with_a_rounding_after_each_step(ds):
    expected = X * np.float32(1 / 255) + np.float32(-0.5)
    assert ds.gather("X", ds.rows, scale=1 / 255, offset=-0.5).tobytes() == expected.tobytes()
    assert np.array_equal(ds.gather("X", ds.rows, dtype=np.float64, scale=0.1), X * 0.1)
    assert not ds.gather("X", ds.rows, scale=0, threads=2).any()
    assert ds.gather("y", [1], dtype="bfloat16").tolist() == [0x3F80]


def test_masked_and_ragged_columns_gather_in_both_forms(ds):
    assert ds.gather("m", ds.rows).tolist() == M.tolist()
    filled = ds.gather("m", ds.rows, fill=-1)
    assert type(filled) is np.ndarray and np.array_equal(filled, M.filled(-1))
    out = np.ma.empty(M.shape, "f4")
    assert ds.gather("m", ds.rows, out) is out and out.tolist() == M.tolist()
    assert ds.gather("m", ds.rows, dtype="bfloat16", fill=1.0)[M.mask][0] == 0x3F80

    values, offsets = ragged = ds.gather("r", [3, 4, 1])
    assert (values.tolist(), offsets.tolist()) == ([3, 4, 5, 1], [0, 3, 3, 4])
    assert [len(row) for row in ragged.rows()] == [3, 0, 1]
    array, lengths = ds.gather("r", ds.rows[1:3], pad=-1, width=3)
    assert (array.tolist(), lengths.tolist()) == ([[1, -1, -1], [2, 3, -1]], [1, 2])


def test_windows_take_omitted_axes_whole(ds):
    cut = ds.windows("X", [[1, 2], [97, 0]], (3, 4), scale=2)
    assert np.array_equal(cut, 2.0 * np.stack([X[1:4, 2:6], X[97:, :4]]))
    assert ds.windows("m", ds.rows[:2], 3).tolist() == [M[:3].tolist(), M[1:4].tolist()]
    assert ds.windows("X", [], (3, 4)).shape == (0, 3, 4, 5)


def test_prefault_maps_a_column_and_names_a_missing_one():
    def mapped():
        return int(Path("/proc/self/status").read_text().split("RssShmem:")[1].split()[0]) << 10

    with shmds.create(None, {"X": np.ones(32 << 20, "u1")}) as ds:
        before = mapped()
        ds.prefault("X")
        assert mapped() - before > 24 << 20
        with pytest.raises(KeyError, match="X"):
            ds.prefault("x")


def test_batches_cover_the_selection_and_stay_valid_while_referred_to(ds):
    bag = ds.rows.bootstrap(1, 2)
    iterator = ds.batches(bag, 16, scale={"X": 0.5}, pad=-1, prefetch=2)
    assert len(iterator) == 7
    # A slice is all that is left of each batch.
    kept = [(batch["X"][:], batch["m"], batch["r"], batch.rows) for batch in iterator]
    del iterator
    ds.close()
    values, masked, ragged, rows = zip(*kept)
    assert np.array_equal(np.concatenate(values), X[bag] * 0.5) and values[0].flags.writeable
    assert np.ma.concatenate(masked).tolist() == M[bag.indices()].tolist()
    assert [n for _, lengths in ragged for n in lengths] == [len(R[i]) for i in bag]
    assert np.array_equal(np.concatenate(rows), bag)


def test_batches_reuse_buffers_that_have_been_let_go(ds):
    assert len({batch["X"].ctypes.data for batch in ds.batches(ds.rows, 2, "X")}) <= 3


def test_kept_row_numbers_do_not_keep_their_batches(ds):
    seen = [(batch.rows, batch["X"].ctypes.data) for batch in ds.batches(ds.rows, 1, columns=["X"])]
    assert np.array_equal(np.concatenate([rows for rows, _ in seen]), np.arange(len(ds)))
    assert len({address for _, address in seen}) <= 2 < len(seen)


def test_a_fill_of_zero_keeps_its_sign_from_call_to_call():
    with shmds.create(None, {"X": np.ma.masked_all(2, "f4")}) as ds:
        for fill in 0.0, -0.0, np.float32(0):
            filled = ds.gather("X", [0], fill=fill), next(ds.batches([0], 1, fill=fill))["X"]
            assert np.signbit(filled).tolist() == [[np.signbit(fill)]] * 2


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_batches_end_when_closed_and_each_pickles_with_its_place(ds, protocol):
    iterator = ds.batches(ds.rows, 30, "y", start=5)
    assert iterator.position == 5
    batch = pickle.loads(pickle.dumps(next(iterator), protocol))
    with pytest.raises(TypeError, match="start="):
        pickle.dumps(iterator, protocol)
    iterator.close()
    assert (batch.position, batch.rows[0], len(batch["y"]), iterator.position) == (5, 5, 30, 35)
    assert not list(iterator)


def test_batches_resume_and_drop_the_last(ds):
    first = ds.batches(range(N), 30, ["y", "r"])
    assert next(first)["r"].offsets[-1] == sum(map(len, R[:30]))
    rest = ds.batches(ds.rows, 30, ["y"], start=first.position, drop_last=True)
    assert len(rest) == 2 and [batch.position for batch in rest] == [30, 60]


@pytest.mark.parametrize(
    ("call", "built_in", "words"),
    [
        ("ds['Z']", KeyError, "Z"),
        ("ds[0]", KeyError, "gather"),
        ("ds.gather('X', [100])", IndexError, "100"),
        ("ds.gather('X', [-1])", IndexError, "^-1 is out"),
        ("ds.gather('X', [0.5])", ValueError, "integers"),
        ("ds.gather('X', Y > 0)", ValueError, "where"),
        ("ds.gather('X', [0], np.empty((1, 30), 'u1'))", ValueError, r"\(1, 6, 5\)"),
        ("ds.gather('X', [0], ds['X'][:1])", ValueError, "writable"),
        ("ds.gather('X', [0], dtype='uint8', scale=2)", ValueError, "float32"),
        ("ds.gather('X', [0], dtype='int8')", IndexError, "does not fit in int8"),
        ("ds.gather('r', [0], pad=70000)", ValueError, "70000"),
        ("ds.gather('r', [0], pad=np.nan)", ValueError, "nan"),
        ("ds.windows('X', [[98]], (3,))", IndexError, "98"),
        ("ds.windows('X', [[0, 0]], (3,))", ValueError, "starts"),
        ("ds.batches(ds.rows, 0)", ValueError, "0|1"),
        ("ds.batches(ds.rows, 8, ['y'], scale={'X': 2})", ValueError, "X"),
        ("ds.rows.bootstrap(-1, 0)", ValueError, "seed is -1"),
        ("ds.rows.bootstrap(2**64, 0)", ValueError, "seed"),
        ("ds.rows.where(Y[1:] > 0)", ValueError, "99"),
        ("ds.rows.split(0, 2, 'odd')", ValueError, "'pad'"),
        ("shmds.open('absent')", FileNotFoundError, "absent"),
        ("shmds.open('absent', timeout=0.01)", TimeoutError, "absent"),
        ("shmds.create('d', {'X': X})", FileExistsError, "already"),
    ],
)
def test_a_mistake_raises_a_shmds_error_that_is_also_a_built_in_one(ds, call, built_in, words):
    with pytest.raises(built_in, match=words) as caught:
        eval(call)
    assert isinstance(caught.value, shmds.Error)
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)


def test_stats_count_what_was_read(ds):
    ds.gather("X", [1, 2, 3])
    stats = ds.stats()
    assert (stats["local_rows"], stats["remote_rows"], stats["remote_bytes"]) == (3, 0, 0)
    assert (stats["transport"], stats["one_sided"]) == ("none", False)


def test_repr_shows_rows_size_and_columns_as_plain_text(ds):
    assert repr(ds).splitlines()[:4] == [
        "<shmds.Dataset 'd' in 'default': 100 rows, 7 KiB, held",
        "  'X': uint8 (6, 5)",
        "  'm': float32 (3,), masked",
        "  'r': int16, ragged",
    ]
    assert repr(ds.rows[:2]) == "<shmds.Rows: 2 of 100 [0, 1]>"
    ds.close()
    assert repr(ds) == "<shmds.Dataset 'd', closed>"


@pytest.mark.parametrize("operation", [np.negative, abs, np.sqrt, lambda array: array + 1])
def test_the_result_of_arithmetic_on_a_masked_view_takes_writes(operation):
    view = shmds.create(None, {"X": [1.0, None]})["X"]
    result = operation(view)
    result[:] = np.ma.array([0, 5], mask=[True, False])
    assert (result.tolist(), view.tolist()) == ([None, 5], [1, None])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ds: ds.batches(ds.rows, 1, scale=0.5), "labels too"),
        (lambda ds: ds.batches(ds.rows, 1, dtype="float32"), "labels too"),
        (lambda ds: ds.gather("X", [0], scale=np.ones(3)), "has 3 values"),
        (lambda ds: ds.gather("X", slice(1)), "for a slice"),
        (lambda ds: ds.rows.complete(["X", "y"]), "one at a time"),
        (lambda ds: shmds.watch(ds["X"]), "pass ds"),
        (lambda ds: shmds.find_copies(ds["X"]), "pass ds"),
    ],
)
def test_a_likely_slip_is_answered_with_its_fix(call, words):
    with pytest.raises(shmds.Error, match=words):
        call(shmds.create(None, {"X": np.ones((3, 2)), "y": [0, 1, 2]}))


def test_a_gather_into_out_treats_every_kind_of_array_as_one_without_out_does():
    table, rows = np.arange(60, dtype=np.int32).reshape(10, 2, 3), np.array([7, 0, 7, 3])
    with shmds.create(None, {"X": table}) as ds:
        for given in rows, rows[::-1], rows.astype(np.int32), rows.astype(">i8"), list(rows):
            out = np.zeros((4, 2, 3), np.int32)
            assert ds.gather("X", given, out) is out
            assert np.array_equal(out, table[given])
        scaled = ds.gather("X", rows, np.zeros((4, 2, 3), np.float32), scale=0.5)
        assert np.array_equal(scaled, table[rows] / 2)

        out, read_only = np.zeros((2, 4, 2, 3), np.int32)
        read_only.flags.writeable = False
        for wrong in (
            read_only,
            out[::-1],
            out[:3],
            out.reshape(4, 6),
            out.reshape(4, 3, 2),
            out.view(np.float32),
            np.zeros(out.nbytes + 1, np.uint8)[1:].view(np.int32).reshape(out.shape),
        ):
            with pytest.raises(shmds.InvalidError, match=r"^out "):
                ds.gather("X", rows, wrong)
        with pytest.raises(shmds.InvalidError, match="1 dimension"):
            ds.gather("X", rows[:, None].copy(), out)
        for row, message in (10, "row 10, at position 3"), (-1, "-1 is out of range"):
            with pytest.raises(shmds.RangeError, match=message):
                ds.gather("X", np.array([1, 2, 3, row]), out)
        assert not out.any()
