"""Each estimator, by each route: it ignores the other rows, and learns what X[rows] teaches."""

import importlib.util
import os
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
import shmds

pytest.importorskip("sklearn")

from samples import table
from shmds.sklearn import BaggingRegressor, cross_validate, explain, fit
from shmds.sklearn import _estimators as known
from sklearn import ensemble, svm, tree
from sklearn import linear_model as linear
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytestmark = pytest.mark.filterwarnings(
    "ignore::shmds.Warning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

SMALL = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
COUNTED = [
    *(kind(max_depth=3, random_state=0) for kind in known.TREES),
    *(kind(**SMALL, bootstrap=False, max_features=1.0) for kind in known.FORESTS),
    *(kind(**{**SMALL, "max_depth": 2}) for kind in known.BOOSTING),
]
DRAWING = [
    *(kind(**SMALL, bootstrap=True, max_features=1.0) for kind in known.FORESTS),
    *(kind(**{**SMALL, "max_depth": 1}, subsample=0.5) for kind in known.BOOSTING),
]
LEAST_SQUARES = [
    linear.LinearRegression(),
    linear.LinearRegression(fit_intercept=False, positive=True),
    linear.Ridge(50),
    linear.Ridge(50, fit_intercept=False, solver="svd"),
    linear.Lasso(0.1),
    linear.ElasticNet(0.1, selection="random", random_state=0),
    linear.BayesianRidge(),
    linear.BayesianRidge(fit_intercept=False),
]
LEAST_SQUARES += [make_pipeline(StandardScaler(), it) for it in LEAST_SQUARES]
PASSES = [
    linear.LogisticRegression(solver="newton-cg", max_iter=2),
    *(kind(max_iter=5) for kind in known.GRADIENT_METHODS),
    *(kind(shuffle=False, max_iter=2, random_state=0) for kind in known.ONLINE_METHODS),
]
# Debian has neither; test_newest.py insists on both.
for package, names in known.HISTOGRAM_BOOSTERS.items():
    if importlib.util.find_spec(package):
        quiet = {"verbose": -1} if package == "lightgbm" else {}
        module = importlib.import_module(package)
        PASSES += [getattr(module, name)(**SMALL, **quiet, max_bin=15, n_jobs=1) for name in names]
KERNELS = [svm.SVR(tol=1e-7), svm.SVC(tol=1e-7), KernelRidge(kernel="rbf")]
OTHERS = [KNeighborsRegressor(), ensemble.HistGradientBoostingRegressor(max_iter=3)]


def cases(estimators, route, tolerance=0, size=(900, 5)):
    return [pytest.param(it, route, tolerance, size, id=known.name_of(it)) for it in estimators]


class Data:
    """A bag of two thirds of the rows, and datasets whose other rows hold one thing or another."""

    def __init__(self, estimator, size=(900, 5), dtype="float64"):
        data = table(*size)
        self.X = (data["X"] * np.linspace(1, 2, size[1]) + 0.5).astype(dtype)
        self.y = data["kind"] if is_classifier(estimator) else np.exp(data["amount"] / 8)
        self.w = np.random.default_rng(3).integers(1, 4, size[0]) / 2
        self.keep = np.arange(size[0]) % 3 > 0
        self.rows = shmds.Rows.sequence(size[0]).where(self.keep).bootstrap(1, 0)
        self.bag = self.rows.indices()

    def dataset(self, garbage=None):
        columns = {"X": self.X.copy(), "y": self.y.copy(), "w": self.w.copy()}
        if garbage is not None:
            other = np.bincount(self.bag, minlength=len(self.y)) == 0
            columns["X"][other], columns["w"][other] = garbage, np.nan
            columns["y"][other] = 77 if self.y.dtype.kind == "i" else np.nan
        return shmds.create(None, columns)

    def outputs(self, model):
        for method in ("decision_function", "predict_proba", "predict"):
            if hasattr(model, method):
                return getattr(model, method)(self.X[self.bag[:300]])


def assert_unchanged(data, spoilt, model):
    """Boosting adds up in an order that depends on where the zeros are."""
    rounding = 1e-12 if isinstance(model, known.BOOSTING) else 0
    np.testing.assert_allclose(data.outputs(spoilt), data.outputs(model), 0, rounding)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("estimator", "route", "tolerance", "size"),
    [
        *cases(COUNTED, "counts", 1e-9),
        *cases(LEAST_SQUARES, "moments", 1e-9),
        *cases(PASSES, "flat", 1e-9, (6600, 48)),  # a smaller selection is gathered
        *cases(KERNELS, "copy", 1e-4, (300, 5)),
        *cases(OTHERS, "copy"),
    ],
)
def test_the_model_is_that_of_the_selected_rows_whatever_the_others_hold(
    estimator, route, tolerance, size, weighted
):
    weighted = weighted and not isinstance(estimator, KNeighborsRegressor)
    data = Data(estimator, size)
    given = {"rows": data.rows, "sample_weight": "w" if weighted else None}
    if weighted and known.needs_row_count(known.steps_of(estimator)[-1]):
        route = "copy"
    weights = known.weight_arguments(estimator, data.w[data.bag] if weighted else None)
    expected = clone(estimator).fit(data.X[data.bag], data.y[data.bag], **weights)

    ds = data.dataset()
    assert explain(estimator, ds, **given).route == route
    model = fit(clone(estimator), ds, "y", **given)
    assert type(model) is type(estimator)
    assert str(model.get_params()) == str(expected.get_params())
    np.testing.assert_allclose(data.outputs(model), data.outputs(expected), 0, tolerance)
    for garbage in (np.nan,) if route == "flat" else (np.nan, -1e30):
        spoilt = fit(clone(estimator), data.dataset(garbage), "y", **given)
        assert_unchanged(data, spoilt, model)


