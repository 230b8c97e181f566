"""What users pass as columns: arrays, array-likes, lists, pandas and Arrow."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrow
from ._columns import INDEX, Ragged, mask_absent_rows, type_name
from ._errors import Error, InvalidError
from ._source import Source, Spec, by_slices
from ._views import RaggedView

if TYPE_CHECKING:
    from ._columns import Array


def describe_table(table: Any) -> tuple[int, dict[str, Source]]:
    """The number of rows, and the source of each column."""
    sources: dict[str, Source] = {}
    for name, column in _named_columns(table):
        if name in sources:
            raise InvalidError(f"two columns are named {name!r}; rename one")
        if not isinstance(name, str):
            raise InvalidError(f"a column's name must be a string, not {name!r}")
        sources[name] = describe(f"column {name!r}", column)
    counts = {source.rows: name for name, source in sources.items()}
    if len(counts) > 1:
        found = ", ".join(f"{name!r} has {rows}" for rows, name in counts.items())
        raise InvalidError(f"the columns must have equal numbers of rows, but {found}")
    return next(iter(counts), 0), sources


def _is_instance(value: object, module: str, *classes: str) -> bool:
    """Imports nothing: if the library has not been imported, the value is not from it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def _named_columns(table: Any) -> Iterable[tuple[Any, Any]]:
    if _is_instance(table, "pyarrow", "Table", "RecordBatch"):
        return zip(table.schema.names, table.columns)
    if _is_instance(table, "pandas", "DataFrame"):
        return ((str(name), column) for name, column in table.items())
    if isinstance(table, Mapping):
        return table.items()
    if isinstance(table, np.ndarray) and table.dtype.names:
        return ((name, table[name]) for name in table.dtype.names)
    raise InvalidError(
        f"cannot take columns from a {type(table).__name__}; give a dictionary such as "
        '{"X": array}, a structured array, a pandas frame or an Arrow table'
    )


def describe(what: str, column: Any) -> Source:
    """The source of one column; `what` names it in errors."""
    try:
        return _describe(column)
    except (TypeError, ValueError) as error:
        cause = None if isinstance(error, Error) else error
        raise InvalidError(f"cannot store {what}: {error}") from cause


def _describe(column: Any) -> Source:
    """Offsets and lists are read several times, so this copies them: the caller may change them."""
    if isinstance(column, (Ragged, RaggedView)):
        return _from_offsets(column.values, np.array(column.offsets))
    if _is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return _arrow.describe(column)
    if _is_instance(column, "pandas", "Series", "Index"):
        return _from_pandas(column)
    if _is_instance(column, "pandas", "DataFrame"):
        return _from_array(column.to_numpy())
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(column):
        raise InvalidError("it is sparse; use toarray(), or store its parts as ragged columns")
    if isinstance(column, (list, tuple)):
        return _from_objects(tuple(column))
    if isinstance(column, np.ndarray) or not getattr(column, "shape", None):
        return _from_array(np.atleast_1d(np.asanyarray(column)))
    return _from_array_like(column)


def _from_array(array: Array) -> Source:
    if array.dtype.kind in "OT":  # objects, or numpy 2's strings of any length
        if array.ndim > 1:
            raise InvalidError("it holds Python objects; convert it with astype()")
        return _from_objects(array.tolist())
    spec = Spec(type_name(array.dtype), array.shape[1:], isinstance(array, np.ma.MaskedArray))
    return dataclasses.replace(by_slices(spec, len(array), array.__getitem__), array=array)


def _from_array_like(column: Any) -> Source:
    """Anything with a shape and slices, such as an h5py or zarr array. It is read in blocks."""
    first = np.asanyarray(column[:1])
    if first.dtype.kind in "OT":
        return _from_array(np.asanyarray(column[:]))
    spec = Spec(type_name(first.dtype), first.shape[1:], isinstance(first, np.ma.MaskedArray))
    chunks = getattr(column, "chunks", None)  # a chunk that is cut in two is decompressed twice
    unit = chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1
    return by_slices(spec, column.shape[0], lambda rows: np.asanyarray(column[rows]), unit)


