"""Cross-validation, searches and importances give what scikit-learn's give on X[rows]."""

import os
import pickle

import numpy as np
import pytest
import shmds

pytest.importorskip("sklearn")

from samples import table
from shmds.sklearn import (
    BaggingClassifier,
    BaggingRegressor,
    GridSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    fit,
    permutation_importance,
)
from sklearn import inspection, model_selection
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.fixture
def given():
    """A dataset, a shuffled selection outside of which it holds garbage, and the rows' copies."""
    data = table()
    data.update(X=data["X"].astype(float), site=np.arange(600) // 40, w=np.arange(600.0) % 3 + 1)
    data["X"][:90] = data["amount"][:90] = np.nan
    ds = shmds.create(None, data)
    rows = ds.rows[90:].shuffle(1, 0)
    return ds, rows, {name: values[rows.indices()] for name, values in data.items()}


class BySign:
    def get_n_splits(self):
        return 2

    def split(self, X, y, groups):
        sides = np.flatnonzero(X[:, 2] > 0), np.flatnonzero(X[:, 2] <= 0)
        return [sides, sides[::-1]]


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.StratifiedShuffleSplit(2, random_state=0),
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(2),
        BySign(),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_a_splitter_splits_the_selected_rows(given, cv):
    ds, rows, copy = given
    model, options = LogisticRegression(), {"cv": cv, "return_train_score": True}
    ours = cross_validate(model, ds, "kind", rows=rows, groups="site", **options)
    theirs = model_selection.cross_validate(
        model, copy["X"], copy["kind"], groups=copy["site"], **options
    )
    for name in ("test_score", "train_score"):
        assert np.array_equal(ours[name], theirs[name])


def test_weights_go_to_the_fits(given):
    ds, rows, copy = given
    cv, X, y = model_selection.KFold(2), copy["X"], copy["amount"]
    expected = [
        Ridge(300).fit(X[train], y[train], copy["w"][train]).score(X[test], y[test])
        for train, test in cv.split(X)
    ]
    found = cross_val_score(Ridge(300), ds, "amount", rows=rows, cv=cv, sample_weight="w")
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (Ridge(), "predict"),
        (LogisticRegression(), "decision_function"),
        (DecisionTreeClassifier(max_depth=2, random_state=0), "predict_proba"),
        (BaggingClassifier(LogisticRegression(), 2, random_state=0), "predict_proba"),
    ],
)
def test_each_row_is_predicted_by_the_fold_that_left_it_out(given, estimator, method):
    ds, rows, copy = given
    y = "kind" if is_classifier(estimator) else "amount"
    options = {"cv": model_selection.KFold(3, shuffle=True, random_state=0), "method": method}
    ours = cross_val_predict(estimator, ds, y, rows=rows, **options)
    assert np.allclose(
        ours, model_selection.cross_val_predict(estimator, copy["X"], copy[y], **options)
    )


def test_predictions_follow_repeated_rows_and_keep_the_column_of_an_absent_class():
    X, y = np.arange(9.0)[:, None], np.array([0, 1, 1, 1, 2, 2, 1, 2, 2])
    rows = [8, 0, 3, 8, 1, 2, 4, 5, 6, 7]
    options = {"rows": rows, "cv": 3, "stratify": False, "method": "predict_proba"}
    chances = cross_val_predict(LogisticRegression(), X, y, **options)
    assert (chances.shape, chances[1, 0]) == ((10, 3), 0)
    assert np.array_equal(chances[0], chances[3])
    assert np.allclose(chances.sum(axis=1), 1)
    with pytest.raises(shmds.InvalidError, match="each selected row once"):
        cross_val_predict(Ridge(), X, y, cv=model_selection.ShuffleSplit(2, random_state=0))


