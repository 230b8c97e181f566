"""Ensembles whose members each learn from a bootstrap selection of the same rows."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn import base, metrics, tree, utils
from sklearn.utils import validation
from sklearn.utils.multiclass import check_classification_targets

from .._errors import InvalidError, warn
from .._rows import Rows
from ._fitting import Problem
from ._table import Table

if TYPE_CHECKING:
    from .._columns import Array

_SEED_LIMIT = 2**31 - 1


class _Bagging(base.MetaEstimatorMixin, base.BaseEstimator):  # type: ignore[misc]
    """What the two ensembles share. A member's *output* has a row for each row of its input: the
    probability of each class, or the one predicted number."""

    _default_estimator: Any
    _score: Any
    estimators_: list[Any]
    seed_: int

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float = 1.0,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        features: str = "X",
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.features = features

    def _member(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _more_tags(self) -> dict[str, bool]:  # before scikit-learn 1.6
        return {"allow_nan": self._member()._get_tags()["allow_nan"]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = utils.get_tags(self._member()).input_tags.allow_nan
        return tags

    def _table(self, X: Any, reset: bool) -> Table:
        check = getattr(validation, "validate_data", None) or type(self)._validate_data
        return Table.of(X, self.features, functools.partial(check, self, reset=reset))

    def _bag_size(self, rows: int) -> int:
        whole = isinstance(self.max_samples, numbers.Integral)
        if not isinstance(self.max_samples, numbers.Real) or not self.max_samples > 0:
            raise InvalidError(f"max_samples is {self.max_samples!r}; give a count or a share")
        return int(self.max_samples) if whole else max(int(self.max_samples * rows), 1)

    def _seeded_member(self, number: int) -> Any:
        member = base.clone(self._member())
        names = [name for name in sorted(member.get_params()) if name.endswith("random_state")]
        seeds = np.random.RandomState([self.seed_ >> 32, self.seed_ % 2**32, number])
        return member.set_params(**{name: int(seeds.randint(_SEED_LIMIT)) for name in names})

    def fit(self, X: Any, y: Any, rows: Any = None, stratify: Any = None) -> Any:
        """Fits the members on bootstrap samples of `rows`, by default all.

        `X` is a view, a dataset with the column `features`, or an ordinary array; with a dataset
        `y` and `stratify` may be columns' names. `rows` is a selection, row numbers or a boolean
        for each row. On a shard only this host's rows are used.
        """
        table = self._table(X, reset=True)
        rows = table.training_rows(rows)
        problem = Problem.of(self._member(), table, y, rows, effective_n_jobs(self.n_jobs) > 1)
        return self._fit(problem, rows, stratify)

    def _fit(self, problem: Problem, rows: Rows, stratify: Any = None) -> Any:
        if not isinstance(self.n_estimators, numbers.Integral) or self.n_estimators < 1:
            raise InvalidError(f"n_estimators is {self.n_estimators!r}; give 1 or more")
        self.n_features_in_ = problem.table.values.shape[1]
        self._learn_targets(problem, rows)

        # An integer is the bags' seed itself, so that ds.rows.bootstrap() gives them again.
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = utils.check_random_state(seed).randint(_SEED_LIMIT)
        self.seed_ = int(seed)
        first = rows.bootstrap(self.seed_, 0, self._bag_size(len(rows)), stratify)
        bags = [first.redraw(self.seed_, number) for number in range(self.n_estimators)]
        self.estimators_ = Parallel(self.n_jobs, prefer="processes")(
            delayed(problem.fit)(self._seeded_member(number), bag)
            for number, bag in enumerate(bags)
        )
        if self.oob_score:
            self._score_out_of_bag(problem, bags)
        return self

    def _learn_targets(self, problem: Problem, rows: Rows) -> None:
        pass

    def _output(self, member: Any, block: Array) -> Array:
        raise NotImplementedError

    def _predictions_from(self, outputs: Array) -> Array:
        raise NotImplementedError

    def _score_out_of_bag(self, problem: Problem, bags: list[Rows]) -> None:
        table, start = problem.table, problem.table.span.start
        sums = np.zeros((len(table.span), len(getattr(self, "classes_", [None]))))
        votes = np.zeros(len(table.span), np.int32)
        self.oob_scores_ = np.full(len(bags), np.nan)
        for number, (member, bag) in enumerate(zip(self.estimators_, bags)):
            unseen, predicted = bag.out_of_bag(), []
            for block in table.blocks(unseen):
                output = self._output(member, table.take(block))
                sums[block - start] += output
                votes[block - start] += 1
                predicted.append(self._predictions_from(output))
            if predicted:
                truth = problem.targets(unseen.indices())
                self.oob_scores_[number] = self._score(truth, np.concatenate(predicted))
        scored = np.flatnonzero(votes)
        sums /= np.where(votes > 0, votes, np.nan)[:, None]
        self._oob_outputs = sums
        self.oob_score_ = np.nan
        if len(scored):
            self.oob_score_ = self._score(
                problem.targets(scored + start), self._predictions_from(sums[scored])
            )
        else:
            warn("every row is in every bag, so there is no out-of-bag score")

    def _outputs(self, X: Any, rows: Any) -> Iterator[tuple[Array, Array]]:
        """The members' mean output and its standard deviation, a block of rows at a time."""
        validation.check_is_fitted(self, "estimators_")
        table = self._table(X, reset=False)
        chosen = table.selection(rows)
        if len(chosen) == 0:
            raise InvalidError("no rows are selected; there is nothing to predict")
        for block in map(table.take, table.blocks(chosen)):
            mean: Any = 0.0
            squares: Any = 0.0
            for count, member in enumerate(self.estimators_, 1):  # Welford's method
                output = self._output(member, block)
                deviation = output - mean
                mean = mean + deviation / count
                squares = squares + deviation * (output - mean)
            yield mean, np.sqrt(np.maximum(squares, 0) / len(self.estimators_))

    def score(self, X: Any, y: Any, sample_weight: Any = None, rows: Any = None) -> float:
        """Accuracy or R² on `rows`. `y` and `sample_weight` have an entry for every row of `X`."""
        validation.check_is_fitted(self, "estimators_")
        table = self._table(X, reset=False)
        chosen = table.selection(rows)
        predicted, numbers = self.predict(X, chosen), chosen.indices()
        truth = table.entries(y, "y", numbers)
        if sample_weight is not None:
            sample_weight = table.entries(sample_weight, "sample_weight", numbers)
        return float(self._score(truth, predicted, sample_weight=sample_weight))

    def _mean_and_spread(self, X: Any, rows: Any) -> tuple[Array, Array]:
        means, spreads = zip(*self._outputs(X, rows))
        return np.concatenate(means), np.concatenate(spreads)


