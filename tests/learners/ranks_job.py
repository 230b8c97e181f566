"""What each rank of test_ranks.py runs: ranks_job.py FUNCTION. It saves the function's result."""

import os
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import shmds
from samples import table
from shmds import sklearn as ours
from sklearn import ensemble, linear_model, model_selection, neighbors, svm, tree

NAMES = ["a", "b", "c"]


def ordered():
    """Sorted by `place`, so that each host's rows follow another rule, and lack a class."""
    data = table(1200, 3)
    X, place = data["X"].astype(float), np.arange(1200)
    y = np.where(place < 600, 1, 0.0) * data["amount"] + X[:, 2]
    return {"X": X, "y": y, "kind": place // 400, "w": place % 3 + 1.0, **dict(zip(NAMES, X.T))}


class Noting(linear_model.Ridge):
    def fit(self, X, y):
        self.rank_ = int(os.environ.get("SHMDS_RANK", "0"))
        return super().fit(X, y)


class Failing(linear_model.Ridge):
    def fit(self, X, y):
        if os.environ["SHMDS_RANK"] == "1":
            raise ZeroDivisionError("only here")
        return super().fit(X, y)


class OddError(Exception):
    """No other rank can make one from its text."""

    def __init__(self, first, second):
        super().__init__(first)


def score_but_on_rank_1(model, X, y):
    if os.environ["SHMDS_RANK"] == "1":
        raise OddError("only here", 2)
    return 1


def learn(ds, group):
    """Results that must not depend on the ranks or the hosts."""
    ours._fitting._SMALLEST_FLAT_VIEW = 0
    rows, found = ds.rows[50:], {}
    common = {"oob_score": True, "random_state": 3, "group": group, "route": "auto"}
    few = {"n_estimators": 2, "max_depth": 3}
    for name, member, options in [
        ("tree", tree.DecisionTreeRegressor(max_depth=4), {}),
        ("extra trees", ensemble.ExtraTreesRegressor(**few), {"max_features": 2}),
        ("boosting", ensemble.GradientBoostingRegressor(**few), {}),
        ("ridge", linear_model.Ridge(), {"features": NAMES}),
        ("svr", svm.SVR(), {"max_samples": 100}),
    ]:
        model = ours.BaggingRegressor(member, 4, **common, **options)
        model.fit(ds, "y", rows, sample_weight="w")
        found[name] = model.predict_quantiles(ds, [0, 0.5, 1])
        found[f"{name} out of bag"] = [model.oob_score_, *model.oob_scores_, *model.oob_prediction_]
    for features in ("X", NAMES):
        model = ours.BaggingClassifier(linear_model.LogisticRegression(), 2, features=features)
        model.set_params(**common).fit(ds, "kind", rows, stratify="kind")
        found[f"logistic {features}"] = [*model.predict_proba(ds).ravel(), model.oob_score_]

    ridge, folds = linear_model.Ridge(), {"rows": rows, "cv": 4, "seed": 1}
    found["scores"] = ours.cross_val_score(ridge, ds, "y", **folds, group=group)
    found["predictions"] = ours.cross_val_predict(ridge, ds, "y", **folds, group=group)
    bagged = ours.BaggingRegressor(ridge, 2, random_state=0, group=group)
    found["members shared"] = ours.cross_val_score(
        bagged, ds, "y", **folds, n_jobs=2 if group else 1
    )
    found["folds shared"] = ours.cross_val_score(bagged, ds, "y", **folds, group=group)
    for name, estimator, grid in [
        ("search", neighbors.KNeighborsRegressor(), {"n_neighbors": [1, 9]}),
        ("bagged search", bagged, {"estimator__alpha": [1e4, 1]}),
    ]:
        search = ours.GridSearchCV(estimator, grid, cv=2, seed=1, group=group).fit(ds, "y", rows)
        found[name] = [*search.cv_results_["mean_test_score"], *search.predict(ds)]
    found["one"] = ours.fit(ridge, ds, "y", rows=rows).coef_
    falls = ours.permutation_importance(ridge, ds, "y", n_repeats=1, random_state=0, group=group)
    found["importances"] = falls.importances
    return found


def learn_trees(ds, group):
    model = ours.BaggingRegressor(None, 3, oob_score=True, random_state=0, group=group)
    return model.set_params(features=NAMES).fit(ds, "y").oob_prediction_


def error_of(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def on_a_shard(group):
    part = slice(*[0, 250, 600, 1200][group.rank :][:2])
    ds = shmds.create(None, {k: v[part] for k, v in ordered().items()}, group=group, layout="shard")
    result = {"same": learn(ds, group)}
    for layout in ("shard", "replicate"):  # the second host of this shard has no rows
        other = shmds.create(None, None if group.rank else ordered(), group=group, layout=layout)
        result[layout] = learn_trees(other, group)

    model = ours.BaggingRegressor(Noting(), 5, group=group).fit(ds, "y")
    scores = ours.cross_validate(Noting(), ds, "y", cv=4, return_estimator=True, group=group)
    result["owners"] = [
        [it.rank_ for it in each] for each in (model.estimators_, scores["estimator"])
    ]
    result["unseeded"] = model.predict(ds)

    ridge = linear_model.Ridge()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result["scores"] = {
            rows_from: ours.cross_val_score(ridge, ds, "y", seed=1, rows_from=rows_from).mean()
            for rows_from in (None, "local", "all")
        }
        ours.BaggingRegressor(ridge, 1).fit(ds, "y", ds.rows.local())
        ours.BaggingRegressor(ridge, 1).fit(ds, "y")
    result["warnings"] = [str(it.message) for it in caught if it.category is shmds.Warning]
    local = ours.BaggingClassifier(n_estimators=6, oob_score=True, rows_from="local", group=group)
    local.fit(ds, "kind")
    result["local"] = [list(it.classes_) for it in local.estimators_[:3]], list(local.classes_)
    result["local votes"] = local.oob_decision_function_

    # Only host 0 has a gap, so only host 1 converts its rows for counts.
    gaps = np.where(np.arange(1200)[part, None] == 0, np.nan, ordered()["X"][part])
    uneven = shmds.create(None, {"X": gaps}, group=group, layout="shard")
    mixed = ours.BaggingRegressor(None, 3, max_samples=9, rows_from="local", group=group)
    mixed.set_params(random_state=0).fit(uneven, ordered()["y"])
    result["mixed"] = [it.tree_.weighted_n_node_samples[0] for it in mixed.estimators_]

    shuffled = model_selection.KFold(2, shuffle=True, random_state=group.rank)
    result["errors"] = [
        error_of(lambda: ours.BaggingRegressor(Failing(), group=group).fit(ds, "y")),
        error_of(lambda: ours.BaggingRegressor(group=group).fit(ds, "y", ds.rows[group.rank :])),
        error_of(lambda: ours.cross_val_score(ridge, ds, "y", cv=shuffled, group=group)),
        error_of(lambda: ours.BaggingRegressor(group=group, route="counts").fit(ds, "y")),
        error_of(lambda: ours.BaggingRegressor(group=group).fit(ds.local("X"), ds.local("y"))),
    ]
    own = ours.fit(ridge, ds, "y", rows=ds.rows[: 300 * (group.rank + 1)])
    bagged = ours.BaggingRegressor(ridge, 3, group=group)
    result["disagreements"] = [
        error_of(lambda: ours.permutation_importance(own, ds, "y", group=group)),
        error_of(lambda: ours.GridSearchCV(bagged, {}, rows_from="local").fit(ds, "y")),
        error_of(lambda: ours.GridSearchCV(bagged, {}, scoring=score_but_on_rank_1).fit(ds, "y")),
    ]
    result["local predictions"] = len(ours.cross_val_predict(ridge, ds, "y", rows_from="local"))
    return result


TILES, TILE_ROWS, WIDTH = 150, 1000, 512


def large(group):
    """587 MiB. Without a group it is on one host."""
    rank, size = (group.rank, group.size) if group else (0, 1)
    tiles = range(TILES * rank // size, TILES * (rank + 1) // size)
    where = {"group": group, "layout": "shard"} if group else {}
    columns = {"X": ("float64", (WIDTH,)), "y": "float64", "kind": "bool"}
    with shmds.build(None, part_rows=len(tiles) * TILE_ROWS, columns=columns, **where) as draft:
        for place, number in enumerate(tiles):
            part = slice(place * TILE_ROWS, (place + 1) * TILE_ROWS)
            X = np.random.default_rng(number).random(out=draft["X"][part])
            y = draft["y"][part] = X[:, 0] + X[:, 1] * number / TILES
            draft["kind"][part] = y > 0.75
    return draft.dataset


def learn_large(ds, group):
    common, found = {"oob_score": True, "random_state": 0, "group": group}, []
    stump = tree.DecisionTreeRegressor(max_depth=2, max_features=50)
    logistic = linear_model.LogisticRegression(max_iter=1)
    for model, y in [
        (ours.BaggingRegressor(linear_model.Ridge(), 2, max_features=100, **common), "y"),
        (ours.BaggingClassifier(logistic, 2, route="flat", **common), "kind"),
        (ours.BaggingRegressor(stump, 2, max_samples=2000, **common), "y"),
    ]:
        model.fit(ds, y)
        found += [model.oob_score_, *model.predict(ds, ds.rows[::500])]
    return found


def under_a_cap(group):
    warnings.simplefilter("ignore")
    ds = large(group)
    return {
        "same": learn_large(ds, group),
        "errors": [
            error_of(lambda it=it: ours.BaggingRegressor(it, 2, group=group).fit(ds, "y"))
            for it in (svm.SVR(), tree.DecisionTreeRegressor(), neighbors.KNeighborsRegressor())
        ],
    }


if __name__ == "__main__":
    import ranks_job  # so that pickles name this module

    group = shmds.Group()
    Path(f"result{group.rank}").write_bytes(pickle.dumps(getattr(ranks_job, sys.argv[1])(group)))
    group.barrier()
