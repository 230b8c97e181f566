"""A cold shmds_open under `auto`, against a bare shm_open and mmap of as many bytes.

Another process holds the dataset, 256 MiB in two columns. The measuring process has no handle to
it between opens, so each one sweeps, locks, validates and maps. Neither side touches the data, and
neither's closing is timed; the bare side knows its size without asking. They take turns 2,001
times, and the medians are compared. Each further dataset in the folder adds to the sweep.
"""

from collections.abc import Iterator

from harness import Result, tool


def run() -> Iterator[Result]:
    ours, bare = map(float, tool("bench/open").split())
    yield Result(
        "open a dataset",
        "shm_open and mmap",
        ours / bare,
        f"{ours:.1f} against {bare:.1f} µs",
        floor=10,
        lower_is_better=True,
    )
