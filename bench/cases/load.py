"""Load a cached 2 GiB npy.

The file is float32 in rows of 256 B, written to TMPDIR just before, so it is in the page cache.
shmds is timed over one shmds_load(): reserving, reading on its own threads, and sealing. The peer
is timed over np.load(), making a SharedMemory and the copy into it. Neither is charged for giving
memory back. Every result is compared with the file, and each side's best of three rounds counts.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
from harness import GIB, Result, best_of

from cases._loading import time_load

SIZE = 2 * GIB
SHAPE = (SIZE // 256, 64)


def write(path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.arange(SIZE // 4, dtype=np.uint32).view(np.float32).reshape(SHAPE))
        file.flush()
        os.fsync(file.fileno())  # or writing back would compete with the first round


def verify(loaded: memoryview, path: Path) -> None:
    wanted = np.load(path, mmap_mode="r").view(np.uint64).ravel()
    if not np.array_equal(np.frombuffer(loaded, np.uint64), wanted):
        raise RuntimeError("the loaded values differ from the file's")


def time_shmds(path: Path) -> float:
    return time_load(path, SIZE, lambda loaded: verify(loaded, path))


def time_peer(path: Path) -> float:
    start = time.perf_counter()
    array = np.load(path)
    memory = SharedMemory(create=True, size=array.nbytes)
    np.ndarray(array.shape, array.dtype, memory.buf)[:] = array
    elapsed = time.perf_counter() - start

    memory.unlink()
    verify(memoryview(memory.buf or b""), path)
    memory.close()
    return elapsed


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="shmds-bench-") as folder:
        path = Path(folder) / "x.npy"
        write(path)
        ours, peer = best_of(3, lambda: time_shmds(path), lambda: time_peer(path))
    yield Result(
        "Load a cached 2 GiB npy",
        "`np.load`, then a copy into `SharedMemory`",
        peer / ours,
        f"{ours:.2f} s against {peer:.2f} s",
        floor=1.5,
        goal=3,
    )
