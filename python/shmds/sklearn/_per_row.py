"""Arguments with an entry for each row: targets, weights and groups."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from .._dataset import Dataset
from .._errors import InvalidError
from .._rows import Rows
from .._strings import as_objects
from .._views import is_shared
from ._table import Table, from_bfloat16, gather, holds_bfloat16

if TYPE_CHECKING:
    from .._columns import Array

_BLOCK_ROWS = 1 << 16


def snapshot(per_row: Any) -> Any:
    """A value for each row that is read several times, in a form that the caller cannot change."""
    if isinstance(per_row, np.ndarray) and is_shared(per_row):
        return per_row
    return per_row.copy() if hasattr(per_row, "copy") else per_row


@dataclasses.dataclass(frozen=True)
class PerRow:
    """A column of `dataset` by name, or an array. Only selected rows need have valid entries."""

    what: str
    source: Any
    dataset: Dataset | None = None

    @classmethod
    def of(cls, given: Any, what: str, table: Table) -> PerRow:
        if given is None:
            raise InvalidError("this estimator requires y to be passed, but the target y is None")
        if isinstance(given, str):
            if table.dataset is None:
                raise InvalidError(f"{what} is the name {given!r}, so X must be a dataset")
            column = table.dataset._hold().column(given)
            if column.shape:
                _one_dimension(np.empty((1, *column.shape)), what)
            return cls(what, given, table.dataset)
        array: Any = np.asanyarray(as_objects(given))
        if array.ndim == 0 or len(array) != table.length:
            raise InvalidError(
                f"{what} has shape {array.shape}, but X has {table.length} rows; pass all of it, "
                "and choose with rows="
            )
        if array.ndim > 1:
            _one_dimension(np.empty((1, *array.shape[1:])), what)
        if holds_bfloat16(array):
            array = np.ma.array(from_bfloat16(np.asarray(array)), mask=np.ma.getmask(array))
        return cls(what, snapshot(array))

    def take(self, numbers: Array | Rows) -> Array:
        """A copy of the entries of these rows, from other hosts too."""
        if self.dataset is not None:
            taken = gather(self.dataset, self.source, numbers)
        else:
            taken = self.source[np.asarray(numbers)]
        if np.ma.is_masked(taken):
            raise InvalidError(
                f"{self.what} is masked in a selected row; select with rows.complete()"
            )
        return np.asarray(taken).reshape(len(numbers))


def _one_dimension(like: Array, what: str) -> None:
    if what != "y":
        raise InvalidError(f"{what} has entries of shape {like.shape[1:]}; give one for each row")
    if like.size > 1:
        raise InvalidError(
            f"y should be a 1d array, but has entries of shape {like.shape[1:]}; fit a model for "
            "each target"
        )
    column_or_1d(like, warn=True)


def targets(y: Any, table: Table, rows: Rows) -> PerRow:
    found = PerRow.of(y, "y", table)
    if isinstance(y, str) and y in (table.names or ()):
        raise InvalidError(f"the target {y!r} is among the features; leave it out of them")
    for first in range(0, len(rows), _BLOCK_ROWS):
        block = found.take(rows[first : first + _BLOCK_ROWS])
        check_array(block, ensure_2d=False, dtype=None, input_name="y")
    return found


def weights(sample_weight: Any, table: Table, rows: Rows) -> PerRow | None:
    if sample_weight is None:
        return None
    found, total = PerRow.of(sample_weight, "sample_weight", table), 0.0
    for first in range(0, len(rows), _BLOCK_ROWS):
        block = found.take(rows[first : first + _BLOCK_ROWS]).astype(np.float64)
        if not (np.isfinite(block) & (block >= 0)).all():
            raise InvalidError(
                "sample_weight is negative, NaN or infinite in a selected row; give 0 or more"
            )
        total += block.sum()
    if total == 0:
        raise InvalidError("sample_weight is zero in all selected rows; give some a weight above 0")
    return found
