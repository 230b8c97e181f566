"""One contender of the `trees` case: trees.py shmds|copies COLUMNS.

It prints a line when its four workers are idle, and another when it holds the data. After each it
waits for a line. Then it does the job, and prints its seconds and its mean score.
"""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np
import shmds
import shmds.sklearn
from joblib import Parallel, delayed
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

ROWS, FOLDS, MEMBERS, JOBS = 1 << 20, 2, 4, 4
TREE = DecisionTreeClassifier(max_depth=8, max_features="sqrt")


def fill(X: Any, y: Any) -> None:
    random = np.random.default_rng(1)
    for first in range(0, ROWS, 4096):
        block = X[first : first + 4096]
        random.random(out=block, dtype=np.float32)
        y[first : first + 4096] = block[:, ::4].mean(axis=1) > 0.5
        block[random.random(4096) < 0.1, 1] = np.nan


def with_selections(ds: shmds.Dataset) -> list[float]:
    complete, scores = ds.rows.complete(), []
    for k in range(FOLDS):
        train, test = complete.fold(k, of=FOLDS)
        model = shmds.sklearn.BaggingClassifier(TREE, MEMBERS, n_jobs=JOBS, random_state=k)
        predicted = model.fit(ds, "y", rows=train).predict(ds, rows=test)
        scores.append(float((predicted == ds.gather("y", test)).mean()))
    return scores


def with_copies(X: Any, y: Any) -> list[float]:
    """As scikit-learn's users write it, taking no more copies than they must."""
    complete, scores = np.flatnonzero(~np.isnan(X).any(axis=1)), []
    for k, fold in enumerate(KFold(FOLDS).split(complete)):
        train, test = (complete[side] for side in fold)
        model = BaggingClassifier(TREE, MEMBERS, n_jobs=JOBS, random_state=k)
        scores.append(model.fit(X[train], y[train]).score(X[test], y[test]))
    return scores


def warm_up() -> None:
    """Has a worker import what either job needs. The pause gives each worker one call."""
    for module in ("shmds.sklearn", "sklearn.ensemble"):
        __import__(module)
    time.sleep(2)


def pause() -> None:
    print(flush=True)
    input()


def main(contender: str, columns: int) -> None:
    Parallel(JOBS)(delayed(warm_up)() for _ in range(2 * JOBS))
    pause()
    if contender == "shmds":
        with shmds.build(None, ROWS, {"X": ("float32", (columns,)), "y": "uint8"}) as draft:
            fill(draft["X"], draft["y"])
    else:
        X, y = np.empty((ROWS, columns), np.float32), np.empty(ROWS, np.uint8)
        fill(X, y)
    pause()
    start = time.perf_counter()
    scores = with_selections(draft.dataset) if contender == "shmds" else with_copies(X, y)
    print(time.perf_counter() - start, np.mean(scores), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
