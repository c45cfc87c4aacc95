import os
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    StratifiedKFold,
    cross_val_score,
    cross_validate,
    learning_curve,
    train_test_split,
    validation_curve,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from rpsa_cvx import LCFS, RPSA, Items, SupervisedRPSA, Views, metrics, random_triplets
from rpsa_cvx.model_selection import (
    ItemKFold,
    PerView,
    component_scorers,
    held_out_scorer,
    rank_scorers,
    recognition_scorer,
    retrieval_scorer,
    triplet_scorer,
)
from tests.paired_data import paired_data

ARRAYS, Y = paired_data()
VIEWS = Views(ARRAYS)
CV = StratifiedKFold(3, shuffle=True, random_state=0)


def by_hand(model, splits, arrays=ARRAYS, y=Y):
    return [
        model.fit([X[train] for X in arrays], y[train]).score([X[test] for X in arrays], y[test])
        for train, test in splits
    ]


@pytest.mark.parametrize(("estimator", "name"), [(SupervisedRPSA, "C"), (LCFS, "lambda1")])
def test_searches_split_the_rows_of_all_views_together(estimator, name):
    views, y = paired_data(n=12, widths=(4, 3), classes=2, noise=2)
    values = [0.01, 0.5]
    expected = [by_hand(estimator(**{name: v}), CV.split(y, y), views, y) for v in values]
    search = GridSearchCV(estimator(), {name: values}, cv=CV).fit(Views(views), y)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], np.mean(expected, axis=1))
    assert len(search.transform(views)) == 2
    curve = validation_curve(
        estimator(), Views(views), y, param_name=name, param_range=values, cv=CV
    )
    np.testing.assert_allclose(curve[1], expected)


def test_learning_curve_and_train_test_split():
    _, _, scores = learning_curve(LCFS(), VIEWS, Y, train_sizes=[12, 40], cv=CV)
    expected = by_hand(LCFS(), ((train[:12], test) for train, test in CV.split(Y, Y)))
    np.testing.assert_allclose(scores[0], expected)
    train, _, rows, _ = train_test_split(VIEWS, np.arange(60), random_state=0)
    np.testing.assert_array_equal(train.view(1), ARRAYS[1][rows])


def test_groups_are_respected():
    groups = np.arange(60) // 10
    scores = cross_val_score(SupervisedRPSA(), VIEWS, Y, groups=groups, cv=GroupKFold(3))
    np.testing.assert_allclose(scores, by_hand(SupervisedRPSA(), GroupKFold(3).split(Y, Y, groups)))


def test_a_pipeline_learns_its_steps_per_view_and_per_fold():
    pipeline = make_pipeline(PerView(StandardScaler()), SupervisedRPSA(preprocessing=None))
    train = [X[:30] for X in ARRAYS]
    scaled = [(X - part.mean(0)) / part.std(0) for X, part in zip(ARRAYS, train, strict=True)]
    split = [(np.arange(30), np.arange(30, 60))]
    expected = by_hand(SupervisedRPSA(preprocessing=None), split, scaled)
    np.testing.assert_allclose(cross_val_score(pipeline, VIEWS, Y, cv=split), expected, atol=1e-3)


def test_per_view_keeps_names_and_gives_each_view_its_labels():
    views, y = {"a": ARRAYS[0][:30], "b": ARRAYS[1]}, [Y[:30], Y]
    step = PerView([SelectKBest(k=2), None])
    assert [X.shape for X in step.fit_transform(views, y).values()] == [(30, 2), (60, 4)]
    assert step.fit_transform(Items(views, y)).view("a").shape == (30, 2)
    with pytest.raises(ValueError, match="the views are"):
        step.transform({"b": ARRAYS[1], "a": ARRAYS[0]})


