"""shmds-inspect with 1,000 datasets and 200 holders.

One process holds all the datasets and forks 199 others, which keep either five of them or all.
The time is the best of three runs of the command, into a pipe, and the JSON must list every hold.
The peer is the allowance of one second. The datasets are of a few bytes, so the figure leaves out
what grows with their size: the kernel's walk over each holder's pages, and counting huge pages and
those on each NUMA node.
"""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator

from harness import BUILD_DIR, Result, seconds, tool

DATASETS, HOLDERS = 1000, 200


def time_listing(*options: str) -> float:
    return min(seconds(lambda: tool("tools/shmds-inspect", *options)) for _ in range(3))


def measure(each: int) -> Result:
    datasets = json.loads(tool("tools/shmds-inspect", "--json"))["datasets"]
    holds = sum(len(dataset["holders"]) for dataset in datasets)
    if (len(datasets), holds) != (DATASETS, DATASETS + (HOLDERS - 1) * each):
        raise RuntimeError(f"listed {len(datasets)} datasets and {holds} holds")
    table, as_json = time_listing(), time_listing("--json")
    return Result(
        f"List {DATASETS:,} datasets and {HOLDERS} holders of {each:,} each",
        "one second",
        max(table, as_json),
        f"{table:.2f} s as a table and {as_json:.2f} s as JSON against 1 s",
        floor=1,
        goal=0.25,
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
