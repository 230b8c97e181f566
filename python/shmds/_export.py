"""Gives rows to any Arrow library, through Arrow's PyCapsule interface.

That interface lets a producer ignore `requested_schema`; the consumer then casts.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _abi, _native
from ._columns import BOOL, INDEX, column_at, numpy_type, result_type
from ._errors import InvalidError
from ._hold import Hold
from ._library import decode, lib, texts, unsigned
from ._rows import Rows
from ._strings import Strings


class ArrowRows:
    """Some rows and columns of a dataset, which it holds. Each consumer gets a new stream."""

    def __init__(
        self,
        hold: Hold,
        rows: Rows | None,
        columns: str | Sequence[str] | None = None,
        batch_size: int | None = None,
    ) -> None:
        given = () if columns is None else [columns] if isinstance(columns, str) else columns
        self._names = list(dict.fromkeys(hold.column(name).name for name in given))
        if columns is not None and not self._names:
            raise InvalidError("columns is empty; name some, or give None for all")
        if batch_size is not None and batch_size < 1:
            raise InvalidError(f"batch_size is {batch_size}; give 1 or more")
        self._hold, self._rows = hold, rows
        self._batch_size = unsigned(batch_size or 0, "batch_size")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        names = texts(self._names)
        # No progress callback: the consumer calls it, and could not pass on a KeyboardInterrupt.
        options = _abi.ExportOptions(
            columns=ctypes.addressof(names), column_count=len(names), batch_size=self._batch_size
        )
        capsule, address = _native.stream_capsule()
        rows = None if self._rows is None else self._rows._handle
        lib.export_arrow(self._hold, rows, ctypes.byref(options), address)
        return capsule

    def __arrow_c_schema__(self) -> object:
        capsule, _ = _native.schema_capsule()
        _native.read_schema(self.__arrow_c_stream__(), capsule)
        return capsule


class ArrowBatch:
    """One batch, which it holds."""

    def __init__(self, batch: Mapping[str, Any]) -> None:
        owner = _parts(next(iter(batch.values()), None))[0]
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if not _native.is_batch(owner) or not _is_as_read(batch, owner):
            raise InvalidError(
                "this batch is a copy, or has had a column added, removed or replaced; export it "
                "as batches() gave it, or build a table from its arrays"
            )
        self._handle = owner

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        schema, schema_address = _native.schema_capsule()
        array, array_address = _native.array_capsule()
        lib.export_arrow_batch(self._handle, schema_address, array_address)
        return schema, array

    def __arrow_c_schema__(self) -> object:
        schema, address = _native.schema_capsule()
        lib.export_arrow_batch(self._handle, address, None)
        return schema


def _parts(column: Any) -> tuple[Any, Any, Any]:
    """The values, mask and offsets of what a batch has for a column."""
    if isinstance(column, Strings):
        return column.values, column.mask, column.offsets
    values, bounds = column if isinstance(column, tuple) and len(column) == 2 else (column, None)
    mask = np.ma.getmask(values)
    return values, None if mask is np.ma.nomask else mask, bounds


def _is_buffer(array: object, address: int | None, size: int, dtype: np.dtype[Any]) -> bool:
    if array is None or address is None:
        return array is None and address is None
    return (
        isinstance(array, np.ndarray)
        and array.flags.c_contiguous
        and (_native.address(array), array.nbytes, array.dtype) == (address, size, dtype)
    )


def _is_as_read(batch: Mapping[str, Any], handle: _native.Handle) -> bool:
    """The library exports its own buffers, so the dictionary must still show just those."""
    info = _abi.Batch.from_address(handle.pointer)
    if len(batch) != info.column_count:
        return False
    for address in (ctypes.c_size_t * info.column_count).from_address(info.columns):
        data = _abi.BatchData.from_address(address)
        values, mask, bounds = _parts(batch.get(decode(data.name)))
        dtype = numpy_type(result_type(data.extent, column_at(data.column)))
        bounds_size = 8 * (info.count + (data.lengths is None))
        if not (
            _is_buffer(values, data.data, data.extent.size, dtype)
            and _is_buffer(mask, data.mask, data.extent.elements, BOOL)
            and _is_buffer(bounds, data.offsets or data.lengths, bounds_size, INDEX)
        ):
            return False
    return True
