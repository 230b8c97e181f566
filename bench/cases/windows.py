"""32 windows of 19 x 128 x 128 from a uint8 cube of 1 GiB, as normalised float32, on one thread.

shmds writes into a reused buffer. The peer stacks numpy slices, converts them, and scales and
shifts the result in place. Every round draws new starts, and the results must be the same bits.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import numpy as np
from harness import Result, best_of

from cases._reads import Array, Round, in_c, noise

CUBE = (2048, 512, 1024)
SHAPE = (19, 128, 128)
COUNT = 32
SCALE, OFFSET = 1 / 255, -0.5
ROUNDS = 20

Contender = Callable[[Array], AbstractContextManager[Round]]
"""Takes the cube's bytes. A round takes (COUNT, 3) starts."""


@contextmanager
def c_contender(data: Array) -> Iterator[Round]:
    with in_c("windows", data, CUBE, 3 + 3 * COUNT, 4 * COUNT * math.prod(SHAPE)) as one_round:
        yield lambda starts: one_round(np.vstack([SHAPE, starts]))


def with_numpy(cube: Array, starts: Array) -> tuple[float, Array]:
    frames, height, width = SHAPE
    begin = time.perf_counter()
    crops = [cube[t : t + frames, y : y + height, x : x + width] for t, y, x in starts.tolist()]
    batch = np.stack(crops).astype(np.float32)
    batch *= np.float32(SCALE)
    batch += np.float32(OFFSET)
    return time.perf_counter() - begin, batch


def compare(contender: Contender, suffix: str = "") -> Iterator[Result]:
    rng = np.random.default_rng(1)
    with noise(math.prod(CUBE)) as data, contender(data) as our_round:
        peer = partial(with_numpy, np.asarray(data).reshape(CUBE))

        def figure(one_round: Round) -> float:
            starts = rng.integers(np.subtract(CUBE, SHAPE) + 1, size=(COUNT, 3))
            elapsed, result = one_round(starts)
            assert result.tobytes() == peer(starts)[1].tobytes()
            return elapsed * 1e3

        ours, theirs = best_of(ROUNDS, partial(figure, our_round), partial(figure, peer))
    work = f"32 windows of 19x128x128, uint8 to float32{suffix}"
    figures = f"{ours:.2f} against {theirs:.2f} ms"
    yield Result(work, "numpy slices, stacked and converted", theirs / ours, figures, 3, 8)


def run() -> Iterator[Result]:
    return compare(c_contender)
