"""Arrow arrays as columns, with nulls as masks. pyarrow is imported only once one is passed."""

from __future__ import annotations

import dataclasses
import importlib
from typing import TYPE_CHECKING, Any

from ._columns import mask_absent_rows, type_name
from ._errors import InvalidError, warn
from ._source import Source, Spec, by_slices

if TYPE_CHECKING:
    from ._columns import Array


def describe(column: Any) -> Source:
    """Lists of a fixed size give a row shape, and other lists a ragged column."""
    arrow = importlib.import_module("pyarrow")
    compute = importlib.import_module("pyarrow.compute")
    kind, types = column.type, arrow.types
    if isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])

    if types.is_dictionary(kind):
        decoded = [chunk.dictionary_decode() for chunk in column.chunks]
        return describe(arrow.chunked_array(decoded, kind.value_type))
    if getattr(kind, "extension_name", None) == "arrow.fixed_shape_tensor" and not kind.permutation:
        flat = arrow.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return _reshaped(describe(flat), tuple(kind.shape))
    if types.is_list(kind) or types.is_large_list(kind):
        if column.null_count:
            warn(f"{column.null_count} null lists are stored as empty rows")
        lengths = compute.list_value_length(column).fill_null(0).to_numpy()
        return _entries(column, compute).ragged(lengths)
    if types.is_fixed_size_list(kind):
        entries = _entries(column, compute)
        masked = entries.spec.masked or column.null_count > 0
        spec = Spec(entries.spec.dtype, (kind.list_size, *entries.spec.shape), masked)
    else:
        spec = Spec(_element_type(column, types, compute), (), column.null_count > 0)
    return by_slices(spec, len(column), lambda rows: _dense(column[rows], spec, compute))


def _entries(lists: Any, compute: Any) -> Source:
    entries = describe(compute.list_flatten(lists))
    if entries.offsets is not None:
        raise InvalidError("it is a list of lists; only a row's first dimension may vary")
    return entries


def _element_type(column: Any, types: Any, compute: Any) -> str:
    kind = column.type
    if types.is_string(kind) or types.is_large_string(kind):
        return f"U{compute.max(compute.utf8_length(column)).as_py() or 1}"
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        if compute.any(compute.ends_with(column.cast("large_binary"), "\0")).as_py():
            raise InvalidError("a value would lose the NUL at its end; cast it to a list of uint8")
        return f"S{compute.max(compute.binary_length(column)).as_py() or 1}"
    if types.is_null(kind):
        return "float64"
    dtype = column[:0].to_numpy().dtype
    if dtype.kind == "O":
        raise InvalidError(f"Arrow's {kind} has no counterpart; cast it to a number or a string")
    return type_name(dtype)


def _dense(column: Any, spec: Spec, compute: Any) -> Array:
    """Converts only the values that are present: with nulls Arrow would make floats of integers."""
    present = column.drop_null() if column.null_count else column
    if spec.shape:
        entries = _dense(
            compute.list_flatten(present), dataclasses.replace(spec, shape=spec.shape[1:]), compute
        )
        values = entries.reshape(len(present), *spec.shape)
    else:
        values = present.to_numpy().astype(spec.dtype, copy=False)
    return mask_absent_rows(values, column.is_valid().to_numpy()) if column.null_count else values


def _reshaped(source: Source, shape: tuple[int, ...]) -> Source:
    return dataclasses.replace(
        source,
        spec=dataclasses.replace(source.spec, shape=shape),
        blocks=lambda: (block.reshape(len(block), *shape) for block in source.blocks()),
    )
