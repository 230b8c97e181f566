"""The count, mean, std, min and max of each feature of a bag, on one thread.

The column is 500,000 rows of 100 float64, of which 5% are NaN. shmds draws the bag as it reads.
The peer is given the bag's row numbers, and takes them from a private copy. The results must agree.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Result, best_of, seconds

from cases._package import shmds

ROWS, FEATURES, MISSING = 500_000, 100, 0.05
ROUNDS = 3


def run() -> Iterator[Result]:
    rng = np.random.default_rng(1)
    X = rng.random((ROWS, FEATURES))
    X[rng.random(X.shape, np.float32) < MISSING] = np.nan
    results: dict[str, Any] = {}
    with shmds.create(None, {"X": X}) as ds:
        ds.prefault("X")
        bag = ds.rows.bootstrap(7, 0)
        numbers = np.asarray(bag)

        def with_shmds() -> None:
            found = ds.summary("X", bag)
            results["ours"] = [found.mean, found.std, found.min, found.max]

        def with_numpy() -> None:
            rows = X[numbers]
            results["peer"] = [it(rows, 0) for it in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)]

        ours, peer = best_of(ROUNDS, lambda: seconds(with_shmds), lambda: seconds(with_numpy))
    np.testing.assert_allclose(results["ours"], results["peer"], rtol=1e-10)
    yield Result(
        "`summary` of a bag of 500,000 x 100 float64",
        "numpy's `nanmean`, `nanstd`, `nanmin` and `nanmax` of `X[bag]`",
        peer / ours,
        f"{ours * 1e3:.0f} against {peer * 1e3:.0f} ms",
        5,
        15,
    )
