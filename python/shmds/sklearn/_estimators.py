"""What is known of each estimator: how it reads its rows, and which settings change that."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import (
    compose,
    ensemble,
    impute,
    kernel_ridge,
    linear_model,
    pipeline,
    preprocessing,
    svm,
    tree,
)
from sklearn.utils.validation import has_fit_parameter

from .._errors import InvalidError

# The tests check each entry of these lists. Types are compared exactly: a subclass may do anything.

# These drop rows of weight zero before they look at any value. Most estimators do not: histogram
# boosting bins every row, and so would leak a test fold.
TREES = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)
# These ignore such rows too, but first check that all rows are finite.
FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
# These depend on the rows only through their means and covariances.
LEAST_SQUARES = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.Lasso,
    linear_model.ElasticNet,
    linear_model.BayesianRidge,
)
# These read row after row, and make no copy.
GRADIENT_METHODS = (
    linear_model.LogisticRegression,
    linear_model.PoissonRegressor,
    linear_model.GammaRegressor,
    linear_model.TweedieRegressor,
)
ONLINE_METHODS = (linear_model.SGDClassifier, linear_model.SGDRegressor, linear_model.Perceptron)
HISTOGRAM_BOOSTERS = {
    "lightgbm": ("LGBMClassifier", "LGBMRegressor"),
    "xgboost": ("XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"),
}
# For these a row of weight 3 is the same as 3 rows.
KERNEL_METHODS = (svm.SVC, svm.SVR, kernel_ridge.KernelRidge)


def _package(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def name_of(estimator: Any) -> str:
    if type(estimator) is pipeline.Pipeline:
        return "a pipeline of " + " and ".join(map(name_of, steps_of(estimator)))
    return type(estimator).__name__


def steps_of(estimator: Any) -> list[Any]:
    if type(estimator) is not pipeline.Pipeline:
        return [estimator]
    return [step for _, step in estimator.steps if step not in (None, "passthrough")]


def is_users_own(estimator: Any) -> bool:
    """Whether only its author can say which routes are safe for it."""
    return _package(estimator) not in ("sklearn", *HISTOGRAM_BOOSTERS)


def is_histogram_booster(estimator: Any) -> bool:
    return type(estimator).__name__ in HISTOGRAM_BOOSTERS.get(_package(estimator), ())


def binned_bytes(booster: Any, rows: int, width: int) -> int:
    """About what it keeps of dense rows. LightGBM finds its bins from a sample in float64."""
    if _package(booster) == "xgboost":
        return 4 * rows * width
    return (rows + 12 * min(rows, int(booster.subsample_for_bin))) * width


def _reads_categories(estimator: Any) -> bool:
    from_type = getattr(estimator, "categorical_features", None)
    return _package(estimator) in HISTOGRAM_BOOSTERS or str(from_type) == "from_dtype"


def wants_frames(estimator: Any, X: Any) -> bool:
    """Whether it would miss a frame's categories, or has a ColumnTransformer that needs names."""
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    is_frame = hasattr(X, "iloc") and X.ndim == 2
    has_categories = is_frame and any(dtype.name == "category" for dtype in X.dtypes)
    for part in (estimator, *parts):
        if has_categories and _reads_categories(part):
            return True
        for *_, columns in part.transformers if isinstance(part, compose.ColumnTransformer) else ():
            keys = [columns.start, columns.stop] if isinstance(columns, slice) else columns
            if isinstance(keys, compose.make_column_selector) or any(
                isinstance(key, str) for key in np.ravel(np.array(keys, object))
            ):
                return True
    return False


def note_names(estimator: Any, names: tuple[str, ...]) -> None:
    """As a fit on a frame would, so that it refuses a frame whose columns are in another order."""
    first = steps_of(estimator)[0]
    if _package(first) == "sklearn" and not hasattr(type(first), "feature_names_in_"):
        first.feature_names_in_ = np.array(names, object)


def why_not_counts(estimator: Any) -> str | None:
    """Why counts as weights, with 0 for the other rows, would give another model."""
    if type(estimator) not in (*TREES, *FORESTS, *BOOSTING):
        return f"{name_of(estimator)} is not known to ignore rows of weight zero"
    return why_settings_see_all_rows(estimator)


def why_settings_see_all_rows(estimator: Any) -> str | None:
    if not isinstance(estimator, (*TREES, *FORESTS, *BOOSTING)):
        return None
    settings, found = estimator.get_params(deep=False), []
    if isinstance(settings.get("class_weight"), str):
        found.append(f'class_weight="{estimator.class_weight}"')
    for name in ("min_samples_leaf", "min_samples_split"):
        if isinstance(settings.get(name), (float, np.floating)):
            found.append(f"a fraction for {name}")
    found += [name for name in ("oob_score", "n_iter_no_change") if settings.get(name)]
    if settings.get("max_samples") is not None and not forests_draw_by_weight():
        found.append("the forest's max_samples")
    if settings.get("init") not in (None, "zero"):
        found.append("an estimator as init")
    if found:
        return f"{found[0]} would count the rows that are left out"
    if settings.get("loss") in ("absolute_error", "huber", "quantile"):
        return f'loss="{estimator.loss}" takes other quantiles of weighted rows than of repeats'
    return None


