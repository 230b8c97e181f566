"""The cases gather, bootstrap, windows and batches, with shmds called from Python.

Data, peers, checks and targets are those of the C cases. Each gather is one `ds.gather(out=)`, and
an epoch is a `for` loop over `ds.batches`, so every call's overhead is in the figures.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from harness import Result, best_of, seconds

from cases import batches, bootstrap, gather, windows
from cases._package import shmds
from cases._reads import DATASET, Array, Round

SUFFIX = ", from Python"


@contextmanager
def gathering(data: Array, size: int, _: int) -> Iterator[Round]:
    out = np.ones((gather.BATCH, size), np.uint8)
    with shmds.create(DATASET, {"X": data.reshape(-1, size)}) as ds:
        ds["X"].reshape(-1)[::4096].sum()  # maps every page, as the peers have done

        def one_round(given: Array) -> tuple[float, Array]:
            rows = given.copy()  # so that the numbers are in a cache, as the peers' are
            return seconds(lambda: [ds.gather("X", batch, out) for batch in rows]), out

        yield one_round


@contextmanager
def cutting(data: Array) -> Iterator[Round]:
    out = np.ones((windows.COUNT, *windows.SHAPE), np.float32)
    with shmds.create(None, {"X": data.reshape(windows.CUBE)}) as ds:

        def cut(starts: Array) -> None:
            ds.windows("X", starts, windows.SHAPE, out, scale=windows.SCALE, offset=windows.OFFSET)

        yield lambda starts: (seconds(lambda: cut(starts)), out)


@contextmanager
def batching(images: Array, labels: Array) -> Iterator[batches.Epoch]:
    with shmds.create(None, {"X": images, "y": labels}) as ds:

        def epoch(number: int) -> tuple[float, Array, Array, Array]:
            start = time.perf_counter()
            rows = ds.rows.shuffle(1, number)
            (last,) = deque(ds.batches(rows, batches.BATCH, scale={"X": batches.SCALE}), maxlen=1)
            return time.perf_counter() - start, last.rows, last["y"], last["X"]

        yield epoch


def counting() -> Iterator[Result]:
    size, rng = bootstrap.ROWS, np.random.default_rng(7)
    rows, out = shmds.Rows.sequence(size), np.ones(size, np.int64)
    peer, reused, fresh = best_of(
        15,
        lambda: seconds(lambda: np.bincount(rng.integers(0, size, size), minlength=size)),
        lambda: seconds(lambda: rows.bootstrap(7, 0).counts("int64", out=out)),
        lambda: seconds(lambda: rows.bootstrap(7, 0).counts("int64")),
    )
    assert out @ np.arange(size) == bootstrap.sum_of_drawn_rows()
    for buffer, own in ("a reused buffer", reused), ("fresh memory", fresh):
        work = f"Bootstrap counts for 10 million rows, into {buffer}{SUFFIX}"
        figures = f"{own / size * 1e9:.2f} against {peer / size * 1e9:.2f} ns a row"
        yield Result(work, "numpy's draw and `bincount`", peer / own, figures, 2.5, 8)


def run() -> Iterator[Result]:
    yield from gather.compare(gathering, SUFFIX)
    yield from counting()
    yield from windows.compare(cutting, SUFFIX)
    yield from batches.compare(batching, SUFFIX)
