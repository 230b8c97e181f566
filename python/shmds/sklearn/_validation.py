"""Cross-validation in which neither side of a fold is copied."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn import base, metrics

from .._errors import InvalidError
from .._rows import Rows
from ._bagging import _Bagging
from ._fitting import Problem, by_blocks
from ._table import Table, snapshot

if TYPE_CHECKING:
    from .._columns import Array

_PREDICTORS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class _SelectionPredictor:
    """A fitted model whose predictions take a selection for X, so that any scorer can use it."""

    def __init__(self, model: Any, table: Table) -> None:
        self._model, self._table = model, table

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if name not in _PREDICTORS:
            return found
        return functools.wraps(found)(lambda rows: by_blocks(found, self._table, rows))

    def __sklearn_tags__(self) -> Any:  # looked up on the class
        return self._model.__sklearn_tags__()


def _scorers(estimator: Any, scoring: Any) -> dict[str, Any]:
    if scoring is None:
        scoring = "accuracy" if base.is_classifier(estimator) else "r2"
    if isinstance(scoring, str) or callable(scoring):
        scoring = {"score": scoring}
    elif not isinstance(scoring, Mapping):
        scoring = {name: name for name in scoring}
    return {f"test_{name}": metrics.get_scorer(scorer) for name, scorer in scoring.items()}


def _folds(
    selected: Rows, table: Table, cv: Any, seed: int | None, stratify: Any, groups: Any
) -> list[tuple[Rows, Rows]]:
    cv = 5 if cv is None else cv
    if isinstance(cv, (int, np.integer)):
        rows, stratify, groups = table.training_rows(selected), snapshot(stratify), snapshot(groups)
        return [rows.fold(k, int(cv), seed, stratify, groups) for k in range(max(int(cv), 1))]
    if hasattr(cv, "split"):
        raise InvalidError(
            "cv takes a number of folds, with seed=, stratify= and groups=, or (train, test) "
            "pairs; for a splitter pass list(cv.split(X, y))"
        )
    allowed = selected.counts("uint32") > 0
    return [
        (_fold_rows(table, train, allowed), _fold_rows(table, test, allowed)) for train, test in cv
    ]


def _fold_rows(table: Table, given: Any, allowed: Array) -> Rows:
    """This host's part of one side of a pair. Only `allowed` rows were checked for gaps."""
    side = table.selection(given)
    if len(outside := side.where(~allowed)):
        raise InvalidError(
            f"cv names row {outside[0]}, which is not in rows; its pairs are row numbers of X, not "
            "positions in rows, so pass rows[train] and rows[test]"
        )
    return side.within(table.span)


def _run_fold(
    problem: Problem, model: Any, train: Rows, test: Rows, scorers: dict[str, Any], keep: bool
) -> dict[str, Any]:
    start = time.perf_counter()
    if isinstance(model, _Bagging):
        model._fit(problem, train)
    else:
        problem.fit(model, train)
    fitted = time.perf_counter()
    proxy, truth = _SelectionPredictor(model, problem.table), problem.targets(test.indices())
    result = {name: scorer(proxy, test, truth) for name, scorer in scorers.items()}
    result.update(fit_time=fitted - start, score_time=time.perf_counter() - fitted)
    return {**result, "estimator": model} if keep else result


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    rows: Any = None,
    cv: Any = 5,
    seed: int | None = None,
    stratify: Any = None,
    groups: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    return_estimator: bool = False,
    features: str | None = None,
) -> dict[str, Any]:
    """Fits and scores a clone of `estimator` on each fold of `rows`, in `n_jobs` processes.

    `X`, `y` and `rows` are as for `BaggingClassifier.fit`. The folds are those of
    `rows.fold(k, cv, seed, stratify, groups)`, which for a classifier are stratified by `y` unless
    `stratify` is False or something else. Or `cv` gives (train, test) pairs of row numbers of `X`,
    all within `rows`. `scoring` is a name, a scorer, or a list or mapping of them; by default
    accuracy or R². Returns `test_score` (or `test_NAME`), `fit_time` and `score_time`, with an
    entry for each fold.
    """
    bagging = isinstance(estimator, _Bagging)
    table = Table.of(X, features or (estimator.features if bagging else "X"))
    selected = table.selection(rows)
    learner = estimator._member() if bagging else estimator
    in_workers = max(map(effective_n_jobs, (n_jobs, estimator.n_jobs if bagging else 1))) > 1
    problem = Problem.of(learner, table, y, table.training_rows(selected), in_workers)
    if stratify is None and base.is_classifier(estimator):
        stratify = y if isinstance(y, str) else np.asanyarray(y).reshape(-1)
    folds = _folds(selected, table, cv, seed, None if stratify is False else stratify, groups)
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InvalidError("cv gives no folds, or one with no selected rows to fit or to score on")
    scorers = _scorers(estimator, scoring)
    results = Parallel(n_jobs, prefer="processes")(
        delayed(_run_fold)(problem, base.clone(estimator), train, test, scorers, return_estimator)
        for train, test in folds
    )
    columns = {name: [result[name] for result in results] for name in results[0]}
    return {name: it if name == "estimator" else np.array(it) for name, it in columns.items()}


def cross_val_score(estimator: Any, X: Any, y: Any, **options: Any) -> Array:
    """The `test_score` of `cross_validate`."""
    return np.asarray(cross_validate(estimator, X, y, **options)["test_score"])
