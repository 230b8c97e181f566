"""The rows of a utf8 or binary column, as a sequence."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._columns import position
from ._errors import FormatError, InvalidError
from ._transit import is_sending

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from ._columns import Array

_BLOCK_ROWS = 1024  # that an iterator decodes at a time
_ROWS_SHOWN = 5


class Strings(Sequence[Any]):
    """A sequence of str, or of bytes if `type` is "binary", with None for a missing row.

    Row `i` is the bytes `values[offsets[i]:offsets[i + 1]]`, and is missing if `mask[i]`; `mask` is
    None for a column without one. A row becomes a Python object only when it is asked for. An array
    as the index gives an array of objects, and `==` with one string gives an array of booleans.
    """

    def __init__(self, values: Array, offsets: Array, mask: Array | None, type: str) -> None:
        self.values, self.offsets, self.mask, self.type = values, offsets, mask, type

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            rows = range(len(self))[index]
            return self._run(rows.start, len(rows)) if rows.step == 1 else [self[i] for i in rows]
        if isinstance(index, list) or getattr(index, "ndim", 0) > 0:
            return self._objects_at(index)
        if index is np.ma.masked:  # the label of a missing code
            return None
        row = position(operator.index(index), len(self))
        if self.mask is not None and self.mask[row]:
            return None
        data = self.values[self.offsets[row] : self.offsets[row + 1]].tobytes()
        return data.decode() if self.type == "utf8" else data

    def _run(self, first: int, count: int) -> Strings:
        mask = None if self.mask is None else self.mask[first : first + count]
        return Strings(self.values, self.offsets[first : first + count + 1], mask, self.type)

    def _objects_at(self, index: Any) -> Array:
        """A masked position gives None, so that `categories[codes]` invents no label."""
        given = np.asanyarray(index)
        positions, present = np.asarray(given), ~np.ma.getmaskarray(given)
        if given.dtype == bool:
            if given.shape != (len(self),):
                raise InvalidError(
                    f"give a boolean for each of {len(self)} rows, not {given.shape}"
                )
            return self._objects_at(np.flatnonzero(positions & present))
        if given.size and given.dtype.kind not in "iu":
            raise InvalidError(f"positions are integers, not {given.dtype}")
        distinct, inverse = np.unique(positions[present], return_inverse=True)
        result = np.full(given.shape, None, object)
        result[present] = np.array([self[row] for row in distinct.tolist()], object)[inverse]
        return result

    def tolist(self) -> list[Any]:
        """Every row as a str, bytes or None."""
        bounds = (self.offsets - self.offsets[0]).tolist()
        data = self.values[self.offsets[0] : self.offsets[-1]].tobytes()
        if len(data) != bounds[-1] or bounds != sorted(bounds):
            raise FormatError("the offsets of these strings are damaged")
        spans = zip(bounds, bounds[1:])
        rows: list[Any]
        if self.type == "utf8":
            rows = [data[start:stop].decode() for start, stop in spans]
        else:
            rows = [data[start:stop] for start, stop in spans]
        for row in () if self.mask is None else np.flatnonzero(self.mask).tolist():
            rows[row] = None
        return rows

    def __iter__(self) -> Iterator[Any]:
        return _native.BlockIterator(
            lambda block: self[block * _BLOCK_ROWS : (block + 1) * _BLOCK_ROWS].tolist(),
            -(-len(self) // _BLOCK_ROWS),
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidError("strings of any length are no numpy array without a copy")
        objects = np.array(self.tolist(), object)
        if dtype is None or np.dtype(dtype) == object:
            return objects
        if self.mask is not None and self.mask.any():
            raise InvalidError(f"some strings are missing, which {np.dtype(dtype)} cannot show")
        return objects.astype(dtype)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, (str, bytes)):
            return np.fromiter((row == other for row in self), bool, len(self))
        if not isinstance(other, (Strings, list, tuple)):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else equal ^ True

    def _shared_values(self) -> Array:
        return self.values

    def __reduce__(self) -> Any:
        """A slice takes only its own bytes along. Shared arrays go to workers by reference."""
        first, end = int(self.offsets[0]), int(self.offsets[-1])
        if first and (self.values.flags.writeable or not is_sending()):
            return Strings, (self.values[first:end], self.offsets - first, self.mask, self.type)
        return Strings, (self.values[:end], self.offsets, self.mask, self.type)

    def __repr__(self) -> str:
        shown = [reprlib.repr(row) for row in self[:_ROWS_SHOWN]]
        rows = ", ".join(shown + ["..."] * (len(self) > _ROWS_SHOWN))
        return f"<shmds.Strings of {len(self):,} rows: [{rows}]>"


def as_objects(given: Any) -> Any:
    """Strings as an array of objects, masked if they have a mask; anything else as it is."""
    if not isinstance(given, Strings):
        return given
    objects = np.asarray(given)
    return objects if given.mask is None else np.ma.MaskedArray(objects, np.array(given.mask))
