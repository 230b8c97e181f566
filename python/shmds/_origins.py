"""Finds the line of Python that made an array. A hook in numpy's allocator records it."""

from __future__ import annotations

import bisect
import functools
import inspect
import os
import sysconfig
import traceback
from collections.abc import Iterable
from types import CodeType

from . import _native

Stack = list[tuple[CodeType, int]]  # innermost first

_ENABLED = os.environ.get("SHMDS_PYTHON_ORIGINS") != "0"
_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep

os.register_at_fork(after_in_child=_native.watches.clear)


def trace() -> None:
    """Starts recording this thread's large arrays, so that a later search can name their lines."""
    if _ENABLED:
        _native.hook_allocator()


def current_stack() -> Stack:
    return [(frame.f_code, line) for frame, line in traceback.walk_stack(inspect.currentframe())]


def stacks_at(addresses: Iterable[int]) -> list[Stack]:
    """For each address, the stack that made the living array there; empty if there is none."""
    blocks = _native.blocks.copy()
    starts, stacks = sorted(blocks), []
    for address in addresses:
        below = bisect.bisect_right(starts, address)
        start = starts[below - 1] if below else 0
        size, stack, _ = blocks.get(start, [0, [], False])
        stacks.append(stack if address - start < size else [])
    return stacks


@functools.lru_cache(maxsize=1024)
def _is_installed(path: str) -> bool:
    return path.startswith(("<frozen", "<__array_function__", sysconfig.get_path("stdlib"))) or any(
        f"{os.sep}{folder}{os.sep}" in path for folder in ("site-packages", "dist-packages")
    )


def lines(stack: Stack) -> list[tuple[str, int]]:
    """The user's own line; then, if the array was made inside a library, the line there."""
    frames = [(code.co_filename, line) for code, line in stack]
    frames = [frame for frame in frames if not frame[0].startswith(_PACKAGE_FOLDER)]
    own = [frame for frame in frames if not _is_installed(frame[0])]
    return list(dict.fromkeys(own[:1] + frames[:1]))


def format_lines(found: Iterable[tuple[str, int]]) -> str:
    return ", in ".join(f"{file}:{line}" for file, line in found)
