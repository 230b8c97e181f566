import gc
import os
import pickle
import warnings
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import shmds

pytest.importorskip("sklearn")

from samples import table
from shmds.sklearn import BaggingClassifier, BaggingRegressor, cross_val_score, cross_validate
from shmds.sklearn._estimators import TREES
from shmds.sklearn._table import Table
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDRegressor
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

# As for scikit-learn's own bagging: a bag of repeated rows is another bag.
EXCUSED = "check_sample_weight_equivalence_on_dense_data"


@parametrize_with_checks([BaggingClassifier(n_estimators=3), BaggingRegressor(n_estimators=3)])
def test_estimator_checks(estimator, check):
    if check.func.__name__ == EXCUSED:
        with pytest.raises(AssertionError):
            check(estimator)
    else:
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
        BaggingRegressor(LinearRegression(), 1, max_samples=2000).fit(ds, "amount")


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
        (lambda: BaggingRegressor().fit(table()["X"], "amount"), "must be a dataset"),
        (lambda: BaggingRegressor().fit(ds, "amount", ds.rows[:0]), "no rows"),
        (lambda: BaggingRegressor(max_samples=0).fit(ds, "amount"), "max_samples"),
        (lambda: BaggingRegressor(n_estimators=0).fit(ds, "amount"), "n_estimators"),
        (lambda: BaggingRegressor(max_features=6).fit(ds, "amount"), "X has only 5"),
        (lambda: BaggingRegressor(route="fast").fit(ds, "amount"), "one of auto, counts"),
        (lambda: BaggingRegressor(rows_from="here").fit(ds, "amount"), "rows_from"),
        (lambda: BaggingRegressor(group=4).fit(ds, "amount"), "give a shmds.Group"),
        (lambda: BaggingRegressor(features=[0, 1]).fit(ds, "amount"), "list of names"),
        (lambda: BaggingRegressor(features=["X", "kind"]).fit(ds, "amount"), "name alone"),
        (lambda: BaggingRegressor().fit(ds, "kind", sample_weight="amount"), "negative"),
        (lambda: BaggingRegressor(Recorder()).fit(ds, "kind", sample_weight="kind"), "takes no"),
        (lambda: BaggingRegressor().fit(ds, "kind").predict_quantiles(ds, [5]), "from 0 to 1"),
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


@pytest.mark.parametrize("member", [DecisionTreeRegressor(max_depth=3), LinearRegression()])
@pytest.mark.parametrize("shape", [(6,), (2, 3)])
def test_members_learn_their_own_features_with_the_weights_times_the_counts(member, shape):
    data = table(features=6)
    X, weights = data["X"].astype(float), np.random.default_rng(1).integers(1, 4, 600)
    ds = shmds.create(None, {"X": X.reshape(-1, *shape), "y": data["amount"], "w": weights})
    model = BaggingRegressor(member, 4, max_features=0.5, oob_score=True, random_state=2)
    model.fit(ds, "y", sample_weight="w")

    assert len({tuple(features) for features in model.estimators_features_}) > 1
    each = []
    for number, features in enumerate(model.estimators_features_):
        bag = ds.rows.bootstrap(2, number).indices()
        alone = clone(model.estimators_[number])
        alone.fit(X[bag][:, features], data["amount"][bag], sample_weight=weights[bag])
        assert len(set(features)) == 3
        each.append(alone.predict(X[:, features]))
    assert np.allclose(model.predict(ds), np.mean(each, axis=0))
    unseen = ds.rows.bootstrap(2, 3).out_of_bag().indices()
    assert model.oob_scores_[3] == pytest.approx(r2_score(data["amount"][unseen], each[3][unseen]))


def test_importances_are_the_members_mean_under_the_features_own_numbers():
    data = table()
    model = BaggingRegressor(DecisionTreeRegressor(max_depth=3), 12, max_features=4, random_state=0)
    assert not hasattr(model, "feature_importances_")
    model.fit(data["X"][:, ::-1], data["amount"])
    each = np.zeros((12, 5))
    for row, member, features in zip(each, model.estimators_, model.estimators_features_):
        row[features] = member.feature_importances_
    assert np.allclose(model.feature_importances_, each.mean(axis=0))
    assert list(np.argsort(model.feature_importances_)[-2:]) == [3, 4]
    linear = BaggingRegressor(LinearRegression(), 1).fit(data["X"], data["amount"])
    assert not hasattr(linear, "feature_importances_")


def test_quantiles_are_those_of_the_members():
    data = table(3000, 200)  # several blocks
    ds = shmds.create(None, data)
    model = BaggingRegressor(DecisionTreeRegressor(max_depth=2, max_features=9), 7, random_state=0)
    model.fit(ds, "amount")
    each = [member.predict(data["X"][::-1]) for member in model.estimators_]
    found = model.predict_quantiles(ds, [0.05, 0.5, 0.95], rows=ds.rows[::-1])
    assert np.array_equal(found, np.quantile(each, [0.05, 0.5, 0.95], axis=0))


