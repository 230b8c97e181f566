"""Summaries against numpy and exact arithmetic, alone and on several hosts."""

import pickle
import statistics
import textwrap
import warnings

import numpy as np
import pytest
import shmds
import workers

TYPES = ["bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def assert_like_numpy(found, values, axis=-1):
    values = np.ma.filled(np.ma.asarray(values).astype("f8"), np.nan)
    features = np.moveaxis(values, axis + (axis >= 0), 0)
    features = features.reshape(len(features), -1)
    np.testing.assert_array_equal(found.count, (~np.isnan(features)).sum(1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        np.testing.assert_array_equal(found.min, np.nanmin(features, 1))
        np.testing.assert_array_equal(found.max, np.nanmax(features, 1))
        np.testing.assert_allclose(found.mean, np.nanmean(features, 1), rtol=1e-12, atol=1e-12)
        np.testing.assert_allclose(found.std, np.nanstd(features, 1), rtol=1e-12)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_bag_of_any_number_type_masked_or_not_is_like_numpy(dtype):
    rng = np.random.default_rng(1)
    if dtype[0] in "iu":
        X = rng.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max, (3001, 7), dtype, True)
    else:
        X = (rng.random((3001, 7)) * 9).astype("i1" if dtype == "bool" else dtype).astype(dtype)
    if dtype[0] == "f":
        X[rng.random(X.shape) < 0.1] = np.nan
    masked = np.ma.array(X, mask=rng.random(X.shape) < 0.3)
    ds = shmds.create(None, {"X": X, "masked": masked})
    bag = ds.rows.bootstrap(3, 0)
    assert_like_numpy(ds.summary("X", bag), X[np.asarray(bag)])
    assert_like_numpy(ds.summary("masked", bag), masked[np.asarray(bag)])


def test_bfloat16_is_summarised_by_its_values():
    with shmds.build(None, 2, {"X": "bfloat16"}) as draft:
        draft["X"][:] = [0x3F80, 0x4040]
    found = draft.dataset.summary("X")
    assert (found.mean, found.std, found.min, found.max) == (2, 1, 1, 3)


@pytest.mark.parametrize(
    "shape", [(1,), (33,), (100,), (40_001,), (2, 3, 5), (6, 37, 41), (3, 300, 70), (5000, 2)]
)
def test_any_axis_of_any_row_shape_can_be_the_features(shape):
    rng = np.random.default_rng(2)
    X = rng.normal(5, 2, (max(300_000 // np.prod(shape), 5), *shape))
    masked = np.ma.array(X.astype("f4"), mask=rng.random(X.shape) < 0.1)
    ds = shmds.create(None, {"X": X, "masked": masked})
    for axis in range(len(shape)):
        assert_like_numpy(ds.summary("X", axis=axis), X, axis)
        assert_like_numpy(ds.summary("masked", axis=axis - len(shape)), masked, axis)


def test_a_large_common_part_an_outlier_or_a_drift_loses_no_digits():
    noise = np.random.default_rng(3).normal(size=20_000)
    late = np.where(np.arange(len(noise)) < 5000, np.nan, -1e12 + noise)
    outlier = np.concatenate([[1e9], noise[1:]])
    X = np.stack([1e9 + 1e-4 * noise, late, outlier, 1e15 + np.arange(len(noise))], 1)
    found = shmds.create(None, {"X": X}).summary("X")
    for feature, mean, std in zip(X.T, found.mean, found.std):
        present = feature[~np.isnan(feature)].tolist()  # `statistics` works in fractions
        assert mean == pytest.approx(statistics.mean(present), rel=1e-14)
        assert std == pytest.approx(statistics.pstdev(present), rel=1e-13)


def test_a_constant_feature_has_its_exact_mean_and_a_std_of_zero():
    constants = [0.1, 1e9 + 1 / 3, -1.7e308, 5e-324, 0]
    X = np.tile(constants, (10_007, 1))
    X[:100, 1] = X[::3, 0] = np.nan
    found = shmds.create(None, {"X": X}).summary("X")
    assert found.mean.tolist() == found.min.tolist() == found.max.tolist() == constants
    assert found.std.tolist() == [0] * 5


@pytest.mark.parametrize("row", [0, 1500, 2999])
def test_infinities_overflows_and_features_without_a_value_are_as_in_numpy(row):
    X = np.random.default_rng(4).random((3000, 7))
    X[row, :3], X[7, 2], X[:, 3], X[:, 4] = [np.inf, -np.inf, np.inf], -np.inf, np.inf, np.nan
    X[row, 5] = 1e200
    assert_like_numpy(shmds.create(None, {"X": X}).summary("X"), X)


def test_no_rows_give_a_count_of_zero_and_no_elements_give_no_features():
    ds = shmds.create(None, {"X": np.ones((4, 2)), "hollow": np.ones((4, 3, 0))})
    empty = shmds.create(None, {"X": np.ones((0, 2))})
    for found in ds.summary("X", []), empty.summary("X"), ds.summary("hollow", axis=0):
        assert set(found.count) == {0}
        assert np.isnan([found.mean, found.std, found.min, found.max]).all()
    assert ds.summary("hollow").mean.shape == (0,)


def test_ragged_rows_of_very_unequal_length_count_each_entry():
    rng = np.random.default_rng(5)
    lengths = rng.integers(0, 4, 5000)
    lengths[[9, 10, 4000]] = 9000, 8000, 70_000
    offsets = np.concatenate([[0], lengths.cumsum()])
    values = np.ma.masked_less(rng.random((offsets[-1], 3)), 0.1)
    ds = shmds.create(None, {"X": shmds.Ragged(values, offsets)})
    rows = [*range(5000), 4000, 9]
    assert_like_numpy(ds.summary("X", rows), ds.gather("X", rows).values)


def test_a_scalar_column_gives_numbers_that_scale_a_gather():
    ds = shmds.create(None, {"y": [1, 5, None], "tokens": [[1, 2], [], [6]]})
    s = pickle.loads(pickle.dumps(ds.summary("y")))
    assert isinstance(s, shmds.Summary)
    assert (s.count, s.mean, s.std, s.min, s.max, np.ndim(s.mean)) == (2, 3, 2, 1, 5, 0)
    assert ds.gather("y", [0, 1], scale=1 / s.std, offset=-s.mean / s.std).tolist() == [-1, 1]
    assert ds.summary("tokens").mean == 3


def test_wrong_arguments_are_named():
    ds = shmds.create(None, {"X": np.ones((2, 3)), "s": ["a", "b"], "z": [1j, 2j]}, compact=True)
    for column in "sz":
        with pytest.raises(shmds.InvalidError, match="needs bools, integers or real floats"):
            ds.summary(column)
    with pytest.raises(shmds.InvalidError, match=r"shape \(3,\); give -1 to 0"):
        ds.summary("X", axis=1)
    with pytest.raises(shmds.RangeError):
        ds.summary("X", [2])
    with pytest.raises(shmds.ColumnError):
        ds.summary("y")


def test_a_long_bag_takes_no_more_memory_than_a_block():
    ds = shmds.create(None, {"X": np.ones((1000, 100))})
    with shmds.watch(ds, limit=4):
        assert set(ds.summary("X", ds.rows.bootstrap(1, 0, size=300_000)).count) == {300_000}


ON_EVERY_RANK = """
group = shmds.Group()
X = np.random.default_rng(1).normal(1e6, 1, (3000, 5))
X[::7, 1] = np.nan
own = slice(*[(0, 100), (100, 2200), (2200, 3000)][group.rank])

def check(ds):
    bag = ds.rows.bootstrap(7, 0)
    found, rows = ds.summary("X", bag, group=group), X[np.asarray(bag)]
    assert found.count.tolist() == (~np.isnan(rows)).sum(0).tolist()
    np.testing.assert_allclose(found.std, np.nanstd(rows, 0), 1e-12)
    np.testing.assert_allclose(found.mean, np.nanmean(rows, 0), 1e-13)
    assert (found.min == np.nanmin(rows, 0)).all() and (found.max == np.nanmax(rows, 0)).all()
    assert len(set(group.allgather(np.array(list(vars(found).values())).tobytes()))) == 1
    read = sum(map(int, group.allgather(b"%d" % ds.stats()["local_rows"])))
    assert (read, ds.stats()["remote_rows"]) == (len(bag), 0)
    return bag, found
"""


def run_ranks(cluster, code):
    ranks = cluster.run_ranks([0, 1, 0], workers.command(ON_EVERY_RANK + textwrap.dedent(code)))
    assert [(rank.returncode, rank.stderr) for rank in ranks] == [(0, "")] * 3
    workers.wait_until(lambda: not cluster.leftovers())


def test_a_group_reads_each_row_once_on_its_own_host_in_every_layout(cluster):
    code = """
        shard = shmds.create("shard", {"X": X[own]}, group=group, layout="shard")
        bag, together = check(shard)
        alone = shard.summary("X", bag)
        assert shard.stats()["remote_rows"] > 0 and (alone.count == together.count).all()
        np.testing.assert_allclose(alone.std, together.std, 1e-13)
        check(shmds.create("replica", {"X": X[own]}, group=group, layout="replicate"))
        if group.rank == 0:
            np.save("X.npy", X)
        group.barrier()
        check(shmds.load("single", "X.npy"))
        one_host = shmds.create("one", None if group.rank != 1 else {"X": X}, group=group,
                                layout="shard")
        check(one_host)
        group.barrier()
    """
    run_ranks(cluster, code)


def test_ranks_that_ask_for_different_things_all_get_an_error(cluster):
    code = """
        from unittest import TestCase
        raises = TestCase().assertRaisesRegex
        part = {"X": X[own], "Y": X[own], "cube": X[own, :4].reshape(-1, 2, 2)}
        ds, other = (shmds.create(name, part, group=group, layout="shard") for name in "ab")
        odd = group.rank == 2
        for call in (
            lambda: ds.summary("X", ds.rows.bootstrap(7, int(odd)), group=group),
            lambda: ds.summary("Y" if odd else "X", group=group),
            lambda: ds.summary("cube", axis=int(odd), group=group),
        ):
            with raises(shmds.InvalidError, "rank 2 passes another column, axis or selection"):
                call()
        with raises(shmds.InvalidError, "rank 2 passes another dataset"):
            (other if odd else ds).summary("X", group=group)
        with raises(shmds.Error, "absent"):
            ds.summary("absent" if odd else "X", group=group)
        if group.host == 0:
            with shmds.Group(rank=group.local_rank, size=2, tag="half") as half:
                with raises(shmds.InvalidError, "have 900 of the shard's 3000 rows"):
                    ds.summary("X", group=half)
        check(ds)
    """
    run_ranks(cluster, code)
