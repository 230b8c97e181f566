"""The memory that selections take.

Four processes each keep the complete rows of 2 GiB of float32 (nine in ten), draw a bag from them,
fold the bag, and read both sides. Memory is summed as in bag_memory.

Then one process takes the first batch of 256 from a shuffle, and from a bag, of 10 billion rows.
The rows have no elements, so that the dataset fits. The figure is its growth in proportional set
size and page tables, the library's code included.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack

from harness import Result

from cases._workers import Process, measure


def first_batch(kind: str) -> Result:
    with ExitStack() as stack:
        process = Process(stack, "first-batch", 10**10, int(kind == "shuffle"))
        process.result()
        before = process.memory()
        process.resume()
        if process.result() != 256:
            raise RuntimeError("the first batch is short")
        growth = process.memory() - before
    work = f"Memory for the first batch of a {kind} of 10 billion rows"
    return Result(work, "1 MiB", growth / 2**20, f"{growth >> 10} KiB", 1, lower_is_better=True)


def run() -> Iterator[Result]:
    work = "Memory of 4 workers that filter, bag and fold 2 GiB, rows of {} B"
    yield measure(work.format(256), 4, 256, folds=True, floor=1.1, goal=1.03)
    yield measure(work.format(32), 4, 32, folds=True)
    yield first_batch("shuffle")
    yield first_batch("bag")
