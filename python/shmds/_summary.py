"""The count, mean, spread and range of a column's features."""

from __future__ import annotations

import ctypes
import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi, _native
from ._columns import Column
from ._dataset import Dataset
from ._errors import InvalidError
from ._group import Group
from ._library import INTERRUPTIBLE, RELEASE, lib, text
from ._parts import fail_together
from ._rows import Rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Summary:
    """What `Dataset.summary` gives: arrays with an entry for each feature.

    A column with one element in a row gives numpy scalars. `count` is int64, and the others are
    float64, and NaN where the count is 0. `std` divides by `count`.
    """

    count: Any
    mean: Any
    std: Any
    min: Any
    max: Any


def _axes_after(column: Column, axis: int) -> int:
    if not hasattr(axis, "__index__"):
        raise TypeError(f"axis is {axis!r}; give the one axis of a row that has the features")
    axes, axis = max(len(column.shape), 1), operator.index(axis)
    if not -axes <= axis < axes:
        raise InvalidError(
            f"axis is {axis}, but a row of column {column.name!r} has the shape {column.shape}; "
            f"give {-axes} to {axes - 1}, since the rows' own axis is not counted"
        )
    return axes - 1 - axis % axes


def summarise(
    dataset: Dataset, name: str, rows: Rows | ArrayLike | None, axis: int, group: Group | None
) -> Summary:
    with fail_together(group):
        hold = dataset._hold()
        column = hold.column(name)
        selection = None if rows is None else dataset._selection(rows)._handle
        options = _abi.SummaryOptions(axes_after=_axes_after(column, axis), progress=INTERRUPTIBLE)
    group_handle = None if group is None else group._hold()
    options.group = None if group_handle is None else group_handle.pointer
    handle = _native.Handle(RELEASE["summary_release"])
    lib.summary(hold, text(name), selection, ctypes.byref(options), handle.out)
    found = _abi.Summary.from_address(handle.pointer)

    def copy(address: int, dtype: str = "float64") -> Any:
        array = _native.wrap(handle, address, (found.feature_count,), np.dtype(dtype), False)
        return array.copy() if column.shape else array[0]

    figures = map(copy, (found.mean, found.std, found.min, found.max))
    return Summary(copy(found.count, "int64"), *figures)