@pytest.mark.parametrize("route", ["flat", "copy"])
@pytest.mark.parametrize("estimator", COUNTED + DRAWING + LEAST_SQUARES, ids=known.name_of)
def test_a_view_or_a_copy_that_is_asked_for_gives_exactly_the_model_of_the_rows(
    estimator, route, monkeypatch
):
    monkeypatch.setattr("shmds.sklearn._fitting._SMALLEST_FLAT_VIEW", 0)
    data = Data(estimator)
    model = fit(clone(estimator), data.dataset(np.nan), "y", rows=data.rows, route=route)
    expected = clone(estimator).fit(data.X[data.bag], data.y[data.bag])
    assert np.array_equal(data.outputs(model), data.outputs(expected))


@pytest.mark.parametrize("estimator", DRAWING, ids=known.name_of)
def test_ensembles_that_draw_rows_draw_others_but_only_selected_ones(estimator):
    estimator = clone(estimator).set_params(n_estimators=12)
    data = Data(estimator)
    ds = data.dataset()
    assert explain(estimator, ds, rows=data.rows).route == "counts"
    model = fit(clone(estimator), ds, "y", rows=data.rows)
    spoilt = fit(clone(estimator), data.dataset(-1e30), "y", rows=data.rows)
    assert_unchanged(data, spoilt, model)

    expected = clone(estimator).fit(data.X[data.bag], data.y[data.bag])
    other = data.X[~data.keep], data.y[~data.keep]
    assert model.score(*other) == pytest.approx(expected.score(*other), abs=0.08)
    drawn = [
        np.mean([it.tree_.weighted_n_node_samples[0] for it in np.ravel(each.estimators_)])
        for each in (model, expected)
    ]
    assert drawn[0] == pytest.approx(drawn[1], rel=0.05)

    failing = explain(estimator, data.dataset(np.nan), rows=data.rows)
    assert (failing.route, "checks every row" in failing.reason) == ("copy", True)
    spoilt = [
        fit(clone(estimator), data.dataset(it), "y", rows=data.rows) for it in (np.nan, np.inf)
    ]
    assert np.array_equal(*map(data.outputs, spoilt))


