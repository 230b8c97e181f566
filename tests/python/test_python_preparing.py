"""Reading as a learner wants it: features, values for each of them, integer types, truncation."""

import os
import sys

import numpy as np
import pytest
import random_reads
import shmds

X = np.arange(24.0).reshape(4, 2, 3)


@pytest.fixture
def ds():
    tokens = [np.arange(n, dtype="u2") + 100 * n for n in range(4)]
    columns = {"X": X, "y": [1, np.nan, 3, 4], "n": X.astype("i2") * 10, "tokens": tokens}
    return shmds.create(None, {**columns, "text": list("abcd")}, compact=True)


@pytest.mark.parametrize("seed", range(3))
def test_random_reads_equal_numpy_bit_for_bit(seed):
    rng = np.random.default_rng(seed)
    columns = random_reads.make_columns(rng)
    random_reads.check_reads(rng, shmds.create(None, columns), columns, 3)


def test_so_do_those_of_a_shard(cluster):
    command, env = [sys.executable, random_reads.__file__], {"PYTHONPATH": os.environ["PYTHONPATH"]}
    for rank in cluster.run_ranks([0, 1], command, env, timeout=180):
        assert rank.returncode == 0, rank.stderr


@pytest.mark.parametrize("shape", [(9000, 304), (300_000, 7), (3, 4, 300_000)])
@pytest.mark.parametrize("features", [None, slice(None, None, -1)])
def test_so_do_large_reads_in_many_steps_on_threads(shape, features):
    rng = np.random.default_rng(1)
    stored = np.ma.array(rng.random(shape, "f4"), mask=rng.random(shape, "f4") < 0.1)
    options = {"dtype": np.dtype("f4"), "scale": rng.random(shape[-1]), "fill": np.float32(-1)}
    options["offset"] = rng.random(shape[1]).reshape(-1, *[1] * (len(shape) - 2))
    if features is not None:
        options["features"] = features
    ds = shmds.create(None, {"X": stored})
    rows = ds.rows.shuffle(1, 0)
    random_reads.compare(ds.gather("X", rows, threads=2, **options), stored[rows], options)


def test_features_may_be_booleans_or_none_at_all_and_any_type_has_them(ds):
    assert np.array_equal(ds.gather("X", [1], features=[True, False, True]), X[1:2, :, ::2])
    assert np.array_equal(ds.gather("X", [1], features=(1, 0, 1)), X[1:2, :, [1, 0, 1]])
    assert ds.gather("X", [1], features=[], scale=[]).shape == (1, 2, 0)
    words = np.ma.array([["a", "bb", "ccc"]], mask=[[True, False, False]])
    got = shmds.create(None, {"w": words}).gather("w", [0], features=[2, 0], fill=["x", "y"])
    assert got.tolist() == [["ccc", "y"]]


def test_bfloat16_stand_ins_are_values_not_bit_patterns():
    ds = shmds.create(None, {"X": np.ma.array([[np.nan, 0, 1.5]], mask=[[False, True, False]])})
    got = ds.gather("X", [0], dtype="bfloat16", nan=[1, 2, 3], fill=[4, -2, 4], scale=[1, 1, 2])
    assert got.tolist() == [[0x3F80, 0xC000, 0x4040]]


@pytest.mark.parametrize("make", [np.array, list, "tensor"])
def test_an_array_that_changes_between_reads_counts_as_it_is_now(ds, make):
    scale = (pytest.importorskip("torch").tensor if make == "tensor" else make)([1.0, 2.0, 3.0])
    assert np.array_equal(ds.gather("X", ds.rows, scale=scale), X * [1, 2, 3])
    scale[0] = 5.0
    assert np.array_equal(ds.gather("X", ds.rows, scale=scale), X * [5, 2, 3])


def test_a_value_that_does_not_fit_is_named_with_its_row(ds):
    assert np.array_equal(ds.gather("n", [1, 0], dtype="int8"), X[[1, 0]] * 10)
    assert np.array_equal(ds.gather("n", [2], dtype="int8", features=[]), X[2:3, :, :0])
    for read, words in [
        (lambda: ds.gather("n", [0, 2], dtype="int8"), "row 2 .* value 130"),
        (lambda: ds.gather("n", [0, 2], dtype="int8", features=[0]), "row 2 .* value 150"),
        (lambda: ds.windows("n", [0, 1], 2, dtype="int8"), "row 2 .* value 130"),
        (lambda: ds.gather("tokens", [1, 0, 3], dtype="uint8", pad=0), "row 3 .* value 300"),
        (lambda: next(ds.batches([3], 1, "n", dtype="int8", prefetch=1)), "row 3 .* value 180"),
    ]:
        with pytest.raises(shmds.RangeError, match=words):
            read()


