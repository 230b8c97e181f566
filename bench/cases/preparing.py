"""Reads that prepare rows for a learner, called from Python on one thread.

Windows: 32 crops of 12 x 64 x 64 x 6 from an int16 cube of 768 MiB, as float32 with a scale and an
offset for each of the 6 channels. numpy stacks slices, converts them, and scales and shifts the
result in place. The second peer is our own read with one scale and one offset for all.

Gather: 4,096 random rows of 500,000 x 100 float64, of which one value in twenty is NaN, as
standardised float32 with 0 for NaN. numpy takes them from a private copy into a reused buffer,
converts them, and does the arithmetic and `nan_to_num` in place.

shmds writes into a reused buffer. Every round draws new rows, each figure is the best round, and
the results must be the same bits.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from harness import Result, best_of

from cases._package import shmds
from cases._reads import Array, noise

CUBE = (256, 512, 512, 6)
SHAPE = (12, 64, 64)
WINDOWS = 32
TABLE = (500_000, 100)
BATCH = 4096

Read = Callable[[Array], Array]


def milliseconds(draw: Callable[[], Array], read: Read, reference: Read) -> float:
    where = draw()
    start = time.perf_counter()
    result = read(where)
    elapsed = time.perf_counter() - start
    assert result.tobytes() == reference(where).tobytes()
    return elapsed * 1e3


def speed(work: str, peer: str, ours: float, theirs: float, floor: float, goal: float) -> Result:
    return Result(work, peer, theirs / ours, f"{ours:.2f} against {theirs:.2f} ms", floor, goal)


def windows(rng: np.random.Generator) -> Iterator[Result]:
    by_channel = {"scale": rng.random(CUBE[-1], "f4"), "offset": rng.random(CUBE[-1], "f4")}
    for_all = {name: values[0] for name, values in by_channel.items()}
    out = np.ones((WINDOWS, *SHAPE, CUBE[-1]), np.float32)
    with noise(2 * math.prod(CUBE)) as data:
        cube = np.array(data).view(np.int16).reshape(CUBE)

    def draw() -> Array:
        return rng.integers(np.subtract(CUBE[:-1], SHAPE) + 1, size=(WINDOWS, len(SHAPE)))

    def with_numpy(starts: Array, scale: Array, offset: Array) -> Array:
        crops = [cube[tuple(map(slice, start, start + SHAPE))] for start in starts]
        batch = np.stack(crops).astype(np.float32)
        batch *= scale
        batch += offset
        return batch

    with shmds.create(None, {"X": cube}) as ds:
        ds.prefault("X")
        cut = partial(ds.windows, "X", shape=SHAPE, out=out)
        peer = partial(with_numpy, **by_channel)
        ours, plain, theirs = best_of(
            8,
            partial(milliseconds, draw, partial(cut, **by_channel), peer),
            partial(milliseconds, draw, partial(cut, **for_all), partial(with_numpy, **for_all)),
            partial(milliseconds, draw, peer, peer),
        )
    work = "32 windows of 12x64x64x6, int16 to float32, normalised by channel"
    yield speed(work, "numpy slices, stacked, converted and scaled", ours, theirs, 6, 12)
    yield speed(work, "our own with one scale", ours, plain, 0.6, 0.9)


def gather(rng: np.random.Generator) -> Iterator[Result]:
    table = rng.random(TABLE)
    table[table < 0.05] = np.nan
    scale = (1 / np.nanstd(table[:BATCH], axis=0)).astype(np.float32)
    offset = (-np.nanmean(table[:BATCH], axis=0) * scale).astype(np.float32)
    taken, out = np.ones((BATCH, TABLE[1])), np.ones((BATCH, TABLE[1]), np.float32)

    def with_numpy(rows: Array) -> Array:
        batch = np.take(table, rows, axis=0, out=taken, mode="clip").astype(np.float32)
        batch *= scale
        batch += offset
        return np.nan_to_num(batch, copy=False)

    with shmds.create(None, {"X": table}) as ds:
        ds.prefault("X")
        read = partial(ds.gather, "X", out=out, dtype="float32", scale=scale, offset=offset, nan=0)
        draw = partial(rng.integers, TABLE[0], size=BATCH)
        rounds = (partial(milliseconds, draw, it, with_numpy) for it in (read, with_numpy))
        ours, theirs = best_of(40, *rounds)
    work = "Gather 100 float64 features, imputed and standardised, to float32"
    yield speed(work, "numpy's `take`, arithmetic and `nan_to_num`", ours, theirs, 3, 6)


def run() -> Iterator[Result]:
    rng = np.random.default_rng(1)
    yield from windows(rng)
    yield from gather(rng)
