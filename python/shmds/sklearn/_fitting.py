"""Fits an estimator on a selection, by the route that was chosen for it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._create import open_or_create
from .._dataset import Dataset
from .._draft import Draft, Fill
from .._errors import NoMemoryError, warn
from .._library import lib
from .._progress import size_text
from .._rows import Rows
from . import _estimators as known
from ._moments import Block, fit_by_moments
from ._per_row import PerRow
from ._problem import Problem, Survey, distinct
from ._ranks import Ranks
from ._routes import Chooser, Job, Plan
from ._table import Table

if TYPE_CHECKING:
    from .._columns import Array

_FLAT_BUDGET = 16 << 20
_SMALLEST_FLAT_VIEW = 1 << 20  # less is simply gathered
_BINNED_BYTES = 2  # what LightGBM and XGBoost keep of each value, at the least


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
            self._fit_rows(model, self._flat(rows, features), rows)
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

    def _flat(self, rows: Rows, features: Array | None) -> Any:
        table, dtype = self.matrix or self.table, self.plan.dtype
        shape = len(rows), table.width if features is None else len(features)
        if table.dataset is None or shape[0] * shape[1] * dtype.itemsize < _SMALLEST_FLAT_VIEW:
            return self.table.take(rows.indices(), features, dtype)
        chosen = rows if table.length == self.table.length else rows.indices() - self.span.start
        options = table.read_options(features, dtype)
        view = table.dataset.flat(
            table.columns[0], chosen, budget=_FLAT_BUDGET, passes=None, **options
        )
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


def for_workers(table: Table) -> Table:
    """An ordinary array is copied once, so that workers get it by reference."""
    if table.is_shared or table.as_frames:
        return table
    return Table.of(table.host_matrix(table.dtype), "X")


class Preparer:
    """Makes the fitters of one call, and whatever they share. With a group that is collective."""

    def __init__(self, problem: Problem, ranks: Ranks, in_workers: bool) -> None:
        self._problem, self._ranks, self._in_workers = problem, ranks, in_workers
        self._survey = Survey(problem.table, problem.rows, problem.span, bool(problem.weights))
        self._matrices: dict[np.dtype[Any], Table] = {}
        self._warned: set[str] = set()

    def fitter(self, job: Job, route: str | None, at_once: int, shares_copy: bool = False) -> Fitter:
        """For fits of which `at_once` run on this host at a time."""
        problem, table = self._problem, self._problem.table
        plan = self._ranks.together(lambda: self._plan(job, route, at_once, shares_copy))
        matrix = None
        if plan.route == "counts" and not table.is_matrix_of(plan.dtype):
            need = "trees need float32, so the {} features are converted"
            matrix = self._matrix(plan, need.format(table.dtype), "store them as float32")
        elif plan.route == "flat" and not table.is_one_column(job.width < table.width):
            matrix = self._matrix(plan, "the features are joined", "store them as one matrix")
        if self._in_workers and not table.is_shared:
            table = matrix if plan.route == "counts" and matrix else self._for_workers()
        return Fitter(plan, table, problem.span, problem.y, problem.weights, matrix)

    def _for_workers(self) -> Table:
        table = self._problem.table
        if table.dtype not in self._matrices:
            self._matrices[table.dtype] = self._ranks.together(lambda: for_workers(table))
        return self._matrices[table.dtype]

    def _plan(self, job: Job, route: str | None, at_once: int, shares_copy: bool) -> Plan:
        if self._problem.weights is not None:
            known.check_takes_weights(job.estimator)
        chooser = Chooser(job, self._survey, self._ranks.group is not None)
        plan, table = chooser.plan(route), self._problem.table
        if plan.route == "flat" and known.is_histogram_booster(job.estimator):
            _check_room(job, len(job.rows) * job.width * _BINNED_BYTES, at_once, "table of bins")
        if plan.route != "copy":
            return plan
        rows = chooser.distinct_rows if plan.counted else len(job.rows)
        size, shared = rows * job.width * plan.dtype.itemsize, shares_copy and not table.as_frames
        # Most estimators copy their input once more. On a shard, where the rows may be many times
        # the host's memory, that must fit too.
        copies = (1 if shared else at_once) + at_once * (
            self._survey.reaches_other_hosts and not plan.counted
        )
        _check_room(job, size, copies, "copy")
        if route != "copy" and table.is_large_and_shared:
            who = "each fit gathers a private copy of its rows"
            who = "the candidates share a copy of each fold's rows" if shared else who
            self._warn(f"{who}, of about {size_text(size)}: {plan.reason}; {plan.remedy}")
        return plan

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _matrix(self, plan: Plan, need: str, remedy: str) -> Table:
        table = self._problem.table
        dtype = plan.dtype if plan.route == "counts" else table.dtype
        if dtype in self._matrices:
            return self._matrices[dtype]
        if table.is_large_and_shared:
            size = size_text(len(table.span) * table.width * dtype.itemsize)
            if table.names is not None:
                need, remedy = "the columns are joined", f"store them as one matrix of {dtype}"
            self._warn(f"{need} into one more shared copy of {size}; {remedy}")
        if plan.route == "counts" and not (table.is_shared or self._in_workers):
            self._matrices[dtype] = Table.of_block(table.take(np.arange(table.length), dtype=dtype))
            return self._matrices[dtype]
        if self._survey.reaches_other_hosts and table.dataset is not None:
            made = table.dataset.derive(
                None,
                lambda batch: {"X": table.take(batch.rows)},
                columns=table.columns,
                group=self._ranks.group,
                progress=False,
            )
        else:
            made = self._ranks.together(lambda: table.host_matrix(dtype))
        self._matrices[dtype] = Table.of(made, "X")
        return self._matrices[dtype]


def _check_room(job: Job, size: int, copies: int, what: str) -> None:
    if size * copies >= _SMALLEST_FLAT_VIEW and size * copies > (room := lib.memory_available()):
        raise NoMemoryError(
            f"{known.name_of(job.estimator)} needs its {len(job.rows):,} rows at once, as a {what} "
            f"of {size_text(size)}; the fits on this host would take {size_text(size * copies)}, "
            f"but only {size_text(room)} is free; bag it with a smaller max_samples, select fewer "
            "rows, or run fewer fits at a time"
        )
