"""shmds-inspect with 1,000 datasets and 200 holders, against merely reading what /proc says.

One process holds all the datasets and forks 199 others, which keep either five of them or all.
The peer is read-proc.c. On one thread it reads the files that the inspector needs from /proc,
`maps` of every process and `smaps_rollup` of every holder, and parses nothing. Each time is the
best of 15 runs of the whole command, taken in turns, with the output thrown away. The ratio is that
of the slower of the table and the JSON, and the JSON must list every hold.

The datasets are of a few bytes, so the figure leaves out what grows with their size: the kernel's
walk over each holder's pages, and counting huge pages and those on each NUMA node.
"""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable, Iterator

from harness import BUILD_DIR, Result, best_of, seconds, tool

DATASETS, HOLDERS = 1000, 200
ROUNDS = 15
SHORTEST_LINE = 73  # of a file in `maps`, whose name starts at that column


def timer(name: str, *arguments: object) -> Callable[[], float]:
    command = [str(BUILD_DIR / name), *map(str, arguments)]
    return lambda: seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def measure(each: int) -> Result:
    listing = json.loads(tool("tools/shmds-inspect", "--json"))
    datasets = listing["datasets"]
    holds = sum(len(dataset["holders"]) for dataset in datasets)
    if (len(datasets), holds) != (DATASETS, DATASETS + (HOLDERS - 1) * each):
        raise RuntimeError(f"listed {len(datasets)} datasets and {holds} holds")
    pids = [holder["pid"] for holder in listing["holders"]]
    if (size := int(tool("bench/read-proc", *pids))) < holds * SHORTEST_LINE:
        raise RuntimeError(f"the peer read {size} bytes, too few for {holds} holds")
    table, as_json, reading = best_of(
        ROUNDS,
        timer("tools/shmds-inspect"),
        timer("tools/shmds-inspect", "--json"),
        timer("bench/read-proc", *pids),
    )
    return Result(
        f"List {DATASETS:,} datasets and {HOLDERS} holders of {each:,} each",
        "reading their `maps` and `smaps_rollup`",
        max(table, as_json) / reading,
        f"{table * 1e3:.0f} as a table and {as_json * 1e3:.0f} as JSON "
        f"against {reading * 1e3:.0f} ms",
        floor=1.5,
        lower_is_better=True,
    )


def run() -> Iterator[Result]:
    for each in (5, DATASETS):
        command = [
            str(part) for part in (BUILD_DIR / "bench/audit", "hold", DATASETS, HOLDERS, each)
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holders:
            if holders.stdout is None or holders.stdout.readline() != b"ready\n":
                raise RuntimeError("the holders did not start")
            result = measure(each)
        yield result
