"""Ray's side of python_open, run by a Python that has Ray: prints the least seconds of a `get`."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from typing import Any
from unittest.mock import patch

import numpy as np

# Read at import: no usage reports, and the loopback address without a search for another.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

import ray


def timed_get(references: list[Any]) -> tuple[float, float]:
    """The reference is in a list, or Ray would get it before the call."""
    ray.get(ray.put(np.ones(1)))  # so that no import is timed
    start = time.perf_counter()
    array = ray.get(references[0])
    return time.perf_counter() - start, float(array[-1, -1])


def main(rows: int, width: int, rounds: int) -> None:
    # Ray's API server asks cloud metadata addresses where it runs, even with usage reports off.
    with tempfile.TemporaryDirectory() as folder, patch("ray._private.node.Node.start_api_server"):
        ray.init(
            address="local",
            num_cpus=1,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=8 * rows * width,
            include_dashboard=False,
            _temp_dir=folder,
        )
        reference = ray.put(np.ones((rows, width), np.float32))
        in_new_worker = ray.remote(max_calls=1)(timed_get)
        results = [ray.get(in_new_worker.remote([reference])) for _ in range(rounds)]
        ray.shutdown()
    assert all(last == 1 for _, last in results)
    print(min(results)[0])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
