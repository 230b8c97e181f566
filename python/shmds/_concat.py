"""Parts of one column, joined as they are copied."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrays, _meaning, _xarray
from ._arrow import is_arrow
from ._errors import InvalidError
from ._frames import is_pandas
from ._source import Source, Spec, stored_type

if TYPE_CHECKING:
    from ._source import Block


class Concat:
    """What `concat` gives. It is a column for `create`, or a part for another `concat`."""

    def __init__(
        self,
        source: Source,
        dims: tuple[Any, ...] | None,
        indexes: dict[Any, Any],
        meaning: _meaning.Meaning,
    ) -> None:
        self._source, self._dims, self._indexes = source, dims, indexes
        self._meaning = meaning
        self.shape, self.dtype = source.shape, source.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<shmds.concat: {self._source.type} {self.shape}>"


def concat(parts: Iterable[Any], axis: int | str = 0) -> Concat:
    """Joins arrays along an axis, as a column for `create`. Nothing is copied until then.

    A part is an array, or something with a shape and slices, such as an h5py, zarr or xarray
    array. Parts must agree in their other axes and in their type, but for byte order and the width
    of strings. xarray parts are aligned by the names of their axes, and `axis` may be a name.
    Their coordinates on the other axes must be equal. So must the attributes `units` and
    `calendar`, and `scale_factor` and `add_offset` unless the parts' reader applies them.
    """
    parts = list(parts)
    if not parts:
        raise InvalidError("concat needs at least one part")
    dims = [_dims(part) for part in parts]
    first = next((number for number, each in enumerate(dims) if each is not None), 0)
    names, sources = dims[first], []
    for number, part in enumerate(parts):
        source, own = _describe(number, part), dims[number]
        if names is not None and own is not None:
            if set(own) != set(names):
                raise _misfit(first, number, f"the axes {names}", f"the axes {own}")
            source = _arrays.transposed(source, [own.index(name) for name in names])
        sources.append(source)
    along = _axis_number(axis, names, len(sources[0].shape))
    joined = _joined(sources, along)
    indexes = {} if names is None else _common_indexes(parts, names[along])
    meanings = ((f"part {number}", meaning_of(part)) for number, part in enumerate(parts))
    return Concat(joined, names, indexes, _meaning.common(meanings))


def meaning_of(column: Any) -> _meaning.Meaning:
    return column._meaning if isinstance(column, Concat) else _meaning.of_column(column)


def _common_indexes(parts: list[Any], along: Any) -> dict[Any, Any]:
    """Parts join by position, so one whose latitudes run the other way would be misplaced."""
    found: dict[Any, tuple[int, Any]] = {}
    for number, part in enumerate(parts):
        indexes = part._indexes if isinstance(part, Concat) else getattr(part, "indexes", {})
        for name in _dims(part) or ():
            if name == along or name not in indexes:
                continue
            first, index = found.setdefault(name, (number, indexes[name]))
            if not index.equals(indexes[name]):
                raise InvalidError(
                    f"part {first} and part {number} have different coordinates on the axis "
                    f"{name!r}; align them, or give each part's .variable to join by position"
                )
    return {name: index for name, (_, index) in found.items()}


def _dims(part: Any) -> tuple[Any, ...] | None:
    return part._dims if isinstance(part, Concat) else _xarray.dims(part)


def _describe(number: int, part: Any) -> Source:
    if isinstance(part, Concat):
        return part._source
    if is_pandas(part) or is_arrow(part) or not getattr(part, "shape", None):
        raise InvalidError(
            f"part {number} is a {type(part).__name__}, but concat joins arrays; for tables, "
            "series or lists, give create an iterator of them"
        )
    return _arrays.describe(part)


def _axis_number(axis: int | str, names: tuple[Any, ...] | None, ndim: int) -> int:
    if isinstance(axis, str):
        if names is None or axis not in names:
            raise InvalidError(
                f"the parts have no axis {axis!r}; give one of {names or range(ndim)}"
            )
        return names.index(axis)
    if not -ndim <= operator.index(axis) < ndim:
        raise InvalidError(f"axis is {axis}, but the parts have {ndim} axes")
    return axis % ndim


def _misfit(first: int, other: int, expected: str, found: str) -> InvalidError:
    return InvalidError(
        f"part {first} has {expected}, but part {other} has {found}; make them agree"
    )


def _joined(sources: list[Source], axis: int) -> Source:
    def other_axes(source: Source) -> tuple[Any, ...]:
        return len(source.shape), source.shape[:axis], source.shape[axis + 1 :]

    def kind(source: Source) -> Any:
        if source.dtype.names:
            return source.dtype.newbyteorder("=")
        return source.dtype.kind if source.dtype.kind in "SUOT" else source.type

    for number, source in enumerate(sources):
        if other_axes(source) != other_axes(sources[0]):
            raise _misfit(0, number, f"the shape {sources[0].shape}", f"the shape {source.shape}")
    filled = {number: each for number, each in enumerate(sources) if each.shape[axis]}
    first, model = next(iter(filled.items()), (0, sources[0]))
    for number, source in filled.items():
        if kind(source) != kind(model):
            raise _misfit(first, number, f"the type {model.type}", f"the type {source.type}")
    parts = list(filled.values()) or [model]
    dtype = model.spec.dtype
    if model.dtype.kind in "SU":
        dtype = stored_type(np.result_type(*{part.dtype for part in parts}))
    starts = [0, *itertools.accumulate(part.shape[axis] for part in parts)]

    def blocks() -> Iterator[Block]:
        for offset, part in zip(starts, parts):
            for start, block in part.blocks():
                corner = [*start, *[0] * (block.ndim - len(start))]
                corner[axis] += offset
                yield tuple(corner), block

    rows, *shape = (starts[-1] if it == axis else n for it, n in enumerate(model.shape))
    return Source(
        Spec(dtype, tuple(shape), any(part.spec.masked for part in parts)),
        rows,
        blocks,
        may_be_masked=any(part.may_be_masked for part in parts),
        by_rows=axis == 0 and all(part.by_rows for part in parts),
    )
