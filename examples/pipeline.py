"""A survey's whole pipeline, from raw tiles to quantiles, on one copy of the data.

    mpirun python3 pipeline.py [TILES]

On one host the ranks share the dataset. On several it is a shard, and each fit still learns from
all rows. The results do not depend on the number of ranks or hosts.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import shmds
from shmds.sklearn import BaggingRegressor, cross_val_score, fit, permutation_importance
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TILE_ROWS, FEATURES, SEED = 1000, 100, 7


def read_tile(number: int) -> tuple[Any, Any]:
    """Stands for reading rasters: covariates in unlike units, of which some are missing."""
    random = np.random.default_rng([SEED, number])
    X = random.standard_normal((TILE_ROWS, FEATURES))
    y = 3 * X[:, 12] - 2 * X[:, 40] + X[:, 77] + random.standard_normal(TILE_ROWS)
    return np.ma.array(X * np.arange(1, FEATURES + 1) + 50, mask=random.random(X.shape) < 0.02), y


def gather_survey(group: shmds.Group, tiles: int) -> shmds.Dataset:
    """Each rank writes its own tiles in place. The parts need not be equal."""
    first, stop = (int(tiles * (k / group.size) ** 1.2) for k in (group.rank, group.rank + 1))
    columns = {"X": shmds.Spec("float64", (FEATURES,), masked=True), "y": shmds.Spec("float64")}
    rows = (stop - first) * TILE_ROWS
    with shmds.build(
        "survey", part_rows=rows, columns=columns, group=group, layout="shard"
    ) as draft:
        for place, number in enumerate(range(first, stop)):
            part = slice(place * TILE_ROWS, (place + 1) * TILE_ROWS)
            draft["X"][part], draft["y"][part] = read_tile(number)
    return draft.dataset


def main(tiles: int) -> None:
    group = shmds.Group()
    ds = gather_survey(group, tiles)
    train, test = ds.rows.fold(0, of=10, seed=SEED)
    # Each fit imputes and standardises by its own rows, so nothing leaks and nothing is stored.
    member = make_pipeline(SimpleImputer(), StandardScaler(), BayesianRidge())

    some = train.subsample(2000, SEED, 0)
    falls = permutation_importance(
        fit(member, ds, "y", rows=train), ds, "y", rows=some, n_repeats=1, group=group
    )
    scores = cross_val_score(member, ds, "y", rows=train, cv=4, seed=SEED, group=group)
    model = BaggingRegressor(member, 8, oob_score=True, random_state=SEED, group=group)
    model.fit(ds, "y", rows=train)

    if group.rank == 0:
        low, median, high = model.predict_quantiles(ds, [0.05, 0.5, 0.95], rows=test)
        error = np.std(median - ds.gather("y", test))
        print(f"{len(ds)} rows on {group.host_count} hosts")
        print("best features:", *np.argsort(-falls.importances_mean)[:3])
        print("R2 of the folds:", *(f"{score:.4f}" for score in scores))
        print(f"R2 out of bag: {model.oob_score_:.4f}")
        print(f"test error: {error:.4f}; 90% of the members lie within {np.mean(high - low):.4f}")
    group.barrier()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
