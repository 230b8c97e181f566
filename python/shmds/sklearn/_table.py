"""What a learner is given, as a matrix of this host's rows that is read a block at a time."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from .._columns import STRING_TYPES
from .._dataset import Dataset
from .._draft import build
from .._errors import InvalidError, warn
from .._progress import size_text
from .._rows import Rows
from .._strings import as_objects
from .._views import SharedArray, is_shared

if TYPE_CHECKING:
    from .._columns import Array

_BLOCK_ELEMENTS = 1 << 19
MIN_WARNING_BYTES = 1 << 20  # a smaller copy is not worth a warning

# scikit-learn 1.6 renamed this keyword.
_HAS_NEW_KEYWORD = "ensure_all_finite" in inspect.signature(check_array).parameters
ALLOW_NON_FINITE = {"ensure_all_finite" if _HAS_NEW_KEYWORD else "force_all_finite": False}


def _flattened(values: Array, mask: Array | None) -> tuple[Array, Array | None]:
    shape = len(values), math.prod(values.shape[1:])
    flat = values.reshape(shape)
    if flat.nbytes >= MIN_WARNING_BYTES and is_shared(values) and not is_shared(flat):
        warn(
            f"flattening the rows of this slice takes a private copy of {size_text(flat.nbytes)}; "
            "store the slice as a column"
        )
    return flat, None if mask is None else mask.reshape(shape)


def snapshot(per_row: Any) -> Any:
    """A value for each row that is read several times, in a form that the caller cannot change."""
    if isinstance(per_row, np.ndarray) and is_shared(per_row):
        return per_row
    return per_row.copy() if hasattr(per_row, "copy") else per_row


@dataclasses.dataclass(frozen=True)
class Table:
    """Features for the rows of `span`, out of `length`. The two differ only on a shard."""

    values: Array
    mask: Array | None
    span: range
    length: int
    dataset: Dataset | None = None
    column: str = ""

    @classmethod
    def of(cls, X: Any, column: str, check: Callable[..., Array] = check_array) -> Table:
        """From a dataset and its column, a view, or whatever `check` makes an array of."""
        dataset = X if isinstance(X, Dataset) else None
        if dataset is not None:
            if dataset.column(column).type in STRING_TYPES:
                raise InvalidError(f"column {column!r} holds strings; encode them as numbers first")
            if dataset.column(column).ragged or dataset.column(column).type == "bfloat16":
                raise InvalidError(f"column {column!r} is ragged or bfloat16; learn from batches")
            X = dataset.local(column)
        values: Any = X.data if np.ma.isMaskedArray(X) else X
        mask: Any = None if np.ma.getmask(X) is np.ma.nomask else X.mask
        if isinstance(values, np.ndarray) and (values.ndim > 2 or dataset is not None):
            values, mask = _flattened(values, mask)
        values = check(values, **ALLOW_NON_FINITE)
        if is_shared(values):  # as a plain array it would go to workers by value
            values = values.view(SharedArray)
        if dataset is None:
            return cls(values, mask, range(len(values)), len(values))
        return cls(values, mask, dataset.local_range, len(dataset), dataset, column)

    def selection(self, rows: Any) -> Rows:
        """From a selection, row numbers, a boolean for each row, or None for all."""
        if isinstance(rows, Rows):
            if rows.dataset_rows != self.length:
                raise InvalidError(
                    f"rows selects from {rows.dataset_rows} rows, but X has {self.length}; pass "
                    "all of X, or on a shard the dataset itself"
                )
            return rows
        every = Rows.sequence(self.length) if self.dataset is None else self.dataset.rows
        if rows is None:
            return every
        return every.where(rows) if np.asarray(rows).dtype == bool else every.take(rows)

    def training_rows(self, rows: Any) -> Rows:
        chosen = self.selection(rows)
        if len(self.span) < self.length:
            chosen = chosen.within(self.span)
        if len(chosen) == 0:
            raise InvalidError("no rows are selected on this host; there is nothing to learn from")
        return chosen

    def blocks(self, rows: Rows) -> Iterator[Array]:
        """The selection's row numbers, few enough at a time to copy their features."""
        step = max(_BLOCK_ELEMENTS // self.values.shape[1], 16)
        return (rows[first : first + step].indices() for first in range(0, len(rows), step))

    def take(self, numbers: Array) -> Array:
        """A copy of these rows, from other hosts too. Masked elements become NaN."""
        if self.dataset is not None:
            taken = self.dataset.gather(self.column, numbers)
            taken = taken.reshape(len(numbers), self.values.shape[1])
        else:
            taken = np.asarray(self.values)[numbers]
            taken = taken if self.mask is None else np.ma.array(taken, mask=self.mask[numbers])
        missing = np.ma.getmask(taken)
        return np.where(missing, np.nan, taken) if missing.any() else np.asarray(taken)

    def is_complete(self, used: Array) -> bool:
        """Whether the rows of `span` that `used` marks are unmasked, and finite as float32."""
        if self.mask is not None and (self.mask.any(axis=1) & used).any():
            return False
        if self.values.dtype.kind != "f":
            return True
        # One pass, and a number for each row. A sum that overflows only causes a needless copy.
        with np.errstate(all="ignore"):
            sums = np.einsum("ij->i", self.values, dtype=np.float32, casting="same_kind")
        return bool(np.isfinite(sums[used]).all())

    def in_shared_memory(self, dtype: Any) -> Table:
        """A table of this type that workers can get by reference: at most one copy for all."""
        if self.values.dtype == dtype and is_shared(self.values):
            return self
        with build(None, len(self.values), {"X": (dtype, self.values.shape[1:])}) as draft:
            draft["X"][...] = self.values
        return dataclasses.replace(self, values=draft.dataset["X"])

    def _dataset_for(self, name: str, what: str) -> Dataset:
        if self.dataset is None:
            raise InvalidError(f"{what} is the name {name!r}, so X must be a dataset")
        return self.dataset

    def _whole(self, given: Any, what: str) -> Array:
        array: Array = np.asanyarray(as_objects(given))
        if array.ndim == 0 or len(array) != self.length:
            raise InvalidError(
                f"{what} has shape {array.shape}, but X has {self.length} rows; pass all of it, "
                "and choose with rows="
            )
        return array

    def per_row(self, given: Any, what: str) -> Any:
        """The part for `span` of a column, by name, or of an array with an entry for each row."""
        if isinstance(given, str):
            return as_objects(self._dataset_for(given, what).local(given))
        return self._whole(given, what)[self.span.start : self.span.stop]

    def entries(self, given: Any, what: str, numbers: Array) -> Array:
        """As `per_row`, but a copy for these rows, from other hosts too."""
        if isinstance(given, str):
            taken = as_objects(self._dataset_for(given, what).gather(given, numbers))
        else:
            taken = self._whole(given, what)[numbers]
        if np.ma.is_masked(taken):
            raise InvalidError(f"{what} is masked in a selected row; select with rows.complete()")
        return np.asarray(taken)

    def targets(self, y: Any, used: Array) -> Any:
        """A target for each row of `span`. Only those that `used` marks need be valid."""
        if y is None:
            raise InvalidError("this estimator requires y to be passed, but the target y is None")
        given = snapshot(self.per_row(y, "y"))
        values = given.data if np.ma.isMaskedArray(given) else given
        if values.ndim != 1:
            values = column_or_1d(values, warn=True)
        if np.ma.is_masked(given[used]):
            raise InvalidError("y is masked in a selected row; select with rows.complete()")
        check_array(values[used], ensure_2d=False, dtype=None, input_name="y")
        return values
