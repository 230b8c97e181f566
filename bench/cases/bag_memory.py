"""The memory of 16 processes that each open a dataset of 2 GiB and read a whole bag of it.

Each reads its own member in batches and checks every row. The figure is the sum, over them and the
dataset's maker, of proportional set size and page tables when all have finished and none has left,
plus any private memory that sampling every 20 ms saw them take and give back.
"""

from __future__ import annotations

from collections.abc import Iterator

from harness import Result

from cases._workers import measure


def run() -> Iterator[Result]:
    work = "Memory of 16 workers that each read a bag of 2 GiB, rows of 256 B"
    yield measure(work, 16, 256, folds=False, floor=1.03, goal=1.01)
