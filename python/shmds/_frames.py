"""pandas' columns, which need no pyarrow, and a frame of any library as one matrix."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _objects
from ._arrays import is_instance
from ._columns import BOOL, mask_absent_rows, name_list, type_name, with_mask
from ._errors import InvalidError, warn
from ._exact import changed, exactly, family
from ._source import Categories, Source, Spec, by_slices, from_array, with_gaps

if TYPE_CHECKING:
    from ._columns import Array


def is_pandas(value: Any) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    )


def unwrapped(column: Any, compact: bool) -> Any:
    """What holds a pandas column's values: an Arrow array, a list of objects, or else a series."""
    pandas = sys.modules["pandas"]
    if isinstance(column, pandas.MultiIndex):
        return column.tolist()
    series = column if isinstance(column, pandas.Series) else pandas.Series(column, copy=False)
    # Older pandas gives numpy the `values` of a nullable type as Python's numbers, of 64 bits.
    is_bare = not compact and isinstance(column, pandas.api.extensions.ExtensionArray)
    if is_bare and series.dtype.kind in "iuf" and np.asarray(column[:0]).dtype == object:
        return np.where(column.isna(), np.array(None), np.asarray(column)).tolist()
    if hasattr(series.array, "_pa_array") or hasattr(series.dtype, "pyarrow_dtype"):
        return series.array.__arrow_array__()
    if series.dtype == object:
        return _items(series)
    return series


def _items(series: Any) -> list[Any]:
    return [None if gap else item for item, gap in zip(series.tolist(), series.isna().tolist())]


def describe(what: str, series: Any, compact: bool) -> Source:
    if series.dtype.name == "category" and (compact or _has_ranges(series.array.categories)):
        return _from_categories(what, series.array, compact)
    if compact and isinstance(series.dtype, sys.modules["pandas"].StringDtype):
        return _objects.text_column(_items(series), "utf8")
    missing = np.asarray(series.isna())
    if isinstance(series.dtype, np.dtype):
        return with_gaps(series.to_numpy(), missing)
    present = series.array[~missing] if missing.any() else series.array
    # A time zone's times are stored in UTC.
    dtype = series.dtype.base if getattr(series.dtype, "tz", None) else None
    values = present.to_numpy(dtype or getattr(series.dtype, "numpy_dtype", None))
    if values.dtype.kind == "O":
        items = np.full(len(series), None)
        items[~missing] = values
        return _objects.describe(what, items.tolist(), compact)
    if missing.any():
        values = np.asarray(mask_absent_rows(values, ~missing))
    return with_gaps(values, missing)


def _has_ranges(index: Any) -> bool:
    return bool(index.dtype.name.startswith(("interval", "period")))


def _from_categories(what: str, categorical: Any, compact: bool) -> Source:
    index, codes = categorical.categories, np.array(categorical.codes)
    if _has_ranges(index):
        names = [str(label) for label in index]
        if not compact:
            items = [None if code < 0 else names[code] for code in codes.tolist()]
            return _objects.describe(what, items, False)
        labels = _objects.describe(what, names, True)
    elif isinstance(index.dtype, np.dtype) and index.dtype != object:
        labels = from_array(index.to_numpy())
    else:
        labels = _objects.describe(what, index.tolist(), True)
    if labels.spec.shape or (labels.offsets is not None and not labels.is_text):
        raise InvalidError("its categories are not single values; rename them to strings")
    source = with_gaps(np.maximum(codes, 0), codes < 0)
    return replace(source, categories=Categories(labels, bool(categorical.ordered)))


def matrix(what: str, rows: int, columns: list[tuple[str, Source]], mask_nan: bool) -> Source:
    """The columns side by side, in the type that numpy would give them together."""
    for name, source in columns:
        if source.spec.shape or source.offsets is not None:
            raise InvalidError(f"{name!r} has several values in a row; give it as its own column")
        if family(source.dtype) != family(columns[0][1].dtype):
            raise InvalidError(
                f"{columns[0][0]!r} is {columns[0][1].type} and {name!r} is {source.type}, but a "
                "matrix has one type; encode one of them, or give it as its own column"
            )
    dtype = np.result_type(*{source.dtype for _, source in columns} or [float])
    arrays = [source.as_array() for _, source in columns]
    floats = dtype.kind in "fc"
    rounded = [
        name
        for (name, _), array in zip(columns, arrays)
        if floats and array.dtype.kind in "iu" and changed(np.ma.compressed(array), dtype).any()
    ]
    if rounded:
        warn(
            f"{what} is a matrix of {dtype}, which rounds large integers of {name_list(rounded)}; "
            "give them as their own columns to keep them exact"
        )
    gaps = [array for array in arrays if np.ma.is_masked(array)]
    masked = bool(gaps) or (mask_nan and any((array != array).any() for array in arrays))

    def read(part: slice) -> Array:
        values = np.empty((len(arrays), part.stop - part.start), dtype)
        mask = np.zeros(values.shape, BOOL)
        for number, array in enumerate(arrays):
            values[number] = np.asarray(array[part]) if floats else exactly(array[part], dtype)
            if masked:
                mask[number] = np.ma.getmaskarray(array[part]) | (values[number] != values[number])
        return with_mask(values.T, mask.T if masked else None)

    source = by_slices(Spec(type_name(dtype), (len(arrays),), masked), rows, read)
    return replace(source, missing_as_nan=dtype.kind == "f")