@pytest.mark.usefixtures("workers")
def test_permutation_importances_are_scikit_learns(given, monkeypatch):
    monkeypatch.setattr("shmds.sklearn._table._BLOCK_ELEMENTS", 1000)
    ds, rows, copy = given
    options = {"n_repeats": 2, "random_state": 4, "scoring": ["r2", "neg_mean_absolute_error"]}
    for model, jobs in (Ridge(), 2), (BaggingRegressor(n_estimators=2), 1):
        fit(model, ds, "amount", rows=rows)
        ours = permutation_importance(
            model, ds, "amount", rows=rows, sample_weight="w", n_jobs=jobs, **options
        )
        theirs = inspection.permutation_importance(
            model, copy["X"], copy["amount"], sample_weight=copy["w"], **options
        )
        for score in options["scoring"]:
            for name, expected in theirs[score].items():
                assert np.allclose(ours[score][name], expected)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [100.0, 1.0, 1e4]}),
        (
            make_pipeline(Ridge()),
            [
                {"ridge": [SVR()], "ridge__C": [0.1, 1.0]},
                {"ridge": [KNeighborsRegressor(), Ridge()]},
            ],
        ),
        (BaggingRegressor(Ridge(), 2, random_state=0), {"max_features": [2, 5]}),
        (LogisticRegression(), {"C": [1e-3, 1.0]}),
    ],
)
def test_a_search_finds_what_scikit_learns_finds(given, estimator, grid):
    ds, rows, copy = given
    y = "kind" if is_classifier(estimator) else "amount"
    options = {"cv": model_selection.KFold(3), "return_train_score": True}
    ours = clone(GridSearchCV(estimator, grid, **options)).fit(ds, y, rows)
    theirs = model_selection.GridSearchCV(estimator, grid, **options).fit(copy["X"], copy[y])

    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for name, expected in theirs.cv_results_.items():
        if name.endswith("_score"):
            assert ours.cv_results_[name] == pytest.approx(expected, abs=1e-9), name
        elif name.startswith("param_"):
            assert str(ours.cv_results_[name].tolist()) == str(expected.tolist())
    assert (ours.best_index_, ours.n_splits_) == (theirs.best_index_, 3)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert is_classifier(ours) == is_classifier(theirs)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
    ours = pickle.loads(pickle.dumps(ours))
    assert np.allclose(ours.predict(ds, rows), theirs.predict(copy["X"]))
    assert ours.predict(ds, rows[:0]).shape == (0,)
    assert ours.score(ds, y, rows) == pytest.approx(theirs.score(copy["X"], copy[y]))


def test_a_search_survives_a_failing_candidate_and_refits_by_the_named_score(given):
    ds, rows, _ = given
    grid, scoring = {"max_depth": [-1, 1, 4]}, ["r2", "neg_mean_squared_error"]
    search = GridSearchCV(DecisionTreeRegressor(), grid, cv=2, scoring=scoring, refit="r2")
    with pytest.warns(FitFailedWarning, match="2 of 6 fits failed.*max_depth"):
        search.fit(ds, "amount", rows)
    assert list(search.cv_results_["rank_test_r2"]) == [3, 2, 1]
    assert search.best_estimator_.get_depth() == search.best_params_["max_depth"] == 4
    for change, cause in [
        ({"error_score": "raise"}, "max_depth"),
        ({"refit": True}, "refit must name"),
        ({"param_grid": {"max_depth": [-1]}}, "all 2 fits failed"),
    ]:
        with pytest.raises(ValueError, match=cause):
            clone(search).set_params(**change).fit(ds, "amount", rows)


class Scribbler(RegressorMixin, BaseEstimator):
    """Notes which files its rows lie in and which exist, and then overwrites the rows."""

    def __init__(self, log=None, number=0):
        self.log, self.number = log, number

    def fit(self, X, y):
        with open("/proc/self/maps") as maps:
            lines = [line.split() for line in maps]
        bounds = [[int(it, 16) for it in line[0].split("-")] for line in lines]
        (line,) = [it for it, (a, b) in zip(lines, bounds) if a <= X.ctypes.data < b]
        with open(self.log, "a") as log:
            print(line[4], len(os.listdir(os.environ["SHMDS_DIR"])), X.sum(), file=log)
        X[...] = 0
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.usefixtures("workers")
@pytest.mark.parametrize("jobs", [1, 2])
def test_candidates_share_one_copy_of_a_fold_which_goes_after_its_last_fit(
    tmp_path, segments, jobs
):
    data = table(3000, 100)
    ds, log = shmds.create(None, data), tmp_path / "log"
    search = GridSearchCV(Scribbler(log), {"number": range(4)}, cv=3, n_jobs=jobs, refit=False)
    with pytest.warns(shmds.Warning, match="candidates share a copy.*781.2 KiB"):
        search.fit(ds, "amount")
    fits = [line.split() for line in log.read_text().splitlines()]
    assert len(fits) == 12
    for fold in range(3):
        ((inode, files, total),) = set(map(tuple, fits[4 * fold : 4 * fold + 4]))
        assert (inode != "0", files) == (True, "2")
        assert np.float32(total) == data["X"][ds.rows.fold(fold, 3)[0].indices()].sum()
    assert len(list(segments.iterdir())) == 1


