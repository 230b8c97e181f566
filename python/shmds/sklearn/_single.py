"""Fits one estimator, or says how it would be fitted."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ._bagging import _Bagging
from ._estimators import note_names, wants_frames, with_settings
from ._folds import features_for, job_for, own_setting, route_for
from ._preparing import Preparer
from ._problem import Problem, Survey, rows_in_reach
from ._ranks import Ranks
from ._routes import Chooser
from ._table import Table


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What `explain` gives. `route` is "counts", "moments", "flat" or "copy"."""

    route: str
    reason: str


def fit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    rows: Any = None,
    sample_weight: Any = None,
    features: str | Sequence[str] | None = None,
    route: str = "auto",
    rows_from: str | None = None,
) -> Any:
    """Fits `estimator` itself on `rows`, by the cheapest route that is safe for it, and returns it.

    The arguments are as for `BaggingClassifier` and its `fit`. On a shard it learns from the rows
    of all hosts, unless `rows_from` is "local".
    """
    features = features_for(estimator, features)
    rows_from = rows_from or own_setting(estimator, "rows_from") or "all"
    if isinstance(estimator, _Bagging):
        estimator.set_params(features=features)  # its predictions need them too
        with with_settings(estimator, route=route_for(estimator, route), rows_from=rows_from):
            return estimator.fit(X, y, rows, sample_weight=sample_weight)
    table = Table.of(X, features, wants_frames(estimator, X))
    reach = rows_in_reach(table, table.selection(rows), rows_from, "all")
    problem = Problem(table, *reach, y, sample_weight)
    job = job_for(estimator, table, problem.rows)
    Preparer(problem, Ranks(None, 1), False).fitter(job, route, 1).fit(estimator, job.rows)
    if table.names and table.dataset is None and not table.as_frames:
        note_names(estimator, table.names)
    return estimator


def explain(
    estimator: Any,
    X: Any,
    *,
    rows: Any = None,
    sample_weight: Any = None,
    features: str | Sequence[str] | None = None,
    route: str | None = None,
    rows_from: str | None = None,
) -> Explanation:
    """The route that `fit` would take, and why. For an ensemble, that of its own `fit`'s members.

    It fits nothing, but may read the rows once. It is not collective.
    """
    table = Table.of(X, features_for(estimator, features), wants_frames(estimator, X))
    has_group, is_ensemble = own_setting(estimator, "group"), isinstance(estimator, _Bagging)
    default = "local" if is_ensemble and not has_group else "all"
    rows_from = rows_from or own_setting(estimator, "rows_from") or default
    chosen, span = rows_in_reach(table, table.selection(rows), rows_from, default)
    survey = Survey(table, chosen, span, sample_weight is not None, span != table.span)
    chooser = Chooser(job_for(estimator, table, chosen), survey, bool(has_group))
    plan = chooser.plan(route_for(estimator, route) if is_ensemble else route or "auto")
    counted = "; it gets each row once, with its count" if plan.counted else ""
    return Explanation(plan.route, plan.reason + counted)
