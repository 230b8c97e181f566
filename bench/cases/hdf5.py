"""Load a chunked, compressed HDF5 cube.

The cube is a noisy float32 field of 216 MiB, in chunks of (144, 64, 64, 6) with shuffle and gzip.
It is written to TMPDIR just before, so it is in the page cache. shmds is timed over one
shmds_load(), and the peer over opening the file and `[:]`. Every result is compared with the cube,
and each side's best of three rounds counts.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from harness import Result, best_of

from cases._loading import time_load

SHAPE, CHUNKS = (576, 128, 128, 6), (144, 64, 64, 6)


def write(path: Path) -> bytes:
    noise = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    cube = np.round(280 + 10 * noise, 1)
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=cube, chunks=CHUNKS, shuffle=True, compression="gzip")
    return bytes(cube.tobytes())


def verify(loaded: bytes, cube: bytes) -> None:
    if loaded != cube:
        raise RuntimeError("the loaded values differ from the cube's")


def time_shmds(path: Path, cube: bytes) -> float:
    return time_load(path, len(cube), lambda loaded: verify(bytes(loaded), cube))


def time_peer(path: Path, cube: bytes) -> float:
    start = time.perf_counter()
    with h5py.File(path) as file:
        array = file["x"][:]
    elapsed = time.perf_counter() - start

    verify(array.tobytes(), cube)
    return elapsed


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="shmds-bench-") as folder:
        path = Path(folder) / "cube.h5"
        cube = write(path)
        ours, peer = best_of(3, lambda: time_shmds(path, cube), lambda: time_peer(path, cube))
    yield Result(
        "Load a chunked, compressed HDF5 cube",
        "h5py's `[:]`",
        peer / ours,
        f"{ours:.2f} s against {peer:.2f} s",
        floor=0.8,
        goal=1.5,
    )
