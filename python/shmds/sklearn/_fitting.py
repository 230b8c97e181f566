"""Fits an estimator on a selection, by the route that was chosen for it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from .._create import open_or_create
from .._dataset import Dataset
from .._draft import Draft, Fill
from .._errors import NoMemoryError, UnsupportedError
from .._library import lib
from .._progress import size_text
from .._rows import Rows
from . import _estimators as known
from ._moments import Block, fit_by_moments
from ._per_row import PerRow
from ._problem import distinct
from ._routes import Plan
from ._table import MIN_WARNING_BYTES, Table

if TYPE_CHECKING:
    from .._columns import Array

_FLAT_BUDGET = 32 << 20
_SMALLEST_FLAT_VIEW = 1 << 20  # less is simply gathered


@dataclasses.dataclass(frozen=True)
class Fitter:
    """Everything that a worker needs to fit one model. The features go by reference.

    `matrix` has the rows of `span` in the form that the route needs, if `table` does not.
    """

    plan: Plan
    table: Table
    span: range
    y: PerRow
    weights: PerRow | None
    matrix: Table | None

    def fit(
        self, model: Any, rows: Rows, features: Array | None = None, copy: Dataset | None = None
    ) -> Any:
        """`copy` is the `shared_copy` of these rows."""
        if self.plan.route == "counts":
            self._fit_in_place(model, rows)
        elif self.plan.route == "moments":
            self._fit_by_moments(model, rows, features)
        elif self.plan.route == "flat":
            self._fit_flat(model, rows, features)
        else:
            numbers, counts = self._copied_rows(rows)
            # A private view, since some estimators write to their input.
            X = None if copy is None else copy.private("X")
            X = self.table.take(numbers, features, self.plan.dtype) if X is None else X
            if counts is None:
                self._fit_rows(model, X, numbers)
            else:
                self._fit_counted(model, X, self.y.take(numbers), counts, numbers)
        return model

    def _weights(self, numbers: Array | Rows, counts: Any = 1.0) -> Any:
        given = 1.0 if self.weights is None else self.weights.take(numbers)
        return np.multiply(given, counts, dtype=np.float64)

    def _fit_rows(self, model: Any, X: Any, numbers: Array | Rows) -> None:
        weights = None if self.weights is None else self._weights(numbers)
        model.fit(X, self.y.take(numbers), **known.weight_arguments(model, weights))

    def _fit_counted(self, model: Any, X: Array, y: Array, counts: Array, numbers: Array) -> None:
        settings = {}
        if type(model) in known.KERNEL_METHODS and model.gamma == "scale":
            variance = _variance(X, counts)
            settings["gamma"] = 1 / (X.shape[1] * variance) if variance else 1.0
        with known.with_settings(model, **settings):
            _fit_weighted(model, X, y, self._weights(numbers, counts), int(counts.sum()))

    def _fit_in_place(self, model: Any, rows: Rows) -> None:
        y, weights = self._for_all_rows(rows)
        _fit_weighted(model, np.asarray((self.matrix or self.table).values), y, weights, len(rows))
        if isinstance(model, known.FORESTS):  # newer ones keep the weight of every row
            vars(model).pop("_sample_weight", None)

    def _for_all_rows(self, rows: Rows) -> tuple[Array, Array]:
        """A target and a weight for each row of `span`."""
        numbers, counts = distinct(rows, self.span)
        known_y, places = self.y.take(numbers), numbers - self.span.start
        # The targets of other rows may be NaN, or would add to the classes.
        y, weights = known_y[:1].repeat(len(self.span)), np.zeros(len(self.span))
        y[places], weights[places] = known_y, self._weights(numbers, counts)
        return y, weights

    def _fit_by_moments(self, model: Any, rows: Rows, features: Array | None) -> None:
        numbers, counts = distinct(rows, self.span)
        step = max(self.table.block_rows(), 512)  # or adding up the products would take longer

        def blocks() -> Iterator[Block]:
            for first in range(0, len(numbers), step):
                some, often = numbers[first : first + step], counts[first : first + step]
                X = self.table.take(some, features, self.plan.dtype)
                y = self.y.take(some).astype(np.float64)
                yield Block(X, y, often.astype(np.float64), self._weights(some, often))

        fit_by_moments(model, blocks)

    def _fit_flat(self, model: Any, rows: Rows, features: Array | None) -> None:
        weights = None if self.weights is None else self._weights(rows)
        if self.plan.counted:
            numbers, counts = distinct(rows, self.span)
            rows, weights = self.table.selection(numbers), self._weights(numbers, counts)
            del numbers, counts
        X = self._flat(model, rows, features)
        # Idle BLAS threads spin, on the cores that the view needs to gather its pages.
        starves = X.nbytes > _FLAT_BUDGET and type(model) in known.GRADIENT_METHODS
        with threadpool_limits(1, "blas") if starves else contextlib.nullcontext():
            model.fit(X, self.y.take(rows), **known.weight_arguments(model, weights))

    def _flat(self, model: Any, rows: Rows, features: Array | None) -> Any:
        table, dtype, budget = self.matrix or self.table, self.plan.dtype, _FLAT_BUDGET
        shape = len(rows), table.width if features is None else len(features)
        size = shape[0] * shape[1] * dtype.itemsize
        if table.dataset is None or size < _SMALLEST_FLAT_VIEW:
            return self.table.take(rows.indices(), features, dtype)
        if known.is_histogram_booster(model):  # it reads the rows only at its start
            budget = min(max(size // 100, budget // 8), budget)
        chosen = rows if table.length == self.table.length else rows.indices() - self.span.start
        options = {"budget": budget, "passes": None, **table.read_options(features, dtype)}
        try:
            view = table.dataset.flat(table.columns[0], chosen, fallback="error", **options)
        except UnsupportedError:
            check_room(model, len(rows), size, 1, "copy, since flat views are forbidden here,")
            view = table.dataset.flat(table.columns[0], chosen, fallback="copy", **options)
        return np.asarray(view).reshape(shape)

    def _copied_rows(self, rows: Rows) -> tuple[Array, Array | None]:
        return distinct(rows, self.span) if self.plan.counted else (rows.indices(), None)

    def shared_copy(self, rows: Rows, name: str) -> Dataset:
        """The rows as the route "copy" needs them, once for all who ask for this name."""

        def make() -> Fill:
            numbers, step = self._copied_rows(rows)[0], self.table.block_rows()

            def fill(draft: Draft) -> None:
                for first in range(0, len(numbers), step):
                    part = slice(first, first + step)
                    draft["X"][part] = self.table.take(numbers[part], dtype=self.plan.dtype)

            return Fill(len(numbers), {"X": (self.plan.dtype, (self.table.width,))}, fill)

        namespace = None if self.table.dataset is None else self.table.dataset.namespace
        return open_or_create(name, make, namespace=namespace, progress=False)


def _fit_weighted(model: Any, X: Array, y: Array, weights: Array, rows: int) -> None:
    """`rows` is how many rows the weights stand for."""
    settings = {}
    if isinstance(model, known.FORESTS) and model.bootstrap and model.max_samples is None:
        settings = {"max_samples": rows} if known.forests_draw_by_weight() else {}
    unchecked = {"check_input": False} if type(model) in known.TREES else {}
    with known.with_settings(model, **settings):
        model.fit(X, y, sample_weight=weights, **unchecked)


def _variance(X: Array, counts: Array) -> float:
    """Of all elements, with each row as often as its count."""
    means, step = X.mean(axis=1), 1024
    within = np.concatenate([X[at : at + step].var(axis=1) for at in range(0, len(X), step)])
    between = (means - np.average(means, weights=counts)) ** 2
    return float(np.average(within + between, weights=counts))


def check_room(estimator: Any, rows: int, size: int, copies: int, what: str) -> None:
    if size * copies >= MIN_WARNING_BYTES and size * copies > (room := lib.memory_available()):
        raise NoMemoryError(
            f"{known.name_of(estimator)} needs its {rows:,} rows at once, as a {what} of "
            f"{size_text(size)}; the fits on this host would take {size_text(size * copies)}, but "
            f"only {size_text(room)} is free; bag it with a smaller max_samples, select fewer "
            "rows, or run fewer fits at a time"
        )
