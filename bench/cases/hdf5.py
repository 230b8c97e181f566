"""Load a chunked, compressed HDF5 cube.

The cube is a noisy float32 field of 216 MiB, in chunks of (144, 64, 64, 6) with shuffle and gzip.
It is written to TMPDIR just before, so it is in the page cache. shmds is timed over one
shmds_load(), and the peer over opening the file and `[:]`. Every result is compared with the cube,
and each side's best of three rounds counts.
"""

from __future__ import annotations

import ctypes
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from harness import BUILD_DIR, Result, best_of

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
    library = ctypes.CDLL(str(BUILD_DIR / "lib/.libs/libshmds.so"))
    library.shmds_last_error.restype = ctypes.c_char_p
    library.shmds_view_data.restype = ctypes.c_void_p
    sources = (ctypes.c_char_p * 1)(bytes(path))
    dataset, view = ctypes.c_void_p(), ctypes.c_void_p()

    start = time.perf_counter()
    status = library.shmds_load(b"cube", sources, ctypes.c_size_t(1), None, ctypes.byref(dataset))
    elapsed = time.perf_counter() - start

    if status or library.shmds_view(dataset, b"x", ctypes.byref(view)):
        raise RuntimeError(library.shmds_last_error().decode())
    verify(ctypes.string_at(library.shmds_view_data(view), len(cube)), cube)
    library.shmds_view_release(view)
    library.shmds_release(dataset)
    return elapsed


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