@pytest.mark.parametrize("dtype", ["float32", "int16", "bool"])
@pytest.mark.parametrize("estimator", PASSES, ids=known.name_of)
def test_a_flat_view_has_the_type_that_its_estimator_would_convert_to(
    estimator, dtype, monkeypatch
):
    monkeypatch.setattr("shmds.sklearn._fitting._SMALLEST_FLAT_VIEW", 0)
    data = Data(estimator, dtype=dtype)
    model = fit(clone(estimator), data.dataset(), "y", rows=data.rows, route="flat")
    expected = clone(estimator).fit(data.X[data.bag], data.y[data.bag])
    np.testing.assert_allclose(data.outputs(model), data.outputs(expected), 1e-9, 1e-9)


def hard_features(kind, rows=5000):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 6))
    if kind == "far from zero":
        X += 1e5
    elif kind == "unlike scales":
        X *= 10.0 ** np.arange(-2, 4)
    elif kind == "constant":
        X[:, 2:4] = 0.1, 0
    elif kind == "nearly dependent":
        X[:, 2] = X[:, 3] + 1e-5 * X[:, 2]
    elif kind == "one-hot":
        X[:, 2:] = np.eye(4)[random.integers(0, 4, rows)]
    return X, (X - X.mean(axis=0)) @ (1 / np.maximum(X.std(axis=0), 1e-3)) + random.normal(
        size=rows
    )


@pytest.mark.parametrize(
    "kind", ["far from zero", "unlike scales", "constant", "nearly dependent", "one-hot"]
)
def test_moments_lose_no_digits_on_hard_features(kind):
    X, y = hard_features(kind)
    ds = shmds.create(None, {"X": X, "y": y})
    centered = X - X.mean(axis=0)
    exact = np.linalg.lstsq(centered, y - y.mean(), 1e-10)[0]
    model = fit(linear.LinearRegression(), ds, "y", route="moments")
    np.testing.assert_allclose(model.predict(X), centered @ exact + y.mean(), 0, 1e-7)
    if kind != "one-hot":  # whose coefficients are not unique
        np.testing.assert_allclose(model.coef_, exact, 1e-7, 1e-9)
    for last in (linear.Ridge(), linear.BayesianRidge()):
        steps = make_pipeline(StandardScaler(), last)
        ours, theirs = fit(clone(steps), ds, "y"), steps.fit(X, y)
        np.testing.assert_allclose(ours[0].scale_, theirs[0].scale_, 1e-9)
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), 0, 1e-7)


def test_moments_ignore_what_rows_of_weight_zero_hold(monkeypatch):
    monkeypatch.setattr("shmds.sklearn._table._BLOCK_ELEMENTS", 1)
    X, y = hard_features("unlike scales")
    expected = linear.Ridge().fit(X[3500:], y[3500:]).coef_
    X[:3500], weights = -3.4e38, np.arange(len(X)) >= 3500
    model = fit(linear.Ridge(), X, y, sample_weight=weights, route="moments")
    np.testing.assert_allclose(model.coef_, expected, 1e-9)


def test_a_forest_keeps_nothing_for_each_row_of_the_dataset():
    data = table(100_000, 2)
    forest = ensemble.RandomForestRegressor(1, max_depth=1)
    fit(forest, shmds.create(None, data), "amount", rows=range(500), route="counts")
    assert len(pickle.dumps(forest)) < 10_000


@pytest.mark.parametrize("model", [linear.Ridge(), make_pipeline(StandardScaler(), linear.Ridge())])
@pytest.mark.filterwarnings("ignore:The feature names")
def test_a_model_that_was_fitted_on_a_frame_refuses_its_columns_in_another_order(model):
    X, y = hard_features("unlike scales")
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcdef"))
    model = fit(clone(model), frame, y)
    assert model.score(frame, y) > 0.7
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("fedcba")])


def test_a_booster_gets_a_frames_categories():
    lightgbm, pandas = pytest.importorskip("lightgbm"), pytest.importorskip("pandas")
    codes = np.random.default_rng(0).integers(40, size=2000)
    frame, y = pandas.DataFrame({"kind": pandas.Categorical(codes)}), codes % 2
    model = lightgbm.LGBMClassifier(n_estimators=5, num_leaves=2, min_data_per_group=5, verbose=-1)
    assert cross_validate(model, frame, y, cv=2)["test_score"].min() > 0.95
    assert fit(model, frame, y).score(frame, y) == 1