def test_per_view_keeps_labels_and_identifiers_from_its_transformers():
    y, clean = pd.Series(Y, name="kind"), [pd.DataFrame(X).add_prefix("x") for X in ARRAYS]
    leaky = [X.assign(kind=y) for X in clean]
    with pytest.warns(UserWarning, match="column 'kind' of view . holds the labels"):
        step = PerView(PCA(2)).fit(leaky, y)
    expected = PerView(PCA(2)).fit_transform(clean, y)
    for views in (leaky, clean):
        np.testing.assert_allclose(step.transform(views), expected)
    with pytest.raises(ValueError, match="looks like an identifier"):
        PerView(PCA(2)).fit([X.assign(sample_id=range(len(X))) for X in clean], y)


def test_fused_features_feed_a_classifier():
    fusion = make_pipeline(SupervisedRPSA(), FunctionTransformer(sum), KNeighborsClassifier(1))
    assert cross_val_score(fusion, VIEWS, Y, cv=CV).mean() > 0.9


def test_scorers():
    model = LCFS().fit(VIEWS, Y)
    a, b = model.transform(VIEWS)
    options = dict(metric="euclidean", interpolation="11point")
    assert retrieval_scorer(model, VIEWS, Y, **options) == model.score(VIEWS, Y, **options)
    rates = metrics.recognition_rate(a, b, Y, Y), metrics.recognition_rate(b, a, Y, Y)
    assert recognition_scorer(model, VIEWS, Y) == pytest.approx(np.mean(rates))
    triplets = random_triplets([Y, Y], 50_000, random_state=1)
    accuracy = metrics.triplet_accuracy([a, b], triplets)
    assert triplet_scorer(model, Items(VIEWS, triplets=triplets)) == accuracy
    assert triplet_scorer(model, VIEWS, Y) == pytest.approx(accuracy, abs=0.01)


@pytest.mark.filterwarnings("ignore:The scoring ")
def test_a_searchs_weights_go_to_the_fits_and_every_query_counts_the_same():
    scoring = rank_scorers([1]) | component_scorers([2]) | {"map": retrieval_scorer}
    scoring |= {"rest": held_out_scorer(VIEWS, Y), "triplets": triplet_scorer}
    weights, (train, test) = 1 + 9 * (Y == 0), next(CV.split(Y, Y))
    search = GridSearchCV(LCFS(), {}, cv=[(train, test)], scoring=scoring, refit=False)
    results = search.fit(VIEWS, Y, sample_weight=weights).cv_results_
    model = LCFS().fit(VIEWS[train], Y[train], weights[train])
    for name, scorer in scoring.items():
        assert results[f"mean_test_{name}"] == pytest.approx(scorer(model, VIEWS[test], Y[test]))
    assert results["mean_test_map"] != LCFS().fit(VIEWS[train], Y[train]).score(
        VIEWS[test], Y[test]
    )


def test_components_are_chosen_with_one_solve_a_fold(monkeypatch):
    def pipeline(k):
        return make_pipeline(PerView(PCA(4)), SupervisedRPSA(k))

    scorer = partial(retrieval_scorer, metric="euclidean")
    expected = {k: cross_val_score(pipeline(k), VIEWS, Y, cv=CV, scoring=scorer) for k in (1, 2)}
    fits, fit = [], SupervisedRPSA.fit
    monkeypatch.setattr(SupervisedRPSA, "fit", lambda *args: fits.append(1) or fit(*args))
    result = cross_validate(
        pipeline(None), VIEWS, Y, cv=CV, scoring=component_scorers([1, 2], scorer)
    )
    assert len(fits) == 3
    assert expected[1].mean() < expected[2].mean()
    for k, scores in expected.items():
        np.testing.assert_allclose(result[f"test_{k}_components"], scores)


@pytest.mark.parametrize("n_triplets", [30, 60])
def test_triplets_beside_a_fold_are_refused(n_triplets):
    triplets = random_triplets([Y[:20], Y[:20]], n_triplets)  # in range in every fold
    search = GridSearchCV(RPSA(), {"gamma1": [1]}, cv=CV, error_score="raise")
    with pytest.raises(ValueError, match=r"split Items\(views, triplets"):
        search.fit(VIEWS, Y, triplets=triplets)
    assert RPSA().fit(VIEWS[:20], triplets=triplets).solution_.converged


