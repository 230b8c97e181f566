"""Another thread may change a caller's array during a call. The result's parts still agree.

In place of a thread, these tests change the array at each moment at which one could, in turn.
"""

import itertools
import sys

import numpy as np
import pytest
import shmds

ROWS = [[i] * i for i in range(10)]


def with_change(number, change, call):
    """Runs `change` before that line of shmds. Gives the result, and whether it got that far."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith("shmds"):
            return None
        if event == "line" and next(lines) == number:
            change()
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        result = call()
    finally:
        sys.settrace(previous)
    return result, next(lines) > number


def results(before, after, call, step=1):
    """What `call(given)` gives when `given` changes from `before` to `after` at each line."""
    for number in itertools.count(0, step):
        given = before.copy()

        def change(given=given):
            given[:] = after

        result, changed = with_change(number, change, lambda given=given: call(given))
        yield result
        if not changed:
            return


@pytest.mark.parametrize(("before", "after"), [([9, 8], [1, 2]), ([1, 2], [9, 8])])
def test_a_ragged_gather_measures_and_copies_the_same_rows(before, after):
    ds = shmds.create(None, {"r": ROWS})

    def flat(rows):
        values, offsets = ds.gather("r", rows)
        return tuple(values), tuple(offsets)

    def padded(rows):
        values, lengths = ds.gather("r", rows, pad=-1)
        return tuple(values.flat), tuple(lengths)

    for read in flat, padded:
        assert set(results(np.array(before), after, read)) == {read(before), read(after)}


def test_the_row_that_an_error_calls_out_of_range_is_so():
    ds = shmds.create(None, {"X": np.arange(10)})

    def read(rows):
        try:
            return str(ds.gather("X", rows))
        except shmds.RangeError as error:
            return str(error)

    messages = set(results(np.array([-1]), [5], read))
    assert "[5]" in messages and not any(message.startswith("5 is") for message in messages)


def test_the_output_may_be_the_array_of_rows_or_of_starts():
    count = 100_000
    ds = shmds.create(None, {"X": np.arange(count)[::-1]})
    for read in (
        lambda numbers, out: ds.gather("X", numbers, out),
        lambda numbers, out: ds.windows("X", numbers, 1, out[:, None]),
    ):
        memory = np.arange(count + 1) % count
        assert read(memory[:-1], memory[1:]).ravel().tolist() == list(range(count))[::-1]


def test_a_ragged_column_is_made_from_the_offsets_that_were_checked():
    def stored(offsets):
        view = shmds.create(None, {"r": shmds.Ragged(np.arange(6), offsets)})["r"]
        return str([row.tolist() for row in view])

    assert set(results(np.array([0, 1, 3]), [3, 5, 6], stored)) == {
        "[[0], [1, 2]]",
        "[[3, 4], [5]]",
    }


def test_strings_are_not_cut_to_the_width_of_earlier_ones():
    def stored(words):
        return tuple(shmds.create(None, {"s": words})["s"])

    assert set(results(["a", "b"], ["cat", "horse"], stored)) == {("a", "b"), ("cat", "horse")}


def test_a_message_is_sent_with_its_own_length():
    group = shmds.Group()
    sent = results(bytearray(b"a"), b"longer", lambda message: group.allgather(message)[0])
    assert set(sent) == {b"a", b"longer"}


def test_the_columns_of_a_torch_batch_have_the_same_rows():
    pytest.importorskip("torch")
    from shmds.torch import Dataset

    data = Dataset(shmds.create(None, {"X": np.arange(10), "y": np.arange(10)}))
    batches = results(np.array([1]), [2], data.__getitem__)
    assert {(batch["X"].item(), batch["y"].item()) for batch in batches} == {(1, 1), (2, 2)}


def test_a_score_compares_predictions_with_the_targets_of_the_same_rows():
    pytest.importorskip("sklearn")
    from shmds.sklearn import BaggingClassifier

    y = np.arange(40) % 2
    X = y[:, None].astype("f4")
    model = BaggingClassifier(n_estimators=1, random_state=0).fit(X, y)
    assert set(results(np.array([0]), [1], lambda rows: model.score(X, y, rows=rows), 5)) == {1}


def test_folds_are_cut_by_one_version_of_the_groups():
    pytest.importorskip("sklearn")
    from shmds.sklearn import cross_val_score
    from sklearn.dummy import DummyRegressor

    def tested(groups):
        """The test rows of all folds, as the bits of a number."""
        X, y = np.zeros((4, 1)), 2.0 ** np.arange(4)
        options = {"cv": 2, "groups": groups, "scoring": lambda model, rows, truth: truth.sum()}
        return cross_val_score(DummyRegressor(), X, y, **options).sum()

    assert set(results(np.array([0, 0, 1, 1]), [0, 1, 0, 1], tested, 15)) == {0b1111}


def test_members_learn_the_targets_from_which_the_classes_were_taken():
    pytest.importorskip("sklearn")
    from shmds.sklearn import BaggingClassifier

    def classes(y):
        model = BaggingClassifier(n_estimators=1, random_state=0).fit(np.zeros((4, 1)), y)
        return (*model.classes_, *model.estimators_[0].classes_)

    assert set(results(np.zeros(4, int), 1, classes, 15)) == {(0, 0), (1, 1)}