def test_bayesian_ridge_from_moments_is_as_sure_as_from_the_rows():
    X, y = hard_features("unlike scales")
    ours, theirs = fit(linear.BayesianRidge(), X, y), linear.BayesianRidge().fit(X, y)
    assert ours.n_iter_ == theirs.n_iter_
    np.testing.assert_allclose([ours.alpha_, ours.lambda_], [theirs.alpha_, theirs.lambda_], 1e-8)
    np.testing.assert_allclose(*(it.predict(X, return_std=True)[1] for it in (ours, theirs)), 1e-8)


def test_moments_read_the_rows_once_and_float32_as_float64():
    data = table(3000)
    ds = shmds.create(None, data)
    model = fit(linear.Ridge(), ds, data["amount"])
    assert ds.stats()["local_rows"] == 3000
    expected = linear.Ridge().fit(data["X"].astype(float), data["amount"])
    np.testing.assert_allclose(model.coef_, expected.coef_, 1e-10)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("keep_empty", [False, True])
def test_an_imputer_before_moments_learns_the_means_of_the_selected_rows(keep_empty):
    imputer = SimpleImputer(keep_empty_features=keep_empty)
    steps = make_pipeline(imputer, StandardScaler(), linear.Ridge())
    data = Data(steps)
    missing = np.random.default_rng(1).random(data.X.shape) < [0.1, 0.3, 0, 1, 0]
    X = np.ma.array(np.where(data.keep[:, None], data.X, 1e30), mask=missing)
    ds = shmds.create(None, {"X": X, "y": data.y})
    data.X[missing] = np.nan
    model = fit(clone(steps), ds, "y", rows=data.rows, route="moments")
    steps.fit(data.X[data.bag], data.y[data.bag])
    np.testing.assert_allclose(data.outputs(model), data.outputs(steps), 1e-9)
    with pytest.raises(ValueError, match="contains NaN"):
        fit(linear.Ridge(), ds, "y", rows=data.rows, route="moments")


@pytest.mark.parametrize(
    ("estimator", "route", "cause"),
    [
        (ensemble.RandomForestRegressor(oob_score=True), "counts", "oob_score"),
        (ensemble.RandomForestClassifier(class_weight="balanced_subsample"), "counts", "balanced"),
        (ensemble.ExtraTreesRegressor(min_samples_split=0.1), "counts", "min_samples_split"),
        (ensemble.GradientBoostingRegressor(n_iter_no_change=2), "counts", "n_iter_no_change"),
        (ensemble.GradientBoostingRegressor(init=linear.Ridge()), "counts", "init"),
        (ensemble.GradientBoostingRegressor(loss="huber"), "counts", "huber"),
        (ensemble.HistGradientBoostingRegressor(), "counts", "not known"),
        (linear.Ridge(solver="sag"), "moments", "sag"),
        (linear.LinearRegression(positive=True), "moments", "positive"),
        (linear.RidgeCV(), "moments", "not known"),
        (make_pipeline(SimpleImputer(strategy="median"), linear.Ridge()), "moments", "mean"),
    ],
    ids=str,
)
def test_an_unsafe_route_is_not_taken_even_if_it_is_asked_for(estimator, route, cause):
    ds = shmds.create(None, table())
    found = explain(estimator, ds)
    assert (found.route, cause in found.reason) == ("copy", True)
    with pytest.raises(shmds.InvalidError, match=f'cannot take route="{route}".*{cause}'):
        fit(estimator, ds, "kind", route=route)


