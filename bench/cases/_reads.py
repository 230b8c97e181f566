"""What the cases gather, windows and batches share: their data, and the C program reads.c.

Each of them has a function `compare` that takes the contender, so that the same peers can measure
another language's binding.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from harness import BUILD_DIR

DATASET = "reads"  # the name that reads.c gives it

Array = Any
Round = Callable[[Array], tuple[float, Array]]
"""Does one round of work on the given numbers. Returns the seconds, and the last thing read."""


@contextmanager
def shared(size: int) -> Iterator[Array]:
    """Bytes in ordinary shared memory, as Python's SharedMemory has them, with a `filename`."""
    with tempfile.NamedTemporaryFile(dir=os.environ["SHMDS_DIR"]) as file:
        yield np.memmap(file.name, np.uint8, "w+", shape=size)


@contextmanager
def noise(size: int) -> Iterator[Array]:
    """The same, full of seeded bytes whose period is no multiple of any row's size."""
    with shared(size) as data:
        block = np.random.default_rng(0).integers(256, size=(1 << 24) + 1, dtype=np.uint8)
        for at in range(0, size, len(block)):
            data[at : at + len(block)] = block[: size - at]
        yield data


@contextmanager
def in_c(
    kind: str, data: Array, shape: tuple[int, ...], numbers: int, result_size: int
) -> Iterator[Round]:
    """Rounds in the C program, on a dataset of `data`. Each takes that many `numbers`."""
    with shared(numbers * 8) as given, shared(result_size) as result:
        files = [array.filename for array in (data, given, result)]
        command = [BUILD_DIR / "bench/reads", kind, *files, *map(str, shape)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
            assert program.stdout and program.stdout.readline() == b"ready\n"

            def one_round(values: Array) -> tuple[float, Array]:
                assert program.stdin and program.stdout
                given.view(np.int64)[:] = np.ravel(values)
                program.stdin.write(b"\n")
                program.stdin.flush()
                return float(program.stdout.readline()), np.asarray(result)

            yield one_round
