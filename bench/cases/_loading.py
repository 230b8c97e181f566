"""Times shmds_load() for the cases that load a file."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from pathlib import Path

from harness import BUILD_DIR


def time_load(path: Path, size: int, verify: Callable[[memoryview], None]) -> float:
    """The seconds of one load. `verify` then gets the `size` bytes of the column "x"."""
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
    verify(memoryview((ctypes.c_char * size).from_address(library.shmds_view_data(view))))
    library.shmds_view_release(view)
    library.shmds_release(dataset)
    return elapsed
