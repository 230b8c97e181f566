"""Load a cached 2 GiB npy.

The file is float32 in rows of 256 B, written to TMPDIR just before, so it is in the page cache.
shmds is timed over one shmds_load(): reserving, reading on its own threads, and sealing. The peer
is timed over np.load(), making a SharedMemory and the copy into it. Neither is charged for giving
memory back. Every result is compared with the file, and each side's best of three rounds counts.
"""

from __future__ import annotations

import ctypes
import os
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
from harness import BUILD_DIR, GIB, Result, best_of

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
    library = ctypes.CDLL(str(BUILD_DIR / "lib/.libs/libshmds.so"))
    library.shmds_last_error.restype = ctypes.c_char_p
    library.shmds_view_data.restype = ctypes.c_void_p
    sources = (ctypes.c_char_p * 1)(bytes(path))
    dataset, view = ctypes.c_void_p(), ctypes.c_void_p()

    start = time.perf_counter()
    status = library.shmds_load(b"load", sources, ctypes.c_size_t(1), None, ctypes.byref(dataset))
    elapsed = time.perf_counter() - start

    if status or library.shmds_view(dataset, b"x", ctypes.byref(view)):
        raise RuntimeError(library.shmds_last_error().decode())
    verify(memoryview((ctypes.c_char * SIZE).from_address(library.shmds_view_data(view))), path)
    library.shmds_view_release(view)
    library.shmds_release(dataset)
    return elapsed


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
