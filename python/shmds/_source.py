"""A column that is to be made, and where its values come from."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi
from ._columns import BOOL, INDEX, numpy_type, type_name
from ._errors import InvalidError
from ._library import extents, text, unsigned

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from ._columns import Array

BLOCK_BYTES = 8 << 20  # the most of an input that is in private memory at one time


@dataclass(frozen=True)
class Spec:
    """A column for `build`. Giving `entries`, the sum of its rows' lengths, makes it ragged."""

    dtype: DTypeLike
    shape: tuple[int, ...] = ()
    masked: bool = False
    entries: int | None = None

    def _struct(self, name: str) -> Any:
        """A shmds_column_spec_t, which keeps alive what it points to."""
        shape = extents(self.shape)
        struct = _abi.ColumnSpec(
            name=text(name),
            dtype=text(type_name(self.dtype)),
            ndim=len(shape),
            shape=ctypes.addressof(shape),
            masked=self.masked,
            ragged=self.entries is not None,
            entries=unsigned(self.entries or 0, "entries"),
        )
        struct.keep_alive = [shape]
        return struct


@dataclass(frozen=True)
class Source:
    """`blocks()` gives the rows, or the entries of a ragged column, a few at a time."""

    spec: Spec
    rows: int
    blocks: Callable[[], Iterable[Array]]
    offsets: Array | None = None
    array: Array | None = None  # all the blocks, if they are in memory as one array

    def ragged(self, lengths: ArrayLike) -> Source:
        """A ragged column whose entries are this one's rows, and whose rows have `lengths`."""
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=INDEX)], dtype=INDEX)
        spec = replace(self.spec, entries=self.rows)
        return Source(spec, len(offsets) - 1, self.blocks, offsets, self.array)

    def copy_to(self, values: Array, mask: Array | None) -> Iterator[int]:
        """Yields the number of bytes after each block. `mask` must start out false."""
        done = 0
        for block in self.blocks():
            here = slice(done, done + len(block))
            if block.shape != values[here].shape or (mask is None and np.ma.is_masked(block)):
                raise InvalidError("an input's slices differ from its shape, or from its first row")
            values[here] = _bfloat16_as_uint16(np.asarray(block))
            if mask is not None and np.ma.getmask(block) is not np.ma.nomask:
                mask[here] = np.ma.getmask(block)
            done = here.stop
            yield values[here].nbytes
        if done != len(values):
            raise InvalidError(f"an input promised {len(values)} rows, but gave {done}")

    def whole(self) -> tuple[Array, Array | None]:
        """The values and the mask as contiguous arrays. It copies only if it must."""
        dtype, masked = numpy_type(type_name(self.spec.dtype)), self.spec.masked
        if self.array is not None:
            values = np.require(_bfloat16_as_uint16(np.asarray(self.array)), dtype, ["C", "A"])
            return values, np.require(np.ma.getmaskarray(self.array), BOOL, "C") if masked else None
        count = self.rows if self.spec.entries is None else self.spec.entries
        values = np.empty((count, *self.spec.shape), dtype)
        mask = np.zeros(values.shape, BOOL) if masked else None
        for _ in self.copy_to(values, mask):
            pass
        return values, mask


def _bfloat16_as_uint16(array: Array) -> Array:
    """ml_dtypes adds bfloat16 to numpy, and a cast to our uint16 would change its values."""
    return array.view(np.uint16) if array.dtype.kind == "V" else array


def by_slices(spec: Spec, rows: int, read: Callable[[slice], Array], unit: int = 1) -> Source:
    """A source that reads slices of BLOCK_BYTES, or of a multiple of `unit` rows near that."""
    row_size = numpy_type(type_name(spec.dtype)).itemsize * math.prod(spec.shape)
    step = max(BLOCK_BYTES // max(row_size, 1), 1)
    if unit <= 8 * step:
        step = max(step - step % unit, unit)
    starts = range(0, rows, step)
    return Source(spec, rows, lambda: (read(slice(at, min(at + step, rows))) for at in starts))