def test_one_nan_or_truncate_serves_the_columns_of_a_batch_to_which_it_applies(ds):
    options = {"nan": 0, "fill": 0, "pad": 9, "width": 2, "truncate": True}
    (batch,) = ds.batches([1, 3], 2, features={"X": [2]}, dtype={"tokens": "int64"}, **options)
    assert np.array_equal(batch["X"], X[[1, 3]][..., [2]]) and batch["y"].tolist() == [0, 4]
    assert [part.tolist() for part in batch["tokens"]] == [[[100, 9], [300, 301]], [1, 2]]
    assert list(batch["text"]) == ["b", "d"]


def test_torch_takes_the_same_options(ds):
    torch = pytest.importorskip("torch")
    from shmds.torch import Dataset

    scale = np.array([2.0, 3.0])
    features, dtype = {"X": [2, 0]}, {"tokens": torch.int64}
    cut = {"pad": 0, "width": 1, "truncate": True}
    data = Dataset(ds, ["X", "tokens"], features=features, scale={"X": scale}, dtype=dtype, **cut)
    scale[:] = 0
    batch = data[[3]]
    assert np.array_equal(batch["X"], X[3:, :, [2, 0]] * [2, 3])
    assert (batch["tokens"].tolist(), batch["tokens"].dtype) == ([[300]], torch.int64)


def test_a_batch_of_some_features_goes_to_arrow_in_its_own_shape(ds):
    pyarrow = pytest.importorskip("pyarrow")
    options = {"features": {"n": [2, 0]}, "dtype": {"n": "int64"}, "truncate": True, "width": 1}
    (batch,) = ds.batches([3, 1], 2, ["n", "tokens"], **options)
    table = pyarrow.table(batch.as_arrow()).to_pydict()
    assert table == {"n": (X[[3, 1]][..., [2, 0]] * 10).tolist(), "tokens": [[300], [100]]}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("ds.gather('X', [0], features=[3])", "feature 3 is out of range"),
        ("ds.gather('X', [0], features=[-4])", "feature -4 is out of range"),
        ("ds.gather('X', [0], features=1)", "a list of indices"),
        ("ds.gather('X', [0], features=['age'])", "a list of indices"),
        ("ds.gather('X', [0], features=[True, False])", "2 booleans"),
        ("ds.gather('y', [0], features=[0])", "no axis of features"),
        ("ds.gather('X', [0], scale=np.ones((2, 3)))", "one axis only"),
        ("ds.gather('X', [0], features=[0, 1], scale=np.ones(3))", "3 values.* has 2"),
        ("ds.gather('X', [0, 1], scale=np.ones((2, 1, 1)))", "only 2 axes"),
        ("ds.gather('X', [0], scale=[1, np.inf, 1])", "index 1 is inf.*constant"),
        ("ds.gather('X', [0], offset=np.ma.masked_equal([1, 2, 3], 2))", "masked"),
        ("ds.gather('X', [0], fill=np.ma.masked_equal([1, 2, 3], 2))", "masked"),
        ("ds.gather('X', [0], scale=1j)", "real numbers"),
        ("ds.gather('n', [0], fill=[1, 2.5, 3])", "not a int16"),
        ("ds.gather('X', [0], dtype='int64')", "from float64 to int64"),
        ("ds.gather('text', [0], nan='x')", "only for real numbers"),
        ("ds.gather('tokens', [0], truncate=True)", "give a `width`"),
        ("ds.gather('tokens', [0], pad=[0, 1])", "not an array"),
        ("ds.windows('X', [[0, 0, 0]], (1, 1, 2), features=[0])", "this window cuts"),
        ("ds.batches(ds.rows, 1, features=[0])", "by column"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cause(ds, call, words):
    with pytest.raises(shmds.Error, match=words):
        eval(call)
