"""Calls into libshmds. Each releases the GIL, and raises where C returns a failure."""

from __future__ import annotations

import ctypes
import importlib
import operator
import os
import types
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from . import _abi, _errors, _native
from ._errors import InvalidError


def _bind() -> Any:
    """The functions of shmds.h, without their prefix."""
    # The extension links the library, so the library's symbols can be found through it.
    dll, functions = ctypes.CDLL(_native.__file__), types.SimpleNamespace()
    for name, (result, *parameters) in _abi.FUNCTIONS.items():
        function: Any = dll[name]
        function.argtypes = parameters
        if result is _abi.STATUS:
            function.restype, function.errcheck = ctypes.c_uint, _native.check
        else:
            function.restype = result
        setattr(functions, name.removeprefix("shmds_"), function)
    return functions


lib = _bind()

# Lets Ctrl-C end a call, and shows nothing.
INTERRUPTIBLE = _abi.Progress(_native.REPORT)

# The addresses of the release functions, to make a Handle with.
RELEASE = {
    name: ctypes.c_void_p.from_buffer(function).value or 0
    for name, function in vars(lib).items()
    if name.endswith("release")
}


def text(value: str | os.PathLike[str] | None) -> bytes | None:
    """Encodes a name or path. A NUL is refused, because C would end the string there."""
    if value is None:
        return None
    encoded = value.encode(errors="surrogateescape") if type(value) is str else os.fsencode(value)
    if 0 in encoded:
        raise InvalidError(f"{value!r} has a NUL character, which no name or path may have")
    return encoded


def decode(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def texts(values: Sequence[str | os.PathLike[str]]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(values))(*map(text, values))


def unsigned(value: SupportsIndex, name: str, bits: int = 64) -> int:
    """Checks an integer's range, because ctypes would wrap it around silently."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; give an integer") from None
    if number >> bits:
        raise InvalidError(f"{name} is {number}; give a number from 0 to 2**{bits} - 1")
    return number


def extents(shape: Iterable[SupportsIndex]) -> ctypes.Array[ctypes.c_uint64]:
    numbers = [unsigned(extent, "an extent of the shape") for extent in shape]
    return (ctypes.c_uint64 * len(numbers))(*numbers)


def choice(value: str, choices: Sequence[str], name: str) -> int:
    """The value of an enum's constant, given the enum's names from _abi."""
    if value not in choices:
        raise InvalidError(f"{name} is {value!r}; give one of {', '.join(map(repr, choices))}")
    return choices.index(value)


def fields(struct: Any) -> dict[str, Any]:
    """What a call has written into a struct."""
    values = {name: getattr(struct, name) for name, _ in struct._fields_ if name != "struct_size"}
    return {name: decode(each) if type(each) is bytes else each for name, each in values.items()}


def as_range(rows: Any) -> range:
    return range(rows.first, rows.first + rows.count)


def _raise_and_warn(
    status: int, message: bytes, warnings: list[bytes], raised: BaseException | None
) -> None:
    for warning in warnings:
        _errors.warn(decode(warning))
    if raised is not None:
        try:
            raise raised
        finally:
            del raised  # a cycle through this frame would keep the caller's datasets held
    if status:
        raise _errors.BY_STATUS.get(decode(lib.status_name(status)), _errors.Error)(decode(message))


def _numpy_table() -> object:
    version = np.lib.NumpyVersion(np.__version__)
    if not (1, 22) <= (version.major, version.minor) < (3, 0):
        raise ImportError(f"shmds needs numpy 1.22 to 2.x, not {np.__version__}")
    core = "numpy._core" if version.major == 2 else "numpy.core"
    return importlib.import_module(f"{core}._multiarray_umath")._ARRAY_API


_native.use_numpy(_numpy_table())
_native.set_error_handler(_raise_and_warn)
