"""A new Python process opens 256 MiB by name and gets an array; then also reads a value a page.

Starting and importing are not timed, and each figure is the least of 9 processes. SharedMemory's
side knows the shape and type without asking, and is spared its resource tracker. Ray's is a new
worker's `ray.get`, after a tiny one to warm it up. That runs if SHMDS_BENCH_RAY_PYTHON names a
Python with Ray, in namespaces that have only a loopback device.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
from harness import Result, best_of

from cases._package import shmds

SHAPE = (65536, 1024)
ROUNDS = 9
WORK = "Open by name and get an array, in a new Python process"

SCRIPT = """
import time, numpy as np, shmds
from multiprocessing import resource_tracker, shared_memory
resource_tracker.register = lambda *_: None
start = time.perf_counter()
{opening}
opened = time.perf_counter()
assert X[:, 0].sum() == len(X)
print(opened - start, time.perf_counter() - start)
"""


def in_new_process(opening: str, figure: int) -> float:
    script = SCRIPT.format(opening=opening)
    return float(subprocess.check_output([sys.executable, "-c", script]).split()[figure])


def ray_seconds(python: str) -> float:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    apart = ["unshare", *user, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    loopback = ["sh", "-ec", 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; "$@"', "-"]
    script = [python, str(Path(__file__).with_name("_ray_get.py")), *map(str, (*SHAPE, ROUNDS))]
    return float(subprocess.check_output([*apart, *loopback, *script]).split()[-1])


def result(work: str, peer: str, ours: float, theirs: float) -> Result:
    figures = f"{ours * 1e6:.0f} against {theirs * 1e6:.0f} µs"
    return Result(work, peer, theirs / ours, figures, goal=1)


def run() -> Iterator[Result]:
    data = np.ones(SHAPE, np.float32)
    block = SharedMemory(create=True, size=data.nbytes)
    openings = (
        'X = shmds.open("train")["X"]',
        f'b = shared_memory.SharedMemory("{block.name}"); X = np.ndarray({SHAPE}, "f4", b.buf)',
    )
    try:
        np.ndarray(SHAPE, np.float32, block.buf)[:] = data
        with shmds.create("train", {"X": data}):
            opened, read = (
                best_of(ROUNDS, *(partial(in_new_process, each, figure) for each in openings))
                for figure in (0, 1)
            )
    finally:
        block.close()
        block.unlink()
    yield result(WORK, "`SharedMemory`", *opened)
    yield result("The same, and read a value from each page", "`SharedMemory`", *read)
    if python := os.environ.get("SHMDS_BENCH_RAY_PYTHON"):
        yield result(WORK, "Ray's `get` in a new worker", opened[0], ray_seconds(python))
    else:
        print("python_open: set SHMDS_BENCH_RAY_PYTHON to compare with Ray", file=sys.stderr)