class WeightedMean(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.shape_, self.shared_ = X.shape, shmds.is_shared(X)
        self.mean_ = np.average(np.column_stack([X, y]), axis=0, weights=sample_weight)
        return self


def test_users_choose_the_route_of_their_own_estimator():
    data = Data(WeightedMean(), (6000, 48), "float32")
    ds = data.dataset(1e30)
    expected = np.column_stack([data.X, data.y])[data.bag].mean(axis=0)
    assert explain(WeightedMean(), ds).route == "copy"
    for route, rows in {"counts": 6000, "moments": 98, "flat": 4000, "copy": 4000}.items():
        model = fit(WeightedMean(), ds, "y", rows=data.rows, route=route)
        assert (model.shape_, model.shared_) == ((rows, 48), route == "counts")
        np.testing.assert_allclose(model.mean_, expected, 1e-9)


def test_a_kernel_method_gets_each_row_once_and_the_warning_has_the_size_and_a_remedy():
    data = Data(svm.SVR(), (600, 256))
    ds, different = data.dataset(), len(set(data.bag))
    size = f"{different * 2} KiB"
    with pytest.warns(shmds.Warning, match=f"private copy.*{size}: SVR.*a lower max_samples"):
        model = fit(svm.SVR(), ds, "y", rows=data.rows)
    assert model.shape_fit_ == (different, 256)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit(svm.SVR(), ds, "y", rows=data.rows, route="copy")


@pytest.mark.parametrize(
    ("member", "dtype", "better"),
    [
        (ensemble.RandomForestRegressor(2, max_depth=1, max_features=1), "float32", "counts"),
        (linear.Ridge(), "float32", "moments"),
        (svm.SVR(max_iter=5), "float64", "auto"),
        (linear.TweedieRegressor(), "float64", "auto"),
    ],
)
def test_the_default_of_bagging_names_a_route_that_would_change_its_model(member, dtype, better):
    data = Data(member, (3000, 100), dtype)
    ds, model = data.dataset(), BaggingRegressor(member, 1, max_samples=900, random_state=0)
    assert explain(model, ds).route == "copy"
    with pytest.warns(shmds.Warning, match=f'route="{better}"'):
        model.fit(ds, "y")
    bag = ds.rows.bootstrap(0, 0, 900).indices()
    expected = clone(model.estimators_[0]).fit(data.X[bag], data.y[bag])
    assert np.array_equal(data.outputs(model.estimators_[0]), data.outputs(expected))


def test_the_default_of_bagging_and_of_cross_validation_takes_the_routes_that_keep_the_model():
    ds = Data(linear.Ridge(), (3000, 100)).dataset()
    online = linear.SGDRegressor(shuffle=False, max_iter=2, tol=None)
    for member, route in (linear.Ridge(), "moments"), (online, "flat"):
        assert explain(BaggingRegressor(member), ds).route == route
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model = BaggingRegressor(member, 1, random_state=0).fit(ds, "y")
            cross_validate(member, ds, "y", cv=2)
        bag = ds.rows.bootstrap(0, 0).indices()
        expected = clone(member).fit(ds["X"][bag], ds["y"][bag]).coef_
        np.testing.assert_allclose(
            model.estimators_[0].coef_, expected, 0, 1e-12 * (route != "flat")
        )


def test_no_route_but_copy_allocates_the_rows():
    data = table(40_000, 128)
    ds = shmds.create(None, data)
    few = {"max_depth": 1, "max_features": 1}
    shares = {}
    for estimator in (
        ensemble.RandomForestRegressor(1, **few),
        ensemble.GradientBoostingRegressor(n_estimators=1, **few),
        make_pipeline(StandardScaler(), linear.BayesianRidge()),
        linear.LogisticRegression(max_iter=1),
        KNeighborsRegressor(),
    ):
        tracemalloc.start()
        fit(estimator, ds, "kind", rows=ds.rows.bootstrap(0, 0))
        shares[explain(estimator, ds).route] = tracemalloc.get_traced_memory()[1] / data["X"].nbytes
        tracemalloc.stop()
        assert shares.get("copy", 1) >= 1
        assert all(share < 0.5 for route, share in shares.items() if route != "copy"), shares
    assert len(shares) == 4


class Rereader(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        before = shmds.memory_report("process")["private_bytes"]
        self.sums_ = {X[:, 0].sum() for _ in range(36)}
        self.growth_ = shmds.memory_report("process")["private_bytes"] - before
        return self


def test_a_flat_view_stays_small_however_many_passes_there_are(monkeypatch):
    monkeypatch.setattr("shmds.sklearn._fitting._FLAT_BUDGET", 8 << 20)
    ds = shmds.create(None, table(2000, 128))
    model = fit(Rereader(), ds, "amount", rows=ds.rows.bootstrap(0, 0, 80_000), route="flat")
    assert len(model.sums_) == 1
    assert model.growth_ < 80_000 * 512 / 2


def test_a_copy_that_cannot_fit_is_refused_before_it_is_made():
    ds = shmds.create(None, table(10, 1 << 20))
    rows = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // (4 << 20) + 1
    with pytest.raises(shmds.NoMemoryError, match=r"is free.*max_samples"):
        BaggingRegressor(KNeighborsRegressor(), 1, max_samples=rows).fit(ds, "amount")


FIT_TREES = """
import os, sys, shmds, shmds.sklearn
from sklearn.tree import DecisionTreeRegressor

class Waiting(DecisionTreeRegressor):
    def fit(self, X, y, sample_weight):
        print(X.dtype, shmds.is_shared(X), flush=True)
        sys.stdin.readline()
        return super().fit(X, y, sample_weight)

ds = shmds.open("train")
X = ds if sys.argv[1] == "dataset" else ds["X"]
shmds.sklearn.BaggingRegressor(Waiting(max_depth=1), 1, route="counts").fit(X, ds["amount"])
"""


def test_four_processes_that_fit_trees_on_float64_share_one_float32_matrix(segments):
    data = table()
    with shmds.create("train", {**data, "X": data["X"].astype(float)}):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        forms = ["dataset", "view"] * 2
        jobs = [subprocess.Popen([sys.executable, "-c", FIT_TREES, it], **pipes) for it in forms]
        lines, during = [job.stdout.readline() for job in jobs], len(list(segments.iterdir()))
        for job in jobs:
            job.communicate("\n")
        assert lines == ["float32 True\n"] * 4
        assert [job.returncode for job in jobs] == [0] * 4
        assert (during, len(list(segments.iterdir()))) == (2, 1)


def test_different_slices_of_a_column_do_not_share_a_matrix():
    data = table()
    ds = shmds.create(None, {"X": data["X"].astype(float)})
    stump = tree.DecisionTreeRegressor(max_depth=1)

    class Outer(WeightedMean):
        def fit(self, X, y, sample_weight):
            self.inner_ = fit(stump, ds["X"][:, 1::-1], y)

    assert fit(Outer(), ds["X"][:, :2], data["amount"], route="counts").inner_.tree_.feature[0] == 1


@pytest.mark.parametrize(
    "member", [it for it in PASSES if not is_classifier(it)], ids=known.name_of
)
def test_bagged_members_on_flat_views_of_some_features_are_those_of_their_bags(member):
    data = Data(member, (4200, 96))
    ds = data.dataset()
    model = BaggingRegressor(member, 1, max_features=0.5, random_state=1, route="flat")
    model.fit(ds, "y", data.keep)
    features, bag = model.estimators_features_[0], data.bag
    X = np.ascontiguousarray(data.X[:, features])
    expected = clone(model.estimators_[0]).fit(X[bag], data.y[bag])
    np.testing.assert_allclose(model.predict(ds), expected.predict(X), 1e-12)


WITHOUT_FLAT_VIEWS = """
import os, numpy as np, pytest, shmds, shmds.sklearn
from sklearn.linear_model import SGDRegressor

ds = shmds.create(None, {"X": np.ones((2, 1 << 17)), "y": np.ones(2)})
model = SGDRegressor(shuffle=False, max_iter=1, tol=None)
with pytest.warns(shmds.Warning, match="flat view"):
    assert shmds.sklearn.fit(model, ds, "y", rows=[1, 0]).coef_.shape == (1 << 17,)
rows = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // (1 << 20) + 1
with pytest.raises(shmds.NoMemoryError, match="flat views are forbidden"):
    shmds.sklearn.fit(model, ds, "y", rows=ds.rows.bootstrap(0, 0, rows))
"""


def test_where_flat_views_are_forbidden_the_rows_are_copied_if_they_fit(build_dir):
    forbid = build_dir / "tests/flat/forbid"
    subprocess.run([forbid, sys.executable, "-c", WITHOUT_FLAT_VIEWS], check=True)
