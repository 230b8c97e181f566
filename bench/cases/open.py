"""A cold shmds_open under `auto`, against a bare shm_open and mmap of as many bytes.

Another process holds the dataset, 256 MiB in two columns. The measuring process has no handle to
it between opens, so each one sweeps, locks, validates and maps. Neither side touches the data, and
neither's closing is timed; the bare side knows its size without asking. They take turns 2,001
times, and the medians are compared. Every open also sweeps the user's other datasets in the
folder, so a second line, which has no target, shows what ten of them add.
"""

import os
import tempfile
from collections.abc import Iterator
from unittest.mock import patch

from harness import Result, tool


def measure(work: str, others: int, floor: float | None) -> Result:
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        patch.dict(os.environ, SHMDS_DIR=folder),
    ):
        ours, bare = map(float, tool("bench/open", others).split())
    figures = f"{ours:.1f} against {bare:.1f} µs"
    return Result(work, "shm_open and mmap", ours / bare, figures, floor, lower_is_better=True)


def run() -> Iterator[Result]:
    yield measure("open a dataset", others=0, floor=10)
    yield measure("open a dataset beside 10 others", others=10, floor=None)
