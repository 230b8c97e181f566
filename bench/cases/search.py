"""The search for copies, against reading the same memory.

A process has 1 GiB of random float32 of its own, in small pages, with one gathered sample of the
dataset in the middle. The time is the best of three whole calls of shmds_find_copies(), each of
which samples the dataset anew. It must report that copy alone, within 20% of its size. The peer
adds up every word of that GiB, on one thread as the search is. The ratio has no target.
"""

from __future__ import annotations

from collections.abc import Iterator

from harness import GIB, Result, tool

MIB = 1 << 20
# The dataset's size, float32 in a row, and the copy's size.
SETTINGS = [(64 * MIB, 64, 4 * MIB), (2 * GIB, 4, GIB), (8 * GIB, 64, 32 * MIB)]


def run() -> Iterator[Result]:
    for size, width, copy in SETTINGS:
        figures = tool("bench/audit", "search", size, width, GIB, copy)
        seconds, reading, found = map(float, figures.split())
        if abs(found / copy - 1) > 0.2:
            raise RuntimeError(f"a copy of {copy} bytes was reported as {found:.0f}")
        yield Result(
            f"Search 1 GiB for a copy of {copy // MIB} MiB from {size // MIB} MiB "
            f"in rows of {4 * width} B",
            "reading that memory",
            seconds / reading,
            f"{seconds * 1e3:.0f} against {reading * 1e3:.0f} ms",
            lower_is_better=True,
        )
