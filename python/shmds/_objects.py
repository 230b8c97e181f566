"""Columns from Python objects. The type is chosen after all of them have been seen."""

from __future__ import annotations

import bisect
import datetime as dt
import decimal
import itertools
import math
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._arrays import as_numpy, is_bfloat16
from ._columns import BOOL, INDEX, STRING_TYPES, mask_absent_rows, numpy_type, type_name, with_mask
from ._errors import InvalidError, warn
from ._exact import always_fits, common_type, exactly
from ._source import BLOCK_BYTES, Source, Spec, by_slices, from_array, with_gaps

if TYPE_CHECKING:
    from ._columns import Array
    from ._source import Block

_MISSING = {"NoneType", "NAType", "NaTType", "MaskedConstant"}  # None, and pandas' and numpy's
_FLOATS = (float, np.floating)
_NUMBERS = (int, float, complex, np.number, np.bool_)
_MICROSECOND = dt.timedelta(microseconds=1)


class Survey(NamedTuple):
    """Items with None for each missing value, and the types of the rest."""

    items: Sequence[Any]
    kinds: set[type]
    has_missing: bool


def survey(items: Sequence[Any]) -> Survey:
    """NaN is missing among values that are not numbers."""
    kinds = set(map(type, items))
    marks = {kind for kind in kinds if kind.__name__ in _MISSING}
    kinds -= marks
    if marks - {type(None)}:
        items = [None if type(item) in marks else item for item in items]
    floats = {kind for kind in kinds if issubclass(kind, _FLOATS)}
    if floats and not _all(kinds, _NUMBERS):
        items = [None if type(item) in floats and item != item else item for item in items]
        kinds = set(map(type, items))
        marks = kinds & {type(None)}
    return Survey(items, kinds - marks, bool(marks))


def describe(what: str, items: Sequence[Any], compact: bool, nested: bool = False) -> Source:
    """Strings, single values, or rows. `nested` items are the elements of rows."""
    return from_survey(what, survey(items), compact, nested)


def from_survey(what: str, found: Survey, compact: bool, nested: bool = False) -> Source:
    items, kinds, has_missing = found
    for base in str, bytes:
        if kinds and all(issubclass(kind, base) for kind in kinds):
            if compact and not nested:
                return text_column(items, "utf8" if base is str else "binary")
            return _fixed_width(found, base)
    if any(issubclass(kind, (str, bytes)) for kind in kinds):
        raise InvalidError("it mixes strings with other values; convert them to one type")
    present = [item for item in items if item is not None] if has_missing else items
    others = {kind for kind in kinds if not issubclass(kind, np.generic)}
    if any(hasattr(kind, "__len__") for kind in others):
        if nested and any(hasattr(kind, "ndim") for kind in others) and any(map(_is_0d, present)):
            return describe(
                what, [as_numpy(it)[()] if _is_0d(it) else it for it in items], compact, True
            )
        return _from_rows(what, found, present, compact, nested)
    missing = np.zeros(len(items), BOOL)
    if has_missing:
        missing = np.fromiter(map(operator.is_, items, itertools.repeat(None)), BOOL, len(items))
    if any(map(is_array_type, others)):  # such as images, which have no length and are stacked
        values = describe(what, [as_numpy(item) for item in present], False, True).as_array()
        return from_array(mask_absent_rows(values, ~missing) if has_missing else values)
    values = _single_values(what, present, kinds)
    if has_missing:
        values = np.asarray(mask_absent_rows(values, ~missing))
    if compact or has_missing:
        missing |= values != values
    return replace(with_gaps(values, missing), untyped=not kinds)


def is_array_type(kind: type) -> bool:
    return hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")


def _is_0d(item: Any) -> bool:
    return getattr(item, "ndim", None) == 0 and not isinstance(item, np.generic)


def _all(kinds: Collection[type], bases: Any) -> bool:
    return all(issubclass(kind, bases) for kind in kinds)


def _fixed_width(found: Survey, base: Any) -> Source:
    items, kinds, masked = found
    letter, nul = ("U", "\0") if base is str else ("S", b"\0")
    if any(item and item.endswith(nul) for item in items):
        raise InvalidError(
            "a string would lose the NUL at its end; give one string in each row, and compact=True"
        )
    if base is str and kinds - {str, np.str_}:  # numpy would store the name of an enum's member
        items = [None if item is None else str.__str__(item) for item in items]
    dtype = f"{letter}{max(len(item) if item else 1 for item in items)}"

    def read(rows: slice) -> Array:
        block = items[rows]
        if not masked:
            return np.array(block, dtype)
        values = np.array([item or base() for item in block], dtype)
        return with_mask(values, np.array([item is None for item in block], BOOL))

    return by_slices(Spec(dtype, masked=masked), len(items), read)


