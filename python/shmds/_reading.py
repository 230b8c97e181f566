"""Gathers and windows: the reads that copy rows into arrays of the caller's."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _abi, _native
from ._columns import (
    BOOL,
    INDEX,
    STRING_TYPES,
    Ragged,
    checked_out,
    explain_negative,
    numpy_type,
    row_numbers,
    type_name,
    type_number,
    with_mask,
)
from ._errors import InvalidError, RangeError
from ._hold import Hold
from ._library import INTERRUPTIBLE, extents, lib, text, unsigned
from ._rows import Rows
from ._strings import Strings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from ._columns import Array

_MAX_CACHED_PLANS = 64
_SPARE_BYTES = 4096  # a few rows are often far from the mean size


class ReadOptions(TypedDict, total=False):
    """The keywords of `Dataset.gather`."""

    dtype: DTypeLike | None
    scale: float | None
    offset: float | None
    fill: Any
    pad: Any
    width: int | None
    threads: int


class Plan:
    """How to read one column: the options for C, and the type of the result. It never changes."""

    def __init__(
        self,
        hold: Hold,
        name: str,
        dtype: DTypeLike | None = None,
        scale: float | None = None,
        offset: float | None = None,
        fill: Any = None,
        pad: Any = None,
        width: int | None = None,
        threads: int = 1,
    ) -> None:
        self.column, self.name = hold.column(name), text(name)
        self.strings = self.column.type in STRING_TYPES
        if self.strings and any(it is not None for it in (dtype, scale, offset, pad, width)):
            raise InvalidError(
                f"column {name!r} is {self.column.type}, and is read as it is; leave out dtype, "
                "scale, offset, pad and width for it"
            )
        if any(np.ndim(number) for number in (scale, offset) if number is not None):
            raise InvalidError("scale and offset are one number for a column, not an array")
        converts = dtype is not None and type_name(dtype) != self.column.type
        self.options = _abi.GatherOptions(
            type=type_number(dtype) if converts and dtype is not None else 0,
            has_scale=scale is not None,
            scale=0 if scale is None else float(scale),
            offset=0 if offset is None else float(offset),
            threads=unsigned(threads, "threads", 32),
            progress=INTERRUPTIBLE,
        )
        kind = self._result_type(hold)
        if dtype is not None and type_name(dtype) != kind:
            raise InvalidError(f"a scale or an offset gives {kind}, not {type_name(dtype)}")
        self.type, self.dtype = kind, numpy_type(kind)
        self.masked = self.column.masked and fill is None
        self.mean_row_size = _mean_row_size(hold, name) if self.strings else 0
        self.padded = pad is not None
        self._fill, self._pad = _element(fill, kind, "fill"), _element(pad, kind, "pad")
        self.options.fill = None if self._fill is None else _native.address(self._fill)
        self.options.pad = None if self._pad is None else _native.address(self._pad)
        self.options.width = unsigned(width or 0, "width")
        self.pointer = ctypes.byref(self.options)
        # The last arguments of _native.try_gather, if the result is a single array.
        self.native: tuple[Any, ...] = ()
        if not (self.masked or self.column.ragged):
            result = self.dtype, self.dtype.itemsize, self.column.shape
            self.native = self.name, ctypes.addressof(self.options), INDEX, *result

    def _result_type(self, hold: Hold) -> str:
        extent = _abi.Extent()
        lib.gather_size(hold, self.name, None, 0, ctypes.byref(self.options), ctypes.byref(extent))
        kind = _abi.TYPE_NAMES[extent.type]
        return kind if "float" in kind else self.column.type

    def shape(self, count: int, extent: Any) -> tuple[int, ...]:
        """Of the values of `count` rows. Only a ragged column needs the `extent`."""
        if not self.column.ragged:
            return (count, *self.column.shape)
        leading = (count, extent.width) if self.padded else (extent.entries,)
        return (*leading, *self.column.shape)

    def result(self, values: Array, mask: Array | None, bounds: Array | None) -> Any:
        """What the caller gets. `bounds` is the offsets or lengths of a ragged column."""
        if self.strings and bounds is not None:
            return Strings(values, bounds, mask, self.type)
        values = with_mask(values, mask)
        if bounds is None:
            return values
        return (values, bounds) if self.padded else Ragged(values, bounds)

    def read(
        self, function: Any, which: Sequence[Any], shape: tuple[int, ...], count: int, out: Any
    ) -> Any:
        """Calls `function(*which, out, size, options)` with buffers for `count` rows."""
        if self.strings and out is not None:
            raise InvalidError(f"column {self.column.name!r} is {self.type}; leave out out=")
        values = np.empty(shape, self.dtype) if out is None else checked_out(out, shape, self.dtype)
        out_has_mask = type(values) is not np.ndarray and isinstance(out, np.ma.MaskedArray)
        if not (self.masked or self.column.ragged or out_has_mask):
            function(*which, _native.address(values), values.nbytes, self.pointer)
            return values

        options = _abi.GatherOptions.from_buffer_copy(self.options)
        mask = bounds = None
        if self.masked or out_has_mask:
            mask_shape = (count,) if self.strings else shape
            mask = _mask_of(out) if out_has_mask else np.empty(mask_shape, BOOL)
            options.mask, options.mask_size = _native.address(mask), mask.nbytes
        if self.padded:
            bounds = np.empty(count, INDEX)
            options.lengths, options.lengths_size = _native.address(bounds), bounds.nbytes
        elif self.column.ragged:
            bounds = np.empty(count + 1, INDEX)
            options.offsets, options.offsets_size = _native.address(bounds), bounds.nbytes
        function(*which, _native.address(values), values.nbytes, ctypes.byref(options))
        return self.result(values, None if out_has_mask else mask, bounds)


def _mean_row_size(hold: Hold, name: str) -> float:
    """Of a column of strings, whose entries are bytes."""
    entries: int = _abi.Column.from_address(hold.column_address(name)).entries
    return entries / max(int(lib.row_count(hold)), 1)


def _cache_key(option: tuple[str, Any]) -> tuple[Any, ...]:
    """Compares floats by their digits: under ==, -0.0 equals 0.0 and NaN differs from itself."""
    name, value = option
    return (name, float, float(value).hex()) if isinstance(value, (float, np.floating)) else option


def plan_for(hold: Hold, name: str, options: Mapping[str, Any]) -> Plan:
    """Caches plans, because making one takes longer than a small gather."""
    key = (name, *map(_cache_key, options.items()))
    try:
        return hold.plans[key]  # type: ignore[no-any-return]
    except KeyError:
        plan = Plan(hold, name, **options)
    except TypeError:  # an option that cannot be hashed
        return Plan(hold, name, **options)
    if len(hold.plans) < _MAX_CACHED_PLANS:
        hold.plans[key] = plan
    return plan


def _element(value: Any, kind: str, name: str) -> Array | None:
    """Converts to one element of the result's type. Only a float may be rounded."""
    if value is None:
        return None
    if kind in STRING_TYPES:
        if isinstance(value, str if kind == "utf8" else bytes):
            with contextlib.suppress(UnicodeError):
                if 0 not in (encoded := value.encode() if isinstance(value, str) else value):
                    return np.frombuffer(encoded + b"\0", np.uint8)
        raise InvalidError(f"{name} is {value!r}; give a string of type {kind} without a NUL")
    if kind == "bfloat16":
        bits = int(np.array(value, np.float32).view(np.uint32))
        return np.array((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16)
    try:
        with np.errstate(invalid="ignore"):
            element = np.asarray(value).astype(kind)
        if element.ndim == 0 and (element.dtype.kind not in "biuSU" or element.item() == value):
            return element
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidError(f"{name} is {value!r}, which is not a {kind}; give another, or a dtype")


def _mask_of(out: Any) -> Array:
    if out.mask is np.ma.nomask:
        out.mask = False
    return checked_out(out.mask, out.shape, BOOL)


def _overlaps(numbers: Array, out: Any) -> bool:
    """Whether writing to `out` could change the numbers while the library reads them."""
    return out is not None and (
        np.may_share_memory(numbers, out) or np.may_share_memory(numbers, np.ma.getmask(out))
    )


def _read_unmeasured(
    plan: Plan, function: Any, which: Sequence[Any], count: int, out: Any
) -> Strings | None:
    """Guesses the room for strings, which saves a pass over their offsets.

    None if the guess was wrong, or the call is invalid; the measured read then gives that error.
    """
    room = int(count * plan.mean_row_size * 1.125) + _SPARE_BYTES
    try:
        strings: Strings = plan.read(function, which, (room,), count, out)
    except (InvalidError, MemoryError):
        return None
    used = strings.values[: strings.offsets[-1]]
    strings.values = used if 2 * len(used) > room else used.copy()
    return strings


def gather(
    hold: Hold,
    name: str,
    rows: Rows | ArrayLike,
    out: Any = None,
    options: ReadOptions | None = None,
) -> Any:
    plan = plan_for(hold, name, options or {})
    try:
        if out is not None and plan.native and _native.try_gather(hold, rows, out, *plan.native):
            return out
    except RangeError:
        explain_negative(np.asarray(rows))
        raise
    which: tuple[Any, ...]
    if isinstance(rows, Rows):
        rows._check_for(hold)
        count, function, numbers = len(rows), lib.gather_rows, None
        which = hold.pointer, plan.name, rows._handle
    else:
        numbers = row_numbers(rows)
        # A ragged gather takes two calls, to measure and to copy. Both must see the same rows, or
        # a part of the result would stay uninitialised.
        if plan.column.ragged or _overlaps(numbers, out):
            numbers = numbers.copy()
        count, function = len(numbers), lib.gather
        which = hold.pointer, plan.name, _native.address(numbers), count
    try:
        if plan.strings and (strings := _read_unmeasured(plan, function, which, count, out)):
            return strings
        extent = None
        if plan.column.ragged:
            extent = _abi.Extent()
            size = lib.gather_rows_size if numbers is None else lib.gather_size
            size(*which, plan.pointer, ctypes.byref(extent))
        return plan.read(function, which, plan.shape(count, extent), count, out)
    except RangeError:
        if numbers is not None:
            explain_negative(numbers)
        raise


def windows(
    hold: Hold,
    name: str,
    starts: Rows | ArrayLike,
    shape: int | Sequence[int],
    out: Any,
    options: ReadOptions,
) -> Any:
    plan = plan_for(hold, name, options)
    box = extents(shape if isinstance(shape, (Sequence, np.ndarray)) else [shape])
    corners = np.asanyarray(starts)
    corners = row_numbers(corners[:, None] if corners.ndim == 1 else corners, ndim=2)
    count, given = corners.shape
    if given > len(box):
        raise InvalidError(f"starts has {given} indices for each window, but shape only {len(box)}")
    if given < len(box):
        corners = np.pad(corners, [(0, 0), (0, len(box) - given)])
    elif _overlaps(corners, out):
        corners = corners.copy()
    # First, so that a wrong shape is refused before its memory is asked for.
    lib.windows_size(
        hold, plan.name, count, box, len(box), plan.pointer, ctypes.byref(_abi.Extent())
    )
    which = hold.pointer, plan.name, _native.address(corners), count, box, len(box)
    try:
        whole = (count, *box, *plan.column.shape[len(box) - 1 :])
        return plan.read(lib.windows, which, whole, count, out)
    except RangeError:
        explain_negative(corners)
        raise