def why_not_moments(estimator: Any, weighted: bool) -> str | None:
    *before, last = steps_of(estimator)
    if before and type(before[0]) is impute.SimpleImputer:
        imputer = before.pop(0)
        missing = imputer.missing_values
        is_nan = isinstance(missing, numbers.Real) and missing != missing
        if imputer.strategy != "mean" or imputer.add_indicator or not is_nan:
            return "only a SimpleImputer that puts the mean for NaN can be fitted from moments"
    kinds = [type(step) for step in before]
    if type(last) not in LEAST_SQUARES or kinds not in ([], [preprocessing.StandardScaler]):
        return f"{name_of(estimator)} is not known to depend on means and covariances alone"
    if getattr(last, "solver", "auto") not in ("auto", "cholesky", "svd"):
        return f'solver="{last.solver}" stops at a point that depends on the single rows'
    if type(last) is linear_model.LinearRegression and last.positive and last.fit_intercept:
        return "with positive=True it would take the rounding in a constant feature for data"
    if not isinstance(getattr(last, "precompute", False), (bool, str)):
        return "a matrix as precompute belongs to the single rows"
    if needs_row_count(last) and (weighted or last.compute_score):
        what = "sample_weight" if weighted else "compute_score"
        return f"with {what}, this release's BayesianRidge counts the single rows"
    return None


def why_not_flat(estimator: Any) -> str | None:
    if type(estimator) in GRADIENT_METHODS:
        if estimator.solver in ("lbfgs", "newton-cg"):
            return None
        return f'solver="{estimator.solver}" copies its rows or jumps between them'
    if type(estimator) in ONLINE_METHODS:
        return "with shuffle=True it jumps between the rows" if estimator.shuffle else None
    if is_histogram_booster(estimator):
        return None
    return f"{name_of(estimator)} is not known to read its rows in order"


def repeats_are_weights(estimator: Any) -> bool:
    if type(estimator) not in (*KERNEL_METHODS, *GRADIENT_METHODS):
        return False
    settings = estimator.get_params(deep=False)
    by_row = settings.get("probability") is True or settings.get("kernel") == "precomputed"
    return not by_row and not isinstance(settings.get("class_weight"), str)


def working_type(estimator: Any, stored: np.dtype[Any]) -> np.dtype[Any]:
    """The type to which it would convert its input, by a copy of its own."""
    kind: Any = type(estimator)
    if is_histogram_booster(estimator):
        return stored if stored in (np.float32, np.float64) else np.dtype(np.float32)
    if why_not_flat(estimator) is None:
        keeps = stored == np.float32 and _keeps_float32(kind, getattr(estimator, "solver", None))
        return stored if keeps else np.dtype(np.float64)
    return np.dtype(np.float64) if kind in (svm.SVC, svm.SVR) else stored


def weight_arguments(estimator: Any, weights: Any) -> dict[str, Any]:
    """The keywords of `fit` for these weights. Each step that takes them gets them."""
    if weights is None:
        return {}
    if not isinstance(estimator, pipeline.Pipeline):
        return {"sample_weight": weights}
    return {
        f"{name}__{keyword}": weights
        for name, step in estimator.steps
        if isinstance(step, pipeline.Pipeline)
        or (hasattr(step, "fit") and has_fit_parameter(step, "sample_weight"))
        for keyword in weight_arguments(step, weights)
    }


def check_takes_weights(estimator: Any) -> None:
    parameters = inspect.signature(estimator.fit).parameters.values()
    if any(it.kind is it.VAR_KEYWORD for it in parameters) and not hasattr(estimator, "steps"):
        return  # it passes them on, as a search does
    while isinstance(estimator, pipeline.Pipeline):
        estimator = estimator.steps[-1][1]
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InvalidError(f"the fit of {name_of(estimator)} takes no sample_weight; leave it out")


@contextlib.contextmanager
def with_settings(estimator: Any, **settings: Any) -> Iterator[None]:
    """Changes settings for the time of a fit."""
    before = {name: getattr(estimator, name) for name in settings}
    if settings:
        estimator.set_params(**settings)
    try:
        yield
    finally:
        if settings:
            estimator.set_params(**before)


# Releases of scikit-learn differ in the following. A fit on four rows tells which one this is.
_X, _Y = np.array([[0.0], [1], [2], [4]]), np.array([1, 2, 1, 2])


def _try_fit(estimator: Any, X: Any, y: Any, **weights: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(X, y, **weights)


@functools.cache
def _keeps_float32(kind: Any, solver: str | None) -> bool:
    estimator = kind(random_state=0) if solver is None else kind(solver=solver)
    return bool(_try_fit(estimator, _X.astype(np.float32), _Y).coef_.dtype == np.float32)


@functools.cache
def forests_draw_by_weight() -> bool:
    """Older ones draw from all rows alike, and then multiply by the weights."""
    forest = ensemble.RandomForestRegressor(1, random_state=0)
    _try_fit(forest, _X, _Y, sample_weight=np.full(4, 0.25))
    return bool(forest.estimators_[0].tree_.weighted_n_node_samples[0] == 4)


def needs_row_count(estimator: Any) -> bool:
    """Whether it takes the number of rows from their shape, and not from their weights."""
    return isinstance(estimator, linear_model.BayesianRidge) and not _bayes_sums_weights()


@functools.cache
def _bayes_sums_weights() -> bool:
    weighted = _try_fit(linear_model.BayesianRidge(), _X, _Y, sample_weight=np.full(4, 3.0))
    repeated = _try_fit(linear_model.BayesianRidge(), _X.repeat(3, axis=0), _Y.repeat(3))
    return bool(np.isclose(weighted.alpha_, repeated.alpha_))
