"""Pickles that a release made. Each must load, and give an object that behaves as it did then.

They refer to one dataset, whose segment is stored beside them. Its columns are "X" (two float32),
"y" (0 or 1), "m" (masked) and "r" (ragged).
"""

import dataclasses
import importlib
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import shmds
from baselines import FOLDER

SEGMENT = FOLDER / "pickled.segment"
N = 24


def open_dataset():
    """Puts the stored segment into SHMDS_DIR, under the file name that this build gives it."""
    shmds.create("pickled", {"X": [0]}, namespace="promises", lifetime="persistent").close()
    (file,) = Path(os.environ["SHMDS_DIR"]).glob("*pickled")
    file.write_bytes(SEGMENT.read_bytes())
    return shmds.open("pickled", namespace="promises")


def _closed(ds):
    other = shmds.open(ds.name, namespace=ds.namespace)
    other.close()
    return other


def _view_that_is_gone(ds):
    return shmds._views.Gone(shmds.NotFoundError("it is gone"))


def _bagging(name):
    """The members are simple, since the pickles of trees are tied to one scikit-learn."""

    def fit(ds):
        dummy = getattr(importlib.import_module("sklearn.dummy"), f"Dummy{name}")
        cls = getattr(importlib.import_module("shmds.sklearn"), f"Bagging{name}")
        return cls(dummy(), 3, oob_score=True, random_state=1).fit(ds, "y")

    return fit


def _torch():
    return importlib.import_module("shmds.torch")


def _resumed(sampler):
    sampler.set_epoch(2, start=3)
    return sampler


# A name that starts with "sklearn" or "torch" needs that package.
CASES = {
    "rows-all": lambda ds: ds.rows,
    "rows-sequence": lambda ds: shmds.Rows.sequence(9).shuffle(1, 2),
    "rows-by-position": lambda ds: ds.rows[::-2].take([5, 1, 1, 7, 0]).split(1, 2, "pad"),
    "rows-filters": lambda ds: ds.rows.where("y").complete().within(range(2, 20)).local(),
    "rows-among": lambda ds: ds.rows.among([3, 9, 4]),
    "rows-window-starts": lambda ds: ds.rows.window_starts(np.arange(N) * 9 // 8, 3, 1),
    "rows-bootstrap": lambda ds: ds.rows.bootstrap(1, 2),
    "rows-stratified": lambda ds: ds.rows.bootstrap(1, 2, stratify="y").redraw(3, 4),
    "rows-weighted": lambda ds: ds.rows.bootstrap(1, 2, 7, weights=np.arange(N)),
    "rows-blocks": lambda ds: ds.rows.bootstrap(1, 2, block=4),
    "rows-out-of-bag": lambda ds: ds.rows.subsample(10, 1, 2).out_of_bag(),
    "rows-folds": lambda ds: [
        ds.rows.fold(1, 3),
        ds.rows.fold(1, 3, seed=1, stratify="y"),
        ds.rows.fold(1, 3, groups=np.arange(N) // 4),
    ],
    "dataset": lambda ds: ds,
    "dataset-closed": _closed,
    "sample": lambda ds: ds.select([4, 2]),
    "views": lambda ds: [ds["X"][:2], ds["m"][:5], ds["r"][:3], ds.select([4, 2])["X"]],
    "view-gone": _view_that_is_gone,
    "batch": lambda ds: next(ds.batches(ds.rows, 3, start=2)),
    "records": lambda ds: [
        ds.column("m"),
        shmds.Spec("int16", (2,), True, 5),
        shmds.File("x.bin", None, ">f4", (3,), 8, shmds.File("m.npz", "mask")),
        shmds.Copy("X", 8, "whole", "a.py:1", "float32", "a.py", 1),
    ],
    "errors": lambda ds: [
        it("text")
        for it in vars(shmds).values()
        if isinstance(it, type) and issubclass(it, Exception)
    ],
    "sklearn-classifier": _bagging("Classifier"),
    "sklearn-regressor": _bagging("Regressor"),
    "torch-dataset": lambda ds: _torch().Dataset(ds, dtype={"X": "bfloat16"}, pad=-1),
    "torch-sampler": lambda ds: _resumed(_torch().Sampler(ds.rows, seed=1, rank=1, world_size=2)),
    "torch-batch-sampler": lambda ds: _resumed(_torch().BatchSampler(ds.rows, 5, drop_last=True)),
}


def _or_error(use):
    try:
        return use()
    except shmds.Error as error:
        return type(error).__name__


def _behaviour_of_learner(it):
    if hasattr(it, "estimators_"):
        outputs = it.oob_decision_function_ if hasattr(it, "classes_") else it.oob_prediction_
        numbers = it.predict(np.zeros((1, 2))), it.oob_score_, it.oob_scores_, np.nansum(outputs)
        return [it.seed_, *(np.round(each, 6).tolist() for each in numbers)]
    if hasattr(it, "set_epoch"):
        stored = [np.asarray(item).tolist() for item in it]
        it.set_epoch(5)
        return [stored, [np.asarray(item).tolist() for item in it]]
    return {key: [str(tensor.dtype), tensor.tolist()] for key, tensor in it[[3, 1]].items()}


def behaviour(it):
    """What the object gives when it is used, as JSON."""
    kind = type(it)
    if kind.__name__ == "Gone":
        return _or_error(lambda: it[0])
    if kind.__module__ in ("shmds.sklearn", "shmds.torch"):
        return {kind.__name__: _behaviour_of_learner(it)}
    if kind is shmds.Rows:
        return {"rows": list(it), "of": it.dataset_rows, "here": _or_error(lambda: len(it.local()))}
    if kind is shmds.Dataset:
        return {"name": it.name, "id": it.id.hex(), "y": _or_error(lambda: it["y"].tolist())}
    if kind is shmds.Sample:
        return {"rows": list(it.rows), "X": np.asarray(it["X"]).tolist()}
    if kind is shmds.Batch:
        return {"at": it.position, "rows": it.rows.tolist(), **{k: behaviour(it[k]) for k in it}}
    if dataclasses.is_dataclass(it):
        return {kind.__name__: {name: behaviour(getattr(it, name)) for name in vars(it)}}
    if isinstance(it, Exception):
        return {kind.__name__: list(it.args)}
    if isinstance(it, (list, tuple, shmds.RaggedView)):
        return {kind.__name__: list(map(behaviour, it))}
    if isinstance(it, np.ndarray):
        return {it.dtype.name: it.tolist()}
    return it.name if isinstance(it, np.dtype) else it


def path(name):
    return FOLDER / "pickles" / f"{name}.pickle"


def behaviour_of(data):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # of another version
        return behaviour(pickle.loads(data))


def make(name, ds):
    return pickle.dumps(CASES[name](ds), protocol=4)
