"""Fits least-squares models on a few made-up rows that have the selection's means and covariances.

With k columns in `[X y]`, mean m and covariance RᵀR, the 2k rows m ± √k·R are such rows. The
estimator's own solver then does the rest.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import impute
from sklearn.utils import check_array

from .._errors import InvalidError
from ._estimators import name_of, needs_row_count, steps_of, with_settings

if TYPE_CHECKING:
    from .._columns import Array

_EPSILON = float(np.finfo(np.float64).eps)
# Products of columns lose twice as many digits as the columns' condition number has. Past this
# ratio of eigenvalues a second pass wins them back.
_WELL_CONDITIONED = 1e-6
_DEPENDENT = 1e-12  # a singular value of unit columns below this is rounding


@dataclasses.dataclass(frozen=True)
class Block:
    """Distinct rows. `X` is float64 and may be overwritten; `weights` include the `counts`."""

    X: Array
    y: Array
    counts: Array
    weights: Array


Blocks = Callable[[], Iterator[Block]]


def _means(blocks: Blocks) -> Array:
    """Of each feature, without NaN. As in SimpleImputer, weights do not count."""
    sums: Any = 0.0
    seen: Any = 0.0
    for block in blocks():
        missing = np.isnan(block.X)
        block.X[missing] = 0
        sums, seen = sums + block.counts @ block.X, seen + block.counts @ ~missing
    return np.asarray(sums / np.where(seen > 0, seen, np.nan))


def _imputed(blocks: Blocks, imputer: Any) -> Blocks:
    """Fits the imputer on one row of means, and gives the blocks as it would transform them."""
    means = _means(blocks)
    imputer.fit(means[None])
    filling = imputer.statistics_
    kept = ~np.isnan(filling)
    if not kept.all():
        imputer.transform(means[None])  # for its warning that it drops the empty features

    def filled() -> Iterator[Block]:
        for block in blocks():
            np.copyto(block.X, filling, where=np.isnan(block.X))
            yield block if kept.all() else dataclasses.replace(block, X=block.X[:, kept])

    return filled


def _products(blocks: Blocks, basis: Array | None, estimator: Any) -> tuple[Array, Array]:
    """AᵀA and `origin`, where A is the weighted rows `[1, [X y] - origin]`, times `basis`.

    `origin` is made of the rows' own values, so a constant feature becomes exactly 0. A row of
    weight zero may hold anything, so it has no say.
    """
    total: Any = 0.0
    origin = buffer = np.empty(0)
    for block in blocks():
        if not len(origin):
            if not len(weighted := np.flatnonzero(block.weights)):
                check_array(block.X, input_name="X", estimator=name_of(estimator))
                continue
            weighted = weighted[:: max(len(weighted) // 64, 1)]
            some = np.column_stack([block.X[weighted], block.y[weighted]])
            origin = np.sort(some, axis=0)[len(some) // 2]
        if len(buffer) < len(block.y):
            buffer = np.empty((len(block.y), len(origin) + 1))
        rows = buffer[: len(block.y)]
        with np.errstate(all="ignore"):
            np.subtract(block.X, origin[:-1], out=rows[:, 1:-1])
            rows[:, 0], rows[:, -1] = 1, block.y - origin[-1]
            rows *= np.sqrt(block.weights)[:, None]
            rows = rows if basis is None else rows @ basis
            total = total + rows.T @ rows
        if not np.isfinite(total.diagonal()).all():
            check_array(block.X, input_name="X", estimator=name_of(estimator))
            raise InvalidError(
                'the squares of the values overflow; scale them, or use route="copy"'
            )
    if not len(origin):
        raise InvalidError("sample_weight is zero in all rows of one fit; select other rows")
    return total, origin


def _decomposed(products: Array) -> tuple[Array, Array, Array]:
    """The columns' norms, and the eigenvalues and eigenvectors of the products of unit columns."""
    norms = np.sqrt(products.diagonal())
    divisors = np.where(norms > 0, norms, 1)
    unit = products / np.outer(divisors, divisors)
    np.fill_diagonal(unit, 1)  # so that a constant column does not count as a dependent one
    values, vectors = np.linalg.eigh(unit)
    return norms, values, vectors


def _factor(blocks: Blocks, estimator: Any) -> tuple[Array, Array]:
    """An upper triangle with the products of columns of `[1, [X y] - origin]`; and `origin`."""
    products, origin = _products(blocks, None, estimator)
    norms, values, vectors = _decomposed(products)
    roots = np.sqrt(np.maximum(values, _EPSILON * values[-1]))
    factor = roots[:, None] * vectors.T * norms
    if values[0] < _WELL_CONDITIONED * values[-1]:
        basis = vectors / roots / np.where(norms > 0, norms, 1)[:, None]
        norms, values, vectors = _decomposed(_products(blocks, basis, estimator)[0])
        factor = (np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * norms) @ factor
    return np.asarray(np.linalg.qr(factor, mode="r")), origin


def _without_rounding(deviations: Array) -> Array:
    """Where features depend on each other, keeps a solver from fitting y to their rounding."""
    X, y = deviations[:-1, :-1], deviations[:-1, -1]
    norms = np.linalg.norm(X, axis=0)
    left, values, _ = np.linalg.svd(X / np.where(norms > 0, norms, 1))
    dependent = np.append(values <= _DEPENDENT * values[0], False)
    if not dependent.any():
        return deviations
    turned = np.vstack([left.T @ np.column_stack([X, y]), deviations[-1]])
    turned[-1, -1] = np.hypot(turned[-1, -1], np.linalg.norm(turned[dependent, -1]))
    turned[dependent] = 0
    return turned


def fit_by_moments(estimator: Any, blocks: Blocks) -> None:
    *before, last = steps_of(estimator)
    if before and isinstance(before[0], impute.SimpleImputer):
        blocks = _imputed(blocks, before.pop(0))
    factor, origin = _factor(blocks, last)
    total, count = factor[0, 0] ** 2, 2 * len(origin)
    mean = origin + factor[0, 1:] / factor[0, 0]
    deviations = _without_rounding(factor[1:, 1:]) * np.sqrt(len(origin) / total)
    rows = np.concatenate([mean + deviations, mean - deviations])
    X, y, weights = rows[:, :-1].copy(), rows[:, -1].copy(), np.full(count, total / count)
    for scaler in before:
        X = np.asarray(scaler.fit(X, sample_weight=weights).transform(X))
    if needs_row_count(last):
        _fit_bayesian_ridge(last, X, y, total)
    else:
        last.fit(X, y, sample_weight=weights)


def _fit_bayesian_ridge(model: Any, X: Array, y: Array, total: float) -> None:
    """For releases that count the rows. A row more is the same as a half more in `alpha_1`."""
    first = 1 / (y.var() + _EPSILON) if model.alpha_init is None else model.alpha_init
    rows, stretch = np.column_stack([X, y]), np.sqrt(total / len(y))
    center = rows.mean(axis=0) if model.fit_intercept else 0
    rows = center + (rows - center) * stretch
    with with_settings(model, alpha_1=model.alpha_1 + (total - len(y)) / 2, alpha_init=first):
        model.fit(rows[:, :-1], rows[:, -1])
