"""Fitting an estimator on a selection: by counts where that is safe, otherwise by a gather."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import tree

from .._errors import warn
from .._progress import size_text
from .._rows import Rows
from .._views import is_shared
from ._table import MIN_WARNING_BYTES, Table

if TYPE_CHECKING:
    from .._columns import Array

# These drop rows of weight zero before they look at any value, which the tests check for each.
# Most estimators do not: histogram boosting bins every row, and so would leak a test fold.
IGNORE_ZERO_WEIGHTS = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)


def why_counts_are_unsafe(estimator: Any, table: Table, used: Array) -> str | None:
    if type(estimator) not in IGNORE_ZERO_WEIGHTS:  # a subclass may do anything
        return f"{type(estimator).__name__} is not known to ignore rows of weight zero"
    if getattr(estimator, "class_weight", None) == "balanced":
        return 'class_weight="balanced" would count the rows that are left out'
    for name in ("min_samples_leaf", "min_samples_split"):
        if isinstance(getattr(estimator, name), (float, np.floating)):
            return f"a fraction for {name} would count the rows that are left out"
    if not table.is_complete(used):
        return "some selected rows have missing or infinite values (see rows.complete())"
    return None


def _for_trees(table: Table, in_workers: bool) -> Table:
    with np.errstate(over="ignore"):  # only rows that are left out can overflow
        if in_workers or is_shared(table.values):
            return table.in_shared_memory(np.float32)
        return dataclasses.replace(table, values=table.values.astype(np.float32, copy=False))


@dataclasses.dataclass(frozen=True)
class Problem:
    """Everything that a worker needs to fit one model. The features go by reference."""

    table: Table
    y: Array
    use_counts: bool

    @classmethod
    def of(cls, estimator: Any, table: Table, y: Any, rows: Rows, in_workers: bool) -> Problem:
        used = rows.counts("uint32", table.span) > 0
        targets = table.targets(y, used)
        reason_to_copy = why_counts_are_unsafe(estimator, table, used)
        worth_warning = is_shared(table.values) and table.values.nbytes >= MIN_WARNING_BYTES
        if reason_to_copy is not None and worth_warning:
            size = size_text(len(rows) * table.values[0].nbytes)
            warn(f"each fit gathers a private copy of its rows, up to {size}: {reason_to_copy}")
        elif table.values.dtype != np.float32 and worth_warning:
            warn(
                f"trees need float32, so the {table.values.dtype} features are converted into one "
                f"more shared copy of {size_text(table.values.size * 4)}; store them as float32"
            )
        if reason_to_copy is None:
            table = _for_trees(table, in_workers)
        elif in_workers:
            table = table.in_shared_memory(table.values.dtype)
        return cls(table, targets, reason_to_copy is None)

    def targets(self, numbers: Array) -> Array:
        return np.asarray(self.y).take(numbers - self.table.span.start)

    def fit(self, model: Any, rows: Rows) -> Any:
        if not self.use_counts:
            numbers = rows.indices()
            model.fit(self.table.take(numbers), self.targets(numbers))
            return model
        weights = rows.counts("float64", self.table.span)
        # The targets of other rows may be NaN, or would add to the classes.
        y = np.where(weights > 0, self.y, self.targets(rows[:1].indices()))
        model.fit(np.asarray(self.table.values), y, sample_weight=weights, check_input=False)
        return model


def by_blocks(predict: Callable[[Array], Array], table: Table, rows: Rows) -> Array:
    """`predict` on the selection's rows, without a copy of them all."""
    return np.concatenate([predict(table.take(numbers)) for numbers in table.blocks(rows)])
