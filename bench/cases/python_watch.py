"""How much of a learner's peak a watch gives a line, and what a watch costs in Python.

Each learner is fitted in a new process, on a view or on a gathered bootstrap sample of 50 float64
features, after a tiny fit that loads its libraries. The figures divide the peak into numpy arrays,
copies included, whose lines are exact; other memory, whose lines are estimates; and the rest.

The costs are medians over rounds with and without a watch in turns, with its start and stop inside
the time. The work stays within the limit, so nothing is searched. The second is the worst case
for the hook in numpy's allocator: work that does nothing but make the smallest arrays it records.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from statistics import median

import numpy as np
from harness import Result, seconds

from cases._package import shmds

ROUNDS = 21
LEARNERS = {
    "StandardScaler and Ridge": ("make_pipeline(StandardScaler(), Ridge())", 100_000),
    "BayesianRidge": ("BayesianRidge()", 100_000),
    "LogisticRegression": ("LogisticRegression(max_iter=20)", 100_000),
    "HistGradientBoosting": ("HistGradientBoostingRegressor(max_iter=10)", 100_000),
    "a random forest": ("RandomForestRegressor(4, max_features=2, random_state=0)", 50_000),
    "SVR": ("SVR()", 5000),
}
INPUTS = {
    "a view": 'ds["X"], ds["y"]',
    "a gather": 'ds.gather("X", bag), ds.gather("y", bag)',
}

SCRIPT = """
import numpy as np, shmds
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
model, random = {learner}, np.random.default_rng(0)
X = random.random(({rows}, 50))
y = X[:, :5].sum(1) + random.normal(size=len(X))
ds = shmds.create(None, dict(X=X, y=y > 2.5 if is_classifier(model) else y))
bag = ds.rows.bootstrap(1, 0)
model.fit(X[:200], ds["y"][:200])
with shmds.watch(ds, limit=None) as report:
    model.fit({inputs})
other = sum(each.bytes for each in report.growth if each.kind == "other")
print(report.peak_private_bytes, report.copied_bytes, other, report.unattributed_bytes)
"""


def share_with_a_line(name: str, source: str) -> Result:
    learner, rows = LEARNERS[name]
    script = SCRIPT.format(learner=learner, rows=rows, inputs=INPUTS[source])
    output = subprocess.check_output([sys.executable, "-Wignore", "-c", script])
    peak, copied, other, unattributed = map(int, output.split())
    return Result(
        f"Memory with a line in {name}, on {source}",
        "the peak",
        1 - unattributed / peak,
        f"of {peak / 2**20:.0f} MiB, {(peak - unattributed - other) / peak:.0%} arrays and "
        f"{other / peak:.0%} other; copies alone {copied / peak:.0%}",
    )


def cost(name: str, ds: shmds.Dataset, work: Callable[[], None]) -> Result:
    def watched() -> None:
        with shmds.watch(ds):
            work()

    rounds = [(seconds(watched), seconds(work)) for _ in range(ROUNDS)]
    with_watch, without = map(median, zip(*rounds))
    return Result(
        f"{name} under a watch, in Python",
        "the same without",
        median(a / b for a, b in rounds),
        f"{with_watch * 1e3:.0f} ms against {without * 1e3:.0f} ms",
        lower_is_better=True,
    )


def run() -> Iterator[Result]:
    for name in LEARNERS:
        for source in INPUTS:
            yield share_with_a_line(name, source)
    with shmds.create(None, {"X": np.random.default_rng(0).random((1 << 19, 32))}) as ds:

        def read_batches() -> None:
            for epoch in range(12):
                for _ in ds.batches(ds.rows.shuffle(1, epoch), 256):
                    pass

        def make_arrays() -> None:
            rows = ds["X"][:512]
            for _ in range(20_000):
                np.negative(rows)

        yield cost("Read batches", ds, read_batches)
        yield cost("Make arrays of 128 KiB", ds, make_arrays)
