"""Finding files by path, pattern or folder, in the library's order and with its key."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import NamedTuple

from ._errors import Error
from ._library import decode, lib, texts


class Found(NamedTuple):
    paths: list[str]
    key: str  # short; differs once a file is added, removed or changed


def find_files(paths: Sequence[str | os.PathLike[str]]) -> Found:
    """Each pattern or folder gives its files in natural order, or raises NotFoundError.

    A folder gives all files below it, but for names that start with "." or "_".
    """
    files = ctypes.c_void_p()
    try:
        lib.files_find(texts(paths), len(paths), ctypes.byref(files))
        found: list[str] = []
        while (path := lib.files_path(files, len(found))) is not None:
            found.append(decode(path))
        return Found(found, decode(lib.files_key(files)))
    finally:
        lib.files_release(files)


def is_path(given: str | os.PathLike[str]) -> bool:
    """Whether it exists or is a pattern that matches, so that its "=" or ":" means nothing."""
    if os.path.exists(given):
        return True
    try:
        find_files([given])
    except Error:
        return False
    return True
