import gc
import os
import pickle
import warnings
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import shmds

pytest.importorskip("sklearn")

from joblib.externals.loky import get_reusable_executor
from shmds.sklearn import BaggingClassifier, BaggingRegressor, cross_val_score, cross_validate
from shmds.sklearn._estimators import TREES
from shmds.sklearn._table import Table
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks


def table(rows=600, features=5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features)).astype(np.float32)
    amount = 3.0 * X[:, 0] - X[:, 1] + random.normal(size=rows) / 4
    return {"X": X, "amount": amount, "kind": np.digitize(amount, [-1, 1])}


@pytest.fixture
def workers():
    """Ends joblib's workers afterwards, since they keep this test's SHMDS_DIR."""
    yield
    get_reusable_executor().shutdown(wait=True)


@parametrize_with_checks([BaggingClassifier(n_estimators=3), BaggingRegressor(n_estimators=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", TREES)
def test_a_counted_estimator_ignores_whatever_is_in_the_other_rows(kind):
    data = table()
    y = data["kind"] if is_classifier(kind()) else data["amount"]
    keep = np.arange(600) % 3 > 0
    spoilt_X = np.where(keep[:, None], data["X"], np.float32("nan"))
    spoilt_X[0] = 1e30
    spoilt_y = np.where(keep, y, 77 if is_classifier(kind()) else np.nan)
    ensemble = (BaggingClassifier if is_classifier(kind()) else BaggingRegressor)(
        kind(max_depth=6, max_features="sqrt", min_samples_leaf=3), 3, random_state=5
    )
    ds = shmds.create(None, {"X": spoilt_X, "y": spoilt_y})
    model = clone(ensemble).fit(ds["X"], ds["y"], rows=ds.rows.where(keep))

    for number, member in enumerate(model.estimators_):
        counts = ds.rows.where(keep).bootstrap(5, number).counts()
        drawn = counts > 0
        alone = clone(member).fit(data["X"][drawn], y[drawn], sample_weight=counts[drawn])
        assert np.array_equal(member.tree_.threshold, alone.tree_.threshold)
        assert np.array_equal(member.predict(data["X"]), alone.predict(data["X"]))


def test_counted_members_copy_no_rows_and_others_warn_that_they_do():
    ds = shmds.create(None, table(40_000, 256))
    stump = DecisionTreeRegressor(max_depth=1, max_features=2)
    with warnings.catch_warnings(), shmds.watch(ds, limit=0.25):
        warnings.simplefilter("error")
        BaggingRegressor(stump, 2).fit(ds, "amount")
        cross_val_score(stump, ds, "amount", cv=2)
    with pytest.warns(shmds.Warning, match="gathers a private copy.*LinearRegression"):
        BaggingRegressor(LinearRegression(), 1, max_samples=500).fit(ds, "amount")


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (DecisionTreeClassifier(max_depth=2, class_weight="balanced"), "balanced"),
        (DecisionTreeClassifier(max_depth=2, min_samples_leaf=0.1), "min_samples_leaf"),
        (type("Subclass", (DecisionTreeClassifier,), {})(max_depth=2), "Subclass"),
    ],
)
def test_trees_whose_settings_see_the_other_rows_gather(member, cause):
    ds = shmds.create(None, table(3000, 100))
    with pytest.warns(shmds.Warning, match=cause):
        model = BaggingClassifier(member, 1, random_state=1).fit(ds, "kind", rows=ds.rows[:300])
    bag = ds.rows[:300].bootstrap(1, 0).indices()
    alone = clone(model.estimators_[0]).fit(ds["X"][bag], ds["kind"][bag])
    assert np.array_equal(model.estimators_[0].tree_.value, alone.tree_.value)


def test_other_types_are_converted_once_with_a_warning(segments):
    data = table(3000, 100)
    ds = shmds.create(None, {**data, "X": data["X"].astype("float64")})
    model = BaggingClassifier(DecisionTreeClassifier(max_depth=2), 2, random_state=0)
    with pytest.warns(shmds.Warning, match="store them as float32"):
        converted = clone(model).fit(ds["X"], ds["kind"])
    direct = model.fit(data["X"], data["kind"])
    assert np.array_equal(converted.predict_proba(ds), direct.predict_proba(data["X"]))
    assert len(list(segments.iterdir())) == 1


def test_a_view_that_has_become_a_plain_array_still_goes_to_workers_by_reference():
    ds = shmds.create(None, table())
    message = ForkingPickler.dumps(Table.of(np.asarray(ds["X"])[::2], "X"))
    assert len(message) < 1000
    assert np.array_equal(pickle.loads(message).values, ds["X"][::2])


def test_a_slice_that_cannot_be_flattened_in_place_warns_of_its_copy():
    data = table(3000, 200)
    ds = shmds.create(None, {"X": data["X"].reshape(-1, 10, 20)})
    model = BaggingRegressor(DecisionTreeRegressor(max_depth=1, max_features=1), 1)
    with pytest.warns(shmds.Warning, match="flattening.*1.1 MiB"):
        model.fit(ds["X"][:, :, :10], data["amount"])


def test_a_value_beyond_float32_is_refused_unless_its_row_is_left_out():
    X, y = np.array([[1e300], [1], [2]]), [0, 1, 2]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        BaggingRegressor().fit(X, y, rows=[1, 2])
    with np.errstate(over="ignore"), pytest.raises(ValueError, match="too large"):
        BaggingRegressor(random_state=0).fit(X, y)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_cross_validation_takes_the_default_cv_and_a_column_vector_as_scikit_learn_does():
    data, stump = table(), DecisionTreeClassifier(max_depth=1, random_state=0)
    scores = cross_val_score(stump, data["X"], data["kind"][:, None], cv=None)
    assert np.array_equal(scores, cross_val_score(stump, data["X"], data["kind"], cv=5))


def test_a_test_fold_cannot_leak_into_boosting():
    data = table()
    spoilt = {**data, "X": np.where(np.arange(600)[:, None] < 300, data["X"] * 50, data["X"])}
    booster = HistGradientBoostingRegressor(max_iter=3, max_bins=8)
    models = [
        cross_validate(booster, shmds.create(None, it), "amount", cv=2, return_estimator=True)
        for it in (data, spoilt)
    ]
    first, second = (it["estimator"][0].predict(data["X"]) for it in models)
    assert np.array_equal(first, second)


class Recorder(LinearRegression):
    def fit(self, X, y):
        self.pid_ = os.getpid()
        return super().fit(X, y)


@pytest.mark.usefixtures("workers")
def test_members_run_in_processes_and_give_the_same_model():
    data = table()
    ds = shmds.create(None, data)
    here = BaggingClassifier(n_estimators=4, random_state=3).fit(ds, "kind")
    for X in (ds, ds["X"], data["X"]):
        there = clone(here).set_params(n_jobs=2).fit(X, data["kind"])
        assert np.array_equal(here.predict_proba(ds), there.predict_proba(data["X"]))
    model = BaggingRegressor(Recorder(), 2, n_jobs=2).fit(ds, "amount")
    assert os.getpid() not in {member.pid_ for member in model.estimators_}


def test_out_of_bag_scores_and_spread_are_those_of_the_members():
    data = table()
    ds = shmds.create(None, data)
    rows = ds.rows[100:]
    model = BaggingRegressor(n_estimators=6, oob_score=True, random_state=9)
    model.fit(ds, "amount", rows=rows)
    each = np.array([member.predict(data["X"]) for member in model.estimators_])
    mean, spread = model.predict(ds, return_std=True)
    assert np.allclose(mean, each.mean(axis=0))
    assert np.allclose(spread, each.std(axis=0))

    unseen = np.array([rows.bootstrap(9, m).out_of_bag().counts() > 0 for m in range(6)])
    expected = np.ma.array(each, mask=~unseen).mean(axis=0)
    assert np.allclose(model.oob_prediction_, expected.filled(np.nan), equal_nan=True)
    assert np.isnan(model.oob_prediction_[:100]).all()
    truth = data["amount"][~expected.mask]
    error = ((expected.compressed() - truth) ** 2).mean() / truth.var()
    assert model.oob_score_ == pytest.approx(1 - error)
    first = model.estimators_[0].score(data["X"][unseen[0]], data["amount"][unseen[0]])
    assert model.oob_scores_[0] == pytest.approx(first)


def test_a_score_is_that_of_the_selected_rows():
    data = table()
    ds = shmds.create(None, data)
    model = BaggingClassifier(n_estimators=2, random_state=0).fit(ds, "kind", rows=ds.rows[:400])
    expected = (model.predict(ds) == data["kind"])[400:].mean()
    assert model.score(ds, "kind", rows=ds.rows[400:]) == expected < model.score(ds, "kind")
    assert model.score(ds["X"], ds["kind"], np.arange(600) >= 400) == expected


def test_a_class_that_a_bag_lacks_keeps_its_column():
    X = np.arange(30, dtype=np.float32)[:, None]
    y = np.array(["a"] + ["b"] * 14 + ["c"] * 15)
    for member in (None, RidgeClassifier()):
        model = BaggingClassifier(member, 8, random_state=0, oob_score=True).fit(X, y)
        assert {len(it.classes_) for it in model.estimators_} == {2, 3}
        assert list(model.predict([[5], [29]])) == ["b", "c"]
        assert model.oob_decision_function_.shape == (30, 3)
    stratified = BaggingClassifier(n_estimators=8, random_state=0).fit(X, y, stratify=y)
    assert {len(it.classes_) for it in stratified.estimators_} == {3}


def test_masked_rows_must_be_left_out_and_then_do_no_harm():
    data = table()
    missing = np.arange(600) % 7 == 0
    X = np.ma.array(data["X"], mask=np.outer(missing, [1, 0, 0, 0, 0]))
    ds = shmds.create(None, {"X": X, "y": np.ma.array(data["amount"], mask=np.roll(missing, 1))})
    with pytest.raises(ValueError, match="y is masked"):
        BaggingRegressor().fit(ds, "y")
    with pytest.raises(ValueError, match="NaN"):
        BaggingRegressor(LinearRegression()).fit(ds["X"], data["amount"])
    model = BaggingRegressor(oob_score=True, random_state=0)
    assert model.fit(ds["X"], ds["y"], rows=ds.rows.complete()).oob_score_ > 0.9


def test_a_fitted_model_pickles_without_the_dataset(segments):
    data = table(5000, 200)
    ds = shmds.create(None, data)
    member = DecisionTreeClassifier(max_depth=2, max_features=5)
    model = BaggingClassifier(member, 2, oob_score=True).fit(ds, "kind", rows=ds.rows[:4000])
    expected, saved = model.predict(ds), pickle.dumps(model)
    ds.close()
    gc.collect()
    assert list(segments.iterdir()) == []
    assert len(saved) < data["X"].nbytes / 10
    assert np.array_equal(pickle.loads(saved).predict(data["X"]), expected)


@pytest.mark.parametrize(
    ("estimator", "target", "scoring"),
    [
        (DecisionTreeRegressor(max_depth=4, random_state=0), "amount", None),
        (DecisionTreeClassifier(max_depth=3, random_state=0), "kind", ["accuracy", "roc_auc_ovr"]),
        (LogisticRegression(), "kind", "neg_log_loss"),
        (BaggingClassifier(n_estimators=3, random_state=0), "kind", None),
    ],
)
@pytest.mark.usefixtures("workers")
def test_cross_validation_scores_as_scikit_learn_does_on_copies(estimator, target, scoring):
    data = table()
    ds = shmds.create(None, data)
    rows, strata = ds.rows[50:], target if target == "kind" else None
    jobs = 2 if isinstance(scoring, list) else 1
    ours = cross_validate(
        estimator, ds, target, rows=rows, cv=3, seed=4, scoring=scoring, n_jobs=jobs
    )
    folds = [[side.indices() for side in rows.fold(k, 3, 4, strata)] for k in range(3)]
    theirs = model_selection.cross_validate(
        estimator, data["X"], data[target], cv=folds, scoring=scoring
    )
    given = cross_validate(estimator, data["X"], data[target], cv=folds, scoring=scoring)
    assert ours.keys() == theirs.keys()
    for name in set(ours) - {"fit_time", "score_time"}:
        assert ours[name] == pytest.approx(theirs[name])
        assert given[name] == pytest.approx(theirs[name])


def test_mistakes_are_named():
    ds = shmds.create(None, table())
    for call, cause in [
        (lambda: BaggingRegressor().fit(ds["X"][:300], ds["amount"]), "X has 300 rows"),
        (lambda: BaggingRegressor().fit(ds["X"][:9], ds["amount"][:9], ds.rows), "pass all of X"),
        (lambda: BaggingRegressor().fit(ds["X"], "amount"), "must be a dataset"),
        (lambda: BaggingRegressor().fit(ds, "amount", ds.rows[:0]), "no rows"),
        (lambda: BaggingRegressor(max_samples=0).fit(ds, "amount"), "max_samples"),
        (lambda: BaggingRegressor(n_estimators=0).fit(ds, "amount"), "n_estimators"),
        (lambda: cross_validate(LinearRegression(), ds, "amount", cv=1), "fold"),
        (lambda: cross_validate(LinearRegression(), ds, "amount", cv=[]), "no folds"),
        (lambda: cross_validate(LinearRegression(), ds, "amount", cv=[([1], [])]), "no selected"),
        (
            lambda: cross_validate(LinearRegression(), ds, "amount", rows=[5, 6], cv=[([0], [1])]),
            "row 0, which is not in rows",
        ),
    ]:
        with pytest.raises(shmds.InvalidError, match=cause):
            call()