def test_a_column_transformer_gets_the_names_of_a_frame_or_of_named_columns():
    pandas = pytest.importorskip("pandas")
    data = table()
    soil = np.array(["clay", "loam", "sand"], object)[data["kind"]]
    frame = pandas.DataFrame({"a": data["X"][:, 0], "soil": soil, "b": data["X"][:, 1]})
    y, cv = data["amount"], model_selection.KFold(3)
    ds = shmds.create(None, frame.assign(y=y), compact=True)
    scale = StandardScaler(), ["b", "a"]
    for steps, columns in (
        ([scale], ["a", "b"]),
        ([scale, (OneHotEncoder(), ["soil"])], list(frame)),
    ):
        model = make_pipeline(make_column_transformer(*steps), Ridge(100))
        part = frame[columns]
        expected = model_selection.cross_val_score(model, part, y, cv=cv)
        assert cross_val_score(model, part, y, cv=cv) == pytest.approx(expected)
        assert cross_val_score(model, ds, "y", cv=cv, features=columns) == pytest.approx(expected)
        search = GridSearchCV(model, {}, cv=cv, features=columns).fit(ds, "y")
        assert search.best_score_ == pytest.approx(expected.mean())
        assert np.allclose(search.predict(frame), model.fit(part, y).predict(part))

        bagged = BaggingRegressor(model, 2, features=columns, oob_score=True).fit(ds, "y")
        assert np.allclose(bagged.predict(frame), bagged.predict(ds))
        theirs = inspection.permutation_importance(model, part, y, n_repeats=1, random_state=0)
        ours = permutation_importance(model, ds, "y", features=columns, n_repeats=1, random_state=0)
        assert np.allclose(ours.importances, theirs.importances, atol=1e-5)


def test_an_ensemble_that_comes_out_of_a_search_or_a_fold_reads_the_features_of_its_fit():
    data = table()
    ds = shmds.create(None, {"X": data["X"][::-1], "Z": data["X"], "y": data["X"][:, 0]})
    bagged = BaggingRegressor(Ridge(), 2, random_state=0)
    search = GridSearchCV(bagged, {}, cv=2, features="Z").fit(ds, "y")
    folds = cross_validate(bagged, ds, "y", cv=2, features="Z", return_estimator=True)
    for model in search.best_estimator_, *folds["estimator"]:
        assert model.score(ds, "y") > 0.99


@pytest.mark.parametrize("searches", [False, True])
def test_codes_that_stand_for_other_labels_are_refused(searches):
    pandas = pytest.importorskip("pandas")

    def frame(cities):
        return pandas.DataFrame({"city": pandas.Categorical(cities * 9), "x": cities * 9})

    def fitted(features, y):
        model = BaggingClassifier(random_state=0, features=features)
        return (GridSearchCV(model, {}, cv=2) if searches else model).fit(train, y)

    train, fewer, other = (
        shmds.create(None, frame(it), compact=True) for it in ([10, 20, 30], [10, 20], [20, 30])
    )
    by_city, of_city = fitted(["city"], "x"), fitted(["x"], "city")
    assert by_city.score(fewer, "x") == of_city.score(fewer, "city") == 1
    for call in (
        lambda: by_city.predict(other),
        lambda: by_city.predict(frame([10, 20, 30])),
        lambda: of_city.score(other, "city"),
        lambda: permutation_importance(of_city, other, "city"),
    ):
        with pytest.raises(shmds.InvalidError, match=r"learnt from codes for \[10, 20, 30\]"):
            call()


def test_slips_that_would_spoil_a_model_are_named():
    ds = shmds.create(None, {"a": [1.0, 2, 3], "y": [1.0, 2, 4]})
    with pytest.raises(shmds.InvalidError, match="among the features"):
        fit(Ridge(), ds, "y", features=["a", "y"])
    with pytest.warns(shmds.Warning, match="for a mask"):
        fit(Ridge(), ds, "y", features=["a"], rows=[1, 0, 1])


def test_weights_reach_an_estimator_that_passes_them_on():
    data = table()
    X, y, weights = data["X"], data["amount"], np.arange(len(data["X"])) % 3
    ours = fit(TransformedTargetRegressor(Ridge()), X, y, sample_weight=weights)
    expected = Ridge().fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(ours.regressor_.coef_, expected.coef_, 1e-4)