def text_column(items: Iterable[str | bytes | None], dtype: str) -> Source:
    """A utf8 or binary column."""
    data, ends, missing = bytearray(), [0], []
    for item in items:
        if item is None:
            missing.append(len(ends) - 1)
        else:
            data += item.encode() if isinstance(item, str) else bytes(item)
        ends.append(len(data))
    mask = np.zeros(len(ends) - 1, BOOL)
    mask[missing] = True
    source = from_array(np.frombuffer(data, np.uint8), dtype).ragged(np.diff(ends))
    return replace(source.with_spec(masked=bool(missing)), missing_rows=mask)


def typed_as(source: Source, dtype: str) -> Source:
    """An untyped source in the type of the column's other parts."""
    if dtype in STRING_TYPES:
        return text_column([None] * source.rows, dtype)
    values = np.zeros(source.rows, numpy_type(dtype))
    return with_gaps(values, np.ones(source.rows, BOOL)).with_spec(dtype=dtype)


def _single_values(what: str, items: Sequence[Any], kinds: set[type]) -> Array:
    if not kinds:
        return np.zeros(0)
    if kinds == {float}:
        return np.fromiter(items, np.float64, len(items))
    if _all(kinds, (dt.date, np.datetime64)) or _all(kinds, (dt.timedelta, np.timedelta64)):
        return _joined([_numpy_time(item) for item in items])
    if _all(kinds, dt.time):
        return _joined([_since_midnight(item) for item in items])
    if decimal.Decimal in kinds and _all(kinds, (decimal.Decimal, int, float)):
        values = _numbers([float(it) if isinstance(it, decimal.Decimal) else it for it in items])
        warn(f"{what} has decimals, which are stored as float64 and may be rounded")
        return values
    if _all(kinds, _NUMBERS) and np.timedelta64 not in kinds:
        return np.asarray(items) if _all(kinds, _FLOATS) else _numbers(items)
    if len(kinds) == 1 and _all(kinds, np.generic):
        return np.asarray(items)
    names = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise InvalidError(f"it holds Python objects ({names}); convert them to one of numpy's types")


def _numbers(items: Sequence[Any]) -> Array:
    values = np.asarray(items)
    if values.dtype.kind in "biu":
        return values
    if values.dtype == np.float64 and not (np.abs(values) >= 2**53).any():
        return values  # every integer of this size is a float64
    integers = [int(item) for item in items if isinstance(item, (int, np.integer, np.bool_))]
    if len(integers) == len(items):
        lowest, highest = min(integers), max(integers)
        for dtype in np.int64, np.uint64:
            if np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max:
                return np.array(integers, dtype)
        raise InvalidError(
            f"no integer type holds both {lowest} and {highest}; convert them to floats or strings"
        )
    for integer in integers:
        if float(integer) != integer:
            raise InvalidError(f"{integer} would be rounded among floats; convert it with float()")
    return values if values.dtype.kind != "O" else np.asarray([item * 1.0 for item in items])


