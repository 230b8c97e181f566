"""What a watch costs, and the shortest peak that it catches.

One thread copies random rows of 256 B from 256 MiB into a batch buffer, with and without a watch
in turns; starting and stopping the watch are inside the time. The first figure is the median of
the rounds' ratios. The second is the CPU time of the watch's own thread as a share of the work,
which is what it costs where no core is idle. The work stays within the limit, so nothing is
searched, and the process has little private memory for the start to list.

For the peaks, 16 MiB of a dataset of 64 MiB are copied under a new watch with a limit of 10%, kept
for a time that doubles, and freed. The figures are the shortest life, from the first byte to the
free, from which on all five tries failed the watch, and from which on all were known as copies.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from harness import Result, tool


def shortest_peak(tries: list[list[str]], verdicts: set[str]) -> float:
    missed = max((int(kept) for kept, _, verdict in tries if verdict not in verdicts), default=-1)
    return min((float(life) for kept, life, _ in tries if int(kept) > missed), default=float("inf"))


def run() -> Iterator[Result]:
    lines = tool("bench/audit", "watch", 41).splitlines()
    plain, watched, sampling = zip(*(map(float, line.split()) for line in lines))
    yield Result(
        "Read batches under a watch",
        "the same without",
        median(a / b for a, b in zip(watched, plain)),
        f"{median(watched) * 1e3:.1f} ms against {median(plain) * 1e3:.1f} ms",
        floor=1.02,
        goal=1.01,
        lower_is_better=True,
    )
    yield Result(
        "The same, adding the CPU time of the watch's thread",
        "the work alone",
        1 + sum(sampling) / sum(watched),
        f"{sum(sampling) * 1e3:.1f} ms on top of {sum(watched) * 1e3:.0f} ms",
        floor=1.02,
        goal=1.01,
        lower_is_better=True,
    )
    tries = [line.split() for line in tool("bench/audit", "peaks").splitlines()]
    seen, named = shortest_peak(tries, {"GROWTH", "COPY"}), shortest_peak(tries, {"COPY"})
    yield Result(
        "Shortest peak of 16 MiB that a watch knows as a copy",
        "the shortest that it sees",
        named / seen,
        f"{named * 1e3:.0f} ms against {seen * 1e3:.0f} ms",
        lower_is_better=True,
    )