class BaggingClassifier(base.ClassifierMixin, _Bagging):  # type: ignore[misc]
    """Averages the class probabilities of `n_estimators` clones of `estimator`, by default a tree.

    Each learns from `max_samples` draws, a count or a share of the rows, in one of `n_jobs`
    processes. A fitted model has `estimators_`, `classes_` and `seed_`; with `oob_score` also
    `oob_score_`, each member's own in `oob_scores_`, and `oob_decision_function_`, which is NaN
    for rows that no member left out. It refers to no dataset.
    """

    _default_estimator = tree.DecisionTreeClassifier
    _score = staticmethod(metrics.accuracy_score)
    score = _Bagging.score  # not the mixin's

    def _learn_targets(self, problem: Problem, rows: Rows) -> None:
        labels = problem.targets(rows.indices())
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)

    def _output(self, member: Any, block: Array) -> Array:
        chances = np.zeros((len(block), len(self.classes_)))
        if hasattr(member, "predict_proba"):  # its bag may have lacked a class
            chances[:, np.searchsorted(self.classes_, member.classes_)] = member.predict_proba(
                block
            )
        else:
            chances[
                np.arange(len(block)), np.searchsorted(self.classes_, member.predict(block))
            ] = 1
        return chances

    def _predictions_from(self, outputs: Array) -> Array:
        return self.classes_[outputs.argmax(axis=1)]  # type: ignore[no-any-return]

    @property
    def oob_decision_function_(self) -> Array:
        return self._oob_outputs

    def predict(self, X: Any, rows: Any = None) -> Array:
        """The likeliest class of each of `rows`, which on a shard may be on any host."""
        return np.concatenate([self._predictions_from(mean) for mean, _ in self._outputs(X, rows)])

    def predict_proba(self, X: Any, rows: Any = None, return_std: bool = False) -> Any:
        """Each class's probability; with `return_std` also its spread between the members."""
        mean, spread = self._mean_and_spread(X, rows)
        return (mean, spread) if return_std else mean


class BaggingRegressor(base.RegressorMixin, _Bagging):  # type: ignore[misc]
    """Averages the predictions of `n_estimators` clones of `estimator`, by default a tree.

    It is like `BaggingClassifier`, with R² as the score and `oob_prediction_` for each row.
    """

    _default_estimator = tree.DecisionTreeRegressor
    _score = staticmethod(metrics.r2_score)
    score = _Bagging.score  # not the mixin's

    def _output(self, member: Any, block: Array) -> Array:
        return np.asarray(member.predict(block), np.float64).reshape(-1, 1)

    def _predictions_from(self, outputs: Array) -> Array:
        return outputs[:, 0]

    @property
    def oob_prediction_(self) -> Array:
        return self._predictions_from(self._oob_outputs)

    def predict(self, X: Any, rows: Any = None, return_std: bool = False) -> Any:
        """The members' mean for each of `rows`; with `return_std` also their spread."""
        mean, spread = map(self._predictions_from, self._mean_and_spread(X, rows))
        return (mean, spread) if return_std else mean
