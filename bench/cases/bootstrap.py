"""How often a bag of 10 million rows draws each row, as int64, on one thread.

The peer is `np.bincount(rng.integers(0, n, n), minlength=n)` with numpy's default generator, which
allocates its result. shmds is timed both ways that it is used: into one buffer that an ensemble's
members reuse, and into fresh memory, page faults included. Each figure is CPU time, the least of
15. The counts are checked against the documented formula, computed with numpy's Philox.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
from harness import Result, best_of, tool

ROWS = 10_000_000


def sum_of_drawn_rows() -> int:
    words = np.random.Philox(key=np.array([7, 0], np.uint64)).random_raw(ROWS)
    half, rows = np.uint64(32), np.uint64(ROWS)
    low = words & np.uint64(0xFFFFFFFF)
    return int((((words >> half) * rows + (low * rows >> half)) >> half).sum())


def run() -> Iterator[Result]:
    expected = sum_of_drawn_rows()
    rng = np.random.default_rng(7)

    def draw_and_count() -> float:
        start = time.process_time()
        counts = np.bincount(rng.integers(0, ROWS, ROWS), minlength=ROWS)
        seconds = time.process_time() - start
        if counts.sum() != ROWS:
            raise RuntimeError("numpy's counts are wrong")
        return seconds

    def ours(fresh: bool) -> float:
        least, checksum = tool("bench/bootstrap", ROWS, int(fresh)).split()
        if int(checksum) != expected:
            raise RuntimeError("the counts are wrong")
        return float(least)

    peer, reused, fresh = best_of(
        5,
        lambda: min(draw_and_count() for _ in range(3)),
        lambda: ours(False),
        lambda: ours(True),
    )
    for buffer, own in (("a reused buffer", reused), ("fresh memory", fresh)):
        yield Result(
            f"Bootstrap counts for 10 million rows, into {buffer}",
            "numpy's draw and `bincount`",
            peer / own,
            f"{own / ROWS * 1e9:.2f} against {peer / ROWS * 1e9:.2f} ns a row",
            floor=2.5,
            goal=8,
        )