def test_item_folds_renumber_triplets():
    ids = [np.arange(20)[:, None], 20 + np.arange(40)[:, None]]
    triplets = random_triplets([Y[:20], Y[:40]], 2000)
    triplets = type(triplets)(triplets.rows, triplets.views, np.arange(2000))
    items, numbered = Items(ids, triplets=triplets), triplets.indices([20, 40])
    folds = list(ItemKFold().split(items))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
    for chosen in folds[0]:
        fold, whole = items[chosen], np.isin(numbered, chosen).all(axis=1)
        assert whole.sum() > 20
        pointed_at = np.vstack(fold.arrays).ravel()[fold.triplets.indices(fold.lengths)]
        np.testing.assert_array_equal(pointed_at, numbered[whole])
        np.testing.assert_array_equal(fold.triplets.weights, np.flatnonzero(whole))


@pytest.mark.parametrize(
    ("codes", "views"),
    [(np.eye(2), None), (sparse.eye_array(4), None), (np.eye(4, 3), None), (np.eye(4) + 1, [0])],
)
def test_item_folds_keep_codes_but_test_on_no_triplet_that_they_train_on(codes, views):
    n = codes.shape[0]
    triplets = np.array([[60, 61, 60 + n - 1], *([60, j, j + 1] for j in range(59))])
    items = Items([ARRAYS[0], codes], triplets=triplets)
    for train, test in ItemKFold(views=views).split(items):
        assert (items[train].lengths, items[test].lengths) == ([40, n], [20, n])
        among_codes = [(items[own].triplets.views == 1).all(axis=1) for own in (train, test)]
        assert among_codes[0].sum() == 1 and len(among_codes[1]) and not among_codes[1].any()


def test_item_folds_keep_pairs_together_and_classes_balanced():
    items = Items(ARRAYS, Y, pairs=np.column_stack([np.arange(60), 60 + np.arange(60)]))
    for _, test in ItemKFold(4).split(items):
        assert np.bincount(items[test].y.codes).tolist() == [5, 5, 5]
        assert items[test].pairs.rows.tolist() == [[row, row] for row in range(15)]
    assert isinstance(items[1:-1].y, list)
    with pytest.raises(ValueError, match="GroupKFold"):
        next(ItemKFold().split(items, groups=np.arange(120)))


def test_searches_over_explicit_triplets_and_unpaired_views():
    views, y = [ARRAYS[0][:30], ARRAYS[1]], [Y[:30], Y]
    search = GridSearchCV(RPSA(), {"gamma1": [0.1, 1]}, cv=ItemKFold(), scoring=triplet_scorer)
    assert search.fit(Items(views, triplets=random_triplets(y, 2000))).best_score_ > 0.85
    assert cross_val_score(SupervisedRPSA(), Items(views, y), cv=ItemKFold()).min() > 0.7


def test_a_search_spreads_over_a_dask_cluster_unchanged(tmp_path):
    distributed = pytest.importorskip("distributed")

    def process(estimator, views, y):
        return os.getpid()

    scoring = {"map": retrieval_scorer, "process": process}
    search = GridSearchCV(
        SupervisedRPSA(), {"C": [0.1, 10]}, cv=CV, scoring=scoring, refit=False, error_score="raise"
    )
    expected = search.fit(VIEWS, Y).cv_results_["mean_test_map"]
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # its health endpoint needs a free port
            scheduler_kwargs={"dashboard": False},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        results = search.set_params(n_jobs=-1).fit(VIEWS, Y).cv_results_
        workers = set(client.run(os.getpid).values())
    assert set(results["split0_test_process"]) <= workers - {os.getpid()}
    np.testing.assert_allclose(results["mean_test_map"], expected, atol=1e-3)
