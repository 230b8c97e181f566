"""A bagging job of the kind that uses an MPI shared window, with masked rows and folds.

    mpirun python3 mpi_bagging.py

Rank 0 has the data. Each host gets one copy, and each rank trains some of the members. With a
window the job would now take X[complete], X[fold] and X[bag], three copies in every rank; here
those are selections, and the watch fails the job if a copy is made after all.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import shmds
from mpi4py import MPI
from shmds.sklearn import BaggingRegressor
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

ROWS, FEATURES, FOLDS, MEMBERS, SEED = 40_000, 256, 3, 4, 7


def read_survey() -> dict[str, Any]:
    """Stands for reading rasters: made-up covariates, of which a tenth of the rows lack one."""
    random = np.random.default_rng(SEED)
    signals = random.standard_normal((ROWS, 2), np.float32)
    X = np.tile(signals, FEATURES // 2) + random.standard_normal((ROWS, FEATURES), np.float32) / 4
    missing = np.zeros(X.shape, bool)
    missing[random.random(ROWS) < 0.1, 0] = True
    return {"X": np.ma.array(X, mask=missing), "y": 2 * signals[:, 0] - signals[:, 1]}


def main() -> None:
    comm = MPI.COMM_WORLD
    group = shmds.Group(comm)
    ds = shmds.create(
        "survey", read_survey() if group.rank == 0 else None, group=group, layout="replicate"
    )
    tree = DecisionTreeRegressor(max_depth=6, max_features=8)

    with shmds.watch(ds, limit=0.3) as report:
        complete = ds.rows.complete("X", "y")
        for k in range(FOLDS):
            train, test = complete.fold(k, of=FOLDS, seed=SEED)
            total = np.zeros(len(test))
            for member in range(group.rank, MEMBERS, group.size):
                model = BaggingRegressor(tree, n_estimators=1, random_state=member)
                total += model.fit(ds, "y", rows=train).predict(ds, rows=test)
            comm.Allreduce(MPI.IN_PLACE, total)
            if group.rank == 0:
                print(f"fold {k}: R2 {r2_score(ds.gather('y', test), total / MEMBERS):.4f}")

    peak = comm.reduce(report.peak_private_bytes, MPI.MAX)
    if group.rank == 0:
        print(f"{len(complete)} of {len(ds)} rows are complete; {group.host_count} hosts hold them")
        print(f"no rank grew by more than {peak / ds.nbytes:.2f} times the dataset")


if __name__ == "__main__":
    main()