def test_an_empty_selection_has_empty_predictions():
    ds = shmds.create(None, table())
    none = ds.rows[:0]
    regressor = BaggingRegressor(n_estimators=1).fit(ds, "amount")
    classifier = BaggingClassifier(n_estimators=1).fit(ds, "kind")
    assert regressor.predict(ds, rows=[]).shape == (0,)
    assert [it.shape for it in regressor.predict(ds, none, return_std=True)] == [(0,), (0,)]
    assert regressor.predict_quantiles(ds, [0.1, 0.9], none).shape == (2, 0)
    assert classifier.predict(ds, none).dtype == classifier.classes_.dtype
    assert classifier.predict_proba(ds["X"], none).shape == (0, 3)


def test_named_columns_are_the_features_in_the_order_of_their_names():
    data = table()
    hidden = np.arange(600) % 50 == 0
    columns = {"a": data["X"][:, 0], "b": data["X"][:, 1].astype(float), "y": data["amount"]}
    ds = shmds.create(None, {**columns, "n": np.ma.array(data["kind"], mask=hidden)})
    matrix = np.column_stack([data["kind"], columns["b"], columns["a"]])
    for member in (None, LinearRegression(), SGDRegressor(shuffle=False), KNeighborsRegressor()):
        plain = BaggingRegressor(member, 2, random_state=0).fit(matrix, data["amount"], ~hidden)
        named = clone(plain).set_params(features=["n", "b", "a"]).fit(ds, "y", ds.rows.complete())
        assert list(named.feature_names_in_) == ["n", "b", "a"]
        assert np.allclose(named.predict(ds, ~hidden), plain.predict(matrix, ~hidden))
    with pytest.raises(shmds.InvalidError, match="those of the fit"):
        named.set_params(features=["a", "b", "n"]).predict(ds)


def test_bfloat16_is_learnt_by_its_values():
    data = table()
    source = shmds.create(None, {"X": data["X"], "y": data["amount"]})
    with shmds.build(None, 600, {"X": ("bfloat16", (5,)), "y": "bfloat16"}) as draft:
        for name in source:
            draft[name] = source.gather(name, source.rows, dtype="bfloat16")
    ds = draft.dataset
    X, y = (ds.gather(name, ds.rows, dtype="float32") for name in ds)
    for member in (None, LinearRegression(), SGDRegressor(shuffle=False)):
        model = BaggingRegressor(member, 2, random_state=0)
        for given, values in [
            ((ds, "y"), (X, y)),
            ((ds["X"], ds["y"]), (X, y)),
            ((ds["X"][9:, :2], ds["y"][9:]), (X[9:, :2], y[9:])),
            ((ds.flat("X", ds.rows[::2]), ds["y"][::2]), (X[::2], y[::2])),
        ]:
            expected = clone(model).fit(*values).predict(values[0])
            assert np.allclose(clone(model).fit(*given).predict(given[0]), expected, atol=1e-5)
            assert r2_score(values[1], expected) > 0.9


def test_a_view_without_its_mask_is_learnt_without_it():
    data = table()
    ds = shmds.create(None, {"X": np.ma.array(data["X"], mask=data["X"] > 2)})
    model = BaggingRegressor(LinearRegression(), 1).fit(ds["X"].data, data["amount"])
    assert np.isfinite(model.predict(ds["X"].data)).all()


def test_row_numbers_are_refused_where_scikit_learn_has_sliced_the_rows():
    data = table(1000)
    model = BaggingRegressor(n_estimators=1)
    search = model_selection.GridSearchCV(model, {"max_samples": [0.5]}, cv=4, error_score="raise")
    for rows in (np.arange(700), np.arange(1000) % 700, shmds.Rows.sequence(1000)[:700]):
        with pytest.raises(shmds.InvalidError, match=r"shmds\.sklearn\.GridSearchCV"):
            search.fit(data["X"], data["amount"], rows=rows)
    # Booleans are sliced with X, so they keep their meaning.
    keep = np.arange(1000) % 2 == 0
    search.fit(data["X"], np.where(keep, 1.0, 9.0), rows=keep)
    assert (search.predict(data["X"]) == 1).all()


def test_clones_share_a_group_and_pickles_drop_it(tmp_path):
    data, group = table(), shmds.Group(rank=0, size=1, rendezvous=tmp_path)
    model = clone(BaggingRegressor(n_estimators=2, group=group)).fit(data["X"], data["amount"])
    restored = pickle.loads(pickle.dumps(model))
    assert (model.group, restored.group) == (group, None)
    assert np.array_equal(restored.predict(data["X"]), model.predict(data["X"]))
