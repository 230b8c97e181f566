"""Converts columns, element types and row numbers between the library and numpy."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _abi
from ._errors import InvalidError, RangeError
from ._library import choice, decode

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    Array = NDArray[Any]

BOOL = np.dtype(np.bool_)
# Signed, because in numpy 1 a uint64 plus an integer is a float. Row numbers and offsets never
# reach 2**63.
INDEX = np.dtype(np.int64)
MAX_COLUMNS_SHOWN = 20
STRING_TYPES = ("utf8", "binary")
_STORED_AS = {"bfloat16": "uint16", "utf8": "uint8", "binary": "uint8"}
_EXTENTS = ctypes.c_uint64 * _abi.MAX_DIMS  # made once, because making a ctypes type is slow


@dataclass(frozen=True)
class Column:
    """A column as stored. For a ragged one, `shape` is that of one entry of a row.

    `type` is the library's name for the element type. numpy lacks bfloat16, so the `dtype` of such
    a column is uint16, and its arrays hold the bit patterns. A "utf8" or "binary" column is stored
    as ragged rows of uint8, and is read as `Strings`.

    If the values are codes, `categories` is a copy of their labels, as `Strings` or an array, and
    `ordered` says whether their order means something.
    """

    name: str
    type: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    masked: bool
    ragged: bool
    nbytes: int
    missing_as_nan: bool = False
    categories: Any = field(default=None, compare=False)
    ordered: bool = False


class Ragged(NamedTuple):
    """Rows of different lengths: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    def rows(self) -> list[Array]:
        """A view of `values` for each row."""
        bounds = self.offsets.tolist()
        return [self.values[start:stop] for start, stop in zip(bounds, bounds[1:])]


def column_at(address: int) -> Column:
    info = _abi.Column.from_address(address)
    shape = tuple(_EXTENTS.from_address(info.shape)[: info.ndim]) if info.ndim else ()
    name, kind = decode(info.name), decode(info.dtype)
    traits = info.masked, info.ragged, info.bytes, info.missing_as_nan
    return Column(name, kind, numpy_type(kind), shape, *traits)


def name_list(names: Collection[object]) -> str:
    """Columns' names for a message, which stays short however many there are."""
    shown, rest = list(itertools.islice(names, MAX_COLUMNS_SHOWN)), len(names) - MAX_COLUMNS_SHOWN
    return f"{shown} and {rest:,} more" if rest > 0 else str(shown)


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(_STORED_AS.get(name, name))


def type_name(dtype: DTypeLike) -> str:
    """The library's name for a type. The library checks later whether it supports the type."""
    if isinstance(dtype, str) and dtype in _STORED_AS:
        return dtype
    found = np.dtype(dtype)
    return found.str[1:] if found.type in (np.str_, np.bytes_, np.void) else found.name


def type_number(dtype: DTypeLike) -> int:
    """The shmds_type_t of a type of number."""
    numbers = _abi.TYPE_NAMES[1 : _abi.COMPLEX64]
    return 1 + choice(type_name(dtype), numbers, "dtype")


def result_type(extent: Any, column: Column) -> str:
    """The library's name for the type that a read gives. Only numbers are ever converted."""
    return _abi.TYPE_NAMES[int(extent.type)] if extent.type < _abi.COMPLEX64 else column.type


def as_shape(given: Any) -> tuple[int, ...]:
    """Accepts a single number as a shape, as numpy does."""
    return tuple(given) if hasattr(given, "__iter__") else (given,)


def with_mask(values: Array, mask: Array | None) -> Array:
    """Joins values and their mask without copying either."""
    return values if mask is None else np.ma.MaskedArray(values, mask, copy=False, shrink=False)


def mask_absent_rows(values: Array, present: ArrayLike) -> Array:
    """A masked array with `values` in the rows that are `present`."""
    where = np.asarray(present, BOOL)
    shape = (len(where), *values.shape[1:])
    array = with_mask(np.zeros(shape, values.dtype), np.ones(shape, BOOL))
    array[where] = values
    return array


def row_numbers(rows: ArrayLike, ndim: int = 1) -> Array:
    """Contiguous 64-bit numbers. A negative one reaches the library as a number out of range."""
    if type(rows) is np.ndarray and rows.dtype is INDEX and rows.ndim == ndim:
        return rows if rows.flags.c_contiguous and rows.flags.aligned else rows.copy()
    if isinstance(rows, slice):
        raise InvalidError("row numbers are integers; for a slice use ds.rows[start:stop]")
    numbers = np.asarray(rows)
    if numbers.dtype == BOOL:
        raise InvalidError("row numbers are integers; for booleans use ds.rows.where(keep)")
    if numbers.ndim != ndim or (numbers.size and numbers.dtype.kind not in "iu"):
        found = f"{numbers.dtype} of shape {numbers.shape}"
        raise InvalidError(f"expected integers in {ndim} dimension(s), not {found}")
    if np.ma.is_masked(rows):
        raise InvalidError("some row numbers are masked; drop them with compressed()")
    return np.require(numbers, INDEX, ["C", "A"])


def explain_negative(numbers: Array) -> None:
    """Call this after a RangeError: the library shows a negative number as a huge one."""
    if numbers.size and (lowest := numbers.min()) < 0:
        message = f"{lowest} is out of range: rows, positions and window starts count from 0"
        raise RangeError(message) from None


def checked_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if not isinstance(out, np.ndarray):
        raise InvalidError(f"out must be a numpy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise InvalidError(f"out is {out.dtype} {out.shape}, but the result is {dtype} {shape}")
    if not out.flags.carray:
        raise InvalidError("out must be writable, aligned and contiguous in C order")
    return out


def position(index: int, count: int) -> int:
    """An index into a sequence, which may count from the end."""
    if not -count <= index < count:
        raise RangeError(f"position {index} is out of range for {count} rows")
    return index % count
