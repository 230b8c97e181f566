"""Work on many columns grows in proportion to their number. These tests count, and do not time."""

import itertools
import pickle
import sys
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import shmds


class Name(str):
    """A column's name that runs Python code when it is compared, so that a search in C counts."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return str.__eq__(self, other)


def steps(work):
    """How many lines of Python `work` runs."""
    counter = itertools.count()

    def trace(frame, event, argument):
        next(counter)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return next(counter)


def build(ds, names):
    with shmds.build(None, 2, dict.fromkeys(names, "f4")) as draft:
        for name in names:
            draft[name] = 1


def in_group(ds, names):
    shmds.create(None, dict.fromkeys(names, np.ones(2)), group=shmds.Group(), layout="replicate")


def batches_with(option, value):
    return lambda ds, names: list(ds.batches(ds.rows, 1, **{option: dict.fromkeys(names, value)}))


def for_torch(ds, names):
    pytest.importorskip("torch")
    from shmds.torch import Dataset

    pickle.loads(pickle.dumps(Dataset(ds, names, scale=dict.fromkeys(names, 2))))[[0, 1]]


WORK = {
    "in": lambda ds, names: [name in ds for name in names],
    "views": lambda ds, names: [ds[name] for name in names],
    "gather": lambda ds, names: [ds.gather(name, [0]) for name in names],
    "select": lambda ds, names: [ds.select([0])[name] for name in names],
    "complete": lambda ds, names: ds.rows.complete(*names),
    "create": lambda ds, names: shmds.create(None, dict.fromkeys(names, np.ones(2))),
    "create in a group": in_group,
    "build": build,
    "send": lambda ds, names: pickle.loads(ForkingPickler.dumps([ds[name] for name in names])),
    "columns=": lambda ds, names: list(ds.batches(ds.rows, 1, names)),
    "dtype=": batches_with("dtype", "float64"),
    "scale=": batches_with("scale", 2),
    "offset=": batches_with("offset", 2),
    "fill=": batches_with("fill", 0),
    "pad=": batches_with("pad", None),
    "width=": batches_with("width", None),
    "torch": for_torch,
}


def wide(count):
    names = [f"c{number}" for number in range(count)]
    return shmds.create(None, dict.fromkeys(names, np.ones(2, "f4"))), list(map(Name, names))


@pytest.mark.parametrize("kind", WORK)
def test_three_times_the_columns_take_about_three_times_the_steps(kind):
    WORK[kind](*wide(1))  # imports
    few, many = wide(150), wide(450)
    assert steps(lambda: WORK[kind](*many)) < 3.5 * steps(lambda: WORK[kind](*few))


def test_finding_the_lines_of_many_copies_takes_steps_in_proportion():
    shmds._native.hook_allocator()

    def search(count):
        arrays, found = [np.empty(shmds._native.LARGE, "u1") for _ in range(count)], []
        addresses = [array.ctypes.data + 8 for array in arrays]
        taken = steps(lambda: found.extend(shmds._origins.stacks_at([*addresses, 8])))
        assert [stack[0][0].co_filename for stack in found[:-1]] == [__file__] * count
        assert found[-1] == []
        return taken

    assert search(300) < 3.5 * search(100)


def test_a_message_names_only_the_first_columns():
    ds, _ = wide(1000)
    with pytest.raises(shmds.InvalidError, match=r"\['typo'\].*'c19'\] and 980 more$"):
        ds.batches(ds.rows, 1, scale={"typo": 2})


def test_only_a_name_is_in_a_dataset():
    ds, _ = wide(2)
    assert [it in ds for it in ("c1", "c2", 0, None, ["c1"])] == [True, False, False, False, False]