def _from_offsets(values: Any, offsets: Array) -> Source:
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or not len(offsets):
        raise InvalidError("its offsets must be integers, one more than there are rows")
    lengths = np.diff(offsets.astype(INDEX))
    if offsets[0] < 0 or offsets[-1] > len(values) or (lengths < 0).any():
        raise InvalidError(f"its offsets must never fall, and must lie from 0 to {len(values)}")
    return _describe(values[offsets[0] : offsets[-1]]).ragged(lengths)


def _from_pandas(series: Any) -> Source:
    if hasattr(series.array, "_pa_array") or hasattr(series.dtype, "pyarrow_dtype"):
        return _arrow.describe(series.array.__arrow_array__())
    missing = np.asarray(series.isna())
    present = series.array[~missing] if missing.any() else series.array
    # A time zone's times are stored in UTC.
    dtype = series.dtype.base if getattr(series.dtype, "tz", None) else None
    values = present.to_numpy(dtype or getattr(series.dtype, "numpy_dtype", None))
    if values.dtype.kind == "O" and missing.any():
        return _from_objects([None if gap else item for item, gap in zip(series, missing)])
    return _from_array(mask_absent_rows(values, ~missing) if missing.any() else values)


def _from_objects(items: Sequence[Any]) -> Source:
    """A list of strings, of numbers, or of arrays for a ragged column. None is a missing value."""
    kinds = set(map(type, items))
    masked = type(None) in kinds
    kinds.discard(type(None))
    for base, letter in (str, "U"), (bytes, "S"):
        if kinds and all(issubclass(kind, base) for kind in kinds):
            return _from_strings(items, base(), letter, masked)
    if any(issubclass(kind, (str, bytes)) for kind in kinds):
        raise InvalidError("it mixes strings with other values; convert them to one type")
    if any(hasattr(kind, "__len__") and not issubclass(kind, np.generic) for kind in kinds):
        if masked:
            raise InvalidError("a row is None; give an empty or a masked array for it")
        if kinds <= {list, tuple} and len(set(map(len, items))) == 1:
            return _from_array(np.asarray(items))
        return _from_rows([np.asanyarray(item) for item in items])
    present = np.asarray([item for item in items if item is not None] if masked else items)
    if present.dtype.kind == "O":
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise InvalidError(f"it holds Python objects ({names}); convert them to numpy's types")
    return _from_array(
        mask_absent_rows(present, [item is not None for item in items]) if masked else present
    )


def _from_strings(items: Sequence[Any], empty: Any, letter: str, masked: bool) -> Source:
    nul = "\0" if letter == "U" else b"\0"
    if any(item and item.endswith(nul) for item in items):
        raise InvalidError("a string would lose the NUL at its end; give arrays of uint8 instead")
    dtype = f"{letter}{max(len(item) if item else 1 for item in items)}"

    def read(rows: slice) -> Array:
        block = items[rows]
        if not masked:
            return np.array(block, dtype)
        values = np.array([item or empty for item in block], dtype)
        return np.ma.MaskedArray(values, [item is None for item in block])

    return by_slices(Spec(dtype, masked=masked), len(items), read)


def _from_rows(rows: list[Array]) -> Source:
    if any(row.ndim == 0 for row in rows):
        raise InvalidError("its rows must all be arrays or lists, or all be single values")
    filled = [row for row in rows if len(row)]  # numpy makes float64 of an empty list
    shapes = {row.shape[1:] for row in filled or rows[:1]}
    if len(shapes) > 1:
        two = " and ".join(map(str, itertools.islice(shapes, 2)))
        raise InvalidError(f"rows may differ only in their first dimension, but the rest is {two}")
    dtype = np.result_type(*{row.dtype for row in filled or rows[:1]})
    masked = any(isinstance(row, np.ma.MaskedArray) for row in rows)
    lengths = np.fromiter(map(len, rows), INDEX, len(rows))
    entries = Source(
        Spec(type_name(dtype), shapes.pop(), masked), int(lengths.sum()), lambda: filled
    )
    return entries.ragged(lengths)