def _numpy_time(item: Any) -> Any:
    """A time with a zone is stored in UTC."""
    if hasattr(item, "to_numpy"):  # pandas' own have nanoseconds
        return item.to_numpy()
    if isinstance(item, dt.timedelta):
        return np.timedelta64(item // _MICROSECOND, "us")
    if isinstance(item, dt.datetime):
        offset = item.utcoffset() or dt.timedelta()
        return np.datetime64(item.replace(tzinfo=None), "us") - _numpy_time(offset)
    return np.datetime64(item, "D") if isinstance(item, dt.date) else item


def _since_midnight(item: dt.time) -> Any:
    if item.tzinfo is not None:
        raise InvalidError("a time of day has a time zone; remove the zone, or add the date")
    return _numpy_time(dt.datetime.combine(dt.date.min, item) - dt.datetime.min)


def _joined(times: list[Any]) -> Array:
    """The finest unit has the shortest range, so a time in another unit may not fit."""
    dtypes = {time.dtype for time in times}
    dtype = common_type(dtypes)
    for each in dtypes - {dtype}:
        exactly(np.array([time for time in times if time.dtype == each], each), dtype)
    return np.array(times, dtype)


def _from_rows(
    what: str, found: Survey, present: Sequence[Any], compact: bool, nested: bool
) -> Source:
    """Lists of one length give a row shape. Other lists, and arrays, give a ragged column."""
    rows, kinds, _ = found
    if any(
        (hasattr(kind, "keys") and not is_array_type(kind)) or issubclass(kind, (set, frozenset))
        for kind in kinds
    ):
        raise InvalidError("it has dictionaries or sets among its lists; give arrays or lists")
    if lists := kinds <= {list, tuple}:
        # The caller may change a list meanwhile, so its length is taken from what was copied.
        flat: list[Any] = []
        ends = np.fromiter(map(len, map(flat.__iadd__, present)), INDEX, len(present))
        entries, lengths = describe(what, flat, compact, True), np.diff(ends, prepend=0)
    else:
        if not all(hasattr(kind, "__len__") for kind in kinds) or not all(
            getattr(row, "ndim", 1) for row in present
        ):
            raise InvalidError("its rows must all be arrays or lists, or all be single values")
        if not _all(kinds, np.ndarray):
            present = [_as_row(what, row) for row in present]
        lengths = np.fromiter(map(len, present), INDEX, len(present))
        entries = _from_arrays(what, present, lengths, compact)
        # The gaps of a masked array are zeroed; those that came as None or NA are NaN.
        if entries.dtype.kind == "f" and not any(issubclass(it, np.ma.MaskedArray) for it in kinds):
            entries = replace(entries, missing_as_nan=True)
    nulls = len(rows) - len(present)
    if (lists or nested) and not nulls and lengths.min() == lengths.max():
        shape = (len(rows), int(lengths[0]), *entries.spec.shape)
        dense = from_array(entries.as_array().reshape(shape), entries.spec.dtype)
        return replace(dense, missing_as_nan=entries.missing_as_nan)
    if nested:
        raise InvalidError("it is a list of lists; only a row's first dimension may vary")
    if nulls:
        warn(f"{what} has {nulls} null lists, which are stored as empty rows")
        lengths = np.asarray(mask_absent_rows(lengths, [row is not None for row in rows]))
    return entries.ragged(lengths)


def _as_row(what: str, row: Any) -> Any:
    if isinstance(row, np.ndarray):
        return row
    if isinstance(row, (list, tuple)):
        return describe(what, tuple(row), False, True).as_array()
    # numpy would make floats of the integers of a series or an Arrow array that has nulls.
    if hasattr(row, "to_pylist") and row.null_count:
        return _as_row(what, row.to_pylist())
    if hasattr(row, "has_nulls") and row.has_nulls():
        return _as_row(what, row.to_list())
    if (
        hasattr(row, "isna")
        and not isinstance(getattr(row, "dtype", None), np.dtype)
        and row.ndim == 1
        and (missing := np.asarray(row.isna())).any()
    ):
        plain = getattr(row.dtype, "numpy_dtype", None)
        if plain is None or plain.kind not in "biuf":
            return _as_row(what, row.tolist())
        return mask_absent_rows(row[~missing].to_numpy(plain), ~missing)
    return row if is_bfloat16(row) else as_numpy(row)


def _from_arrays(what: str, rows: Sequence[Any], lengths: Array, compact: bool) -> Source:
    """The entries of all rows. There may be millions of rows, so no call is made for each."""
    # numpy makes float64 of an empty list, so an empty row has no say in the type.
    filled = list(itertools.compress(rows, lengths.tolist())) or rows[:1]
    shapes = {tuple(shape[1:]) for shape in {row.shape for row in filled}}
    if len(shapes) > 1:
        two = " and ".join(map(str, itertools.islice(shapes, 2)))
        raise InvalidError(f"rows may differ only in their first dimension, but the rest is {two}")
    by_type = {row.dtype: row for row in filled}
    if len(bfloat16 := set(map(is_bfloat16, by_type.values()))) > 1:
        raise InvalidError("it mixes bfloat16 with other types; convert them to one type")
    kinds = set(map(type, rows))
    if not _all(kinds, np.ndarray):
        filled = [as_numpy(row) for row in filled]
        by_type = {row.dtype: row for row in filled}
    if any(dtype.kind in "OT" for dtype in by_type):
        return describe(what, [item for row in filled for item in row.tolist()], compact, True)
    common, shape = common_type(by_type), shapes.pop()
    masked = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
    starts = [0, *np.cumsum(lengths[lengths > 0]).tolist()]
    # Short rows are joined into one block, unless the cast must be checked for each.
    joins = all(always_fits(dtype, common) for dtype in by_type)
    step = BLOCK_BYTES // 8 // max(common.itemsize * math.prod(shape), 1) if joins else 0

    def join(some: Sequence[Any]) -> Array:
        values = np.concatenate(list(map(np.asarray, some)), dtype=common)
        masks = map(np.ma.getmaskarray, some)
        return with_mask(values, np.concatenate(list(masks)) if masked else None)

    def blocks() -> Iterator[Block]:
        first = 0
        while first < len(starts) - 1:
            end = max(bisect.bisect(starts, starts[first] + step, first) - 1, first + 1)
            block = filled[first] if end == first + 1 else join(filled[first:end])
            if len(block) != starts[end] - starts[first]:
                raise InvalidError("a row changed its length while it was stored; try again")
            yield (starts[first],), block
            first = end

    dtype = "bfloat16" if True in bfloat16 else type_name(common)
    return Source(Spec(dtype, shape, masked), starts[-1], blocks)
