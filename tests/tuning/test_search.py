import warnings
import weakref
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.utils import get_tags

from rpsa_cvx import (
    LCFS,
    LCFSCV,
    RPSACV,
    SupervisedRPSA,
    datasets,
    load_model,
    metrics,
    random_triplets,
)
from rpsa_cvx.tuning import candidates, paths
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.screen import on_principal_axes
from rpsa_cvx.tuning.validation import Candidate, Validation
from tests.paired_data import paired_data

pytestmark = pytest.mark.filterwarnings("ignore:.*at the edge of its grid")
VIEWS, Y = paired_data(n=36)


@pytest.mark.parametrize(("tuned", "plain"), [(RPSACV, SupervisedRPSA), (LCFSCV, LCFS)])
@pytest.mark.slow
def test_the_search_finds_the_kernel_that_rings_need(tuned, plain, tmp_path):
    rings = datasets.make_toy(30, layout="rings")
    train, test = (rings.subset(rows) for rows in rings.split())
    model = clone(tuned(cv=2)).fit(*train)
    assert model.score(*test) > plain().fit(*train).score(*test) + 0.2
    assert model.best_params_["kernel"] and model.solution_.converged

    by_hand = plain(**model.best_params_, tol=1e-3).fit(*train)
    assert by_hand.score(*test) == pytest.approx(model.score(*test))
    model.save(tmp_path / "model.npz")
    assert load_model(tmp_path / "model.npz").score(*test) == model.score(*test)

    results = pd.DataFrame(model.cv_results_).query("stage == 'fit'")
    assert model.best_score_ in list(results["mean_test_score"])
    assert any(not own.keys() & {"preprocessing", "coordinates"} for own in results["params"])


@pytest.mark.parametrize("tuned", [RPSACV, LCFSCV])
def test_a_race_reports_only_what_it_scored(tuned):
    views, y = paired_data(n=200)
    model = tuned(cv=2, kernels=False).fit(views, y)
    fits = pd.DataFrame(model.cv_results_).query("stage == 'fit'")
    dropped = fits["split1_test_score"].isna()
    assert 0 < (~dropped).sum() < dropped.sum() and fits["split0_test_score"].notna().all()
    assert fits["mean_test_score"].isna().equals(dropped)
    assert model.solution_.converged and model.solution_.gap <= model.tol

    best, scores = clone(model.best_estimator_), []
    for train, test in Task.of(model, views, y).folds(2, "items", seed=0, most=3000):
        known, new = train.study.rows[0], test.study.rows[0]
        best.fit([X[known] for X in views], y[known])
        scores.append(best.score([X[new] for X in views], y[new]))
    assert 0.5 < model.best_score_ == pytest.approx(np.mean(scores), abs=2e-3)


def test_a_race_goes_on_to_the_next_fits_if_its_leaders_fail(monkeypatch):
    score, failed = paths._score, []

    def failing_at_first(model, embed, test, settings, only):
        if only and len(failed) < 2:
            failed.append(settings)
            raise ValueError("these rows do not suit it")
        return score(model, embed, test, settings, only)

    monkeypatch.setattr(paths, "_score", failing_at_first)
    model = LCFSCV(cv=2, kernels=False).fit(*paired_data(n=300))
    assert len(failed) == 2 and model.best_score_ > 0.5


def test_only_the_trials_that_are_finished_reach_the_other_folds():
    asked = []

    def job(train, test, only=None):
        asked.append((test, only))
        return [(own, own["k"] + test) for own in only or [{"k": 0}, {"k": 1}]]

    validation = Validation([(None, 10), (None, 20)])
    validation.try_out([job])
    for _ in range(2):
        validation.finish(validation.trials[1:])
    assert asked == [(10, None), (20, [{"k": 1}])]
    assert [own[:2] for own in validation.candidates] == [({"k": 1}, [11, 21])]


@pytest.mark.parametrize("coordinates", ["canonical", "classes"])
@pytest.mark.parametrize(
    "features", [{}, {"kernel": "rbf"}, {"kernel": "chi2"}, {"kernel": "rbf", "n_landmarks": 9}]
)
def test_the_search_scores_the_features_that_a_model_would_have(features, coordinates):
    views, weights = [np.abs(X) for X in VIEWS], np.arange(36) % 5
    train, test = Task.of(RPSACV(), views, Y, weights).folds(3, "items", seed=0)[0]
    model = SupervisedRPSA(preprocessing="scale", coordinates=coordinates, tol=1e-7, **features)
    on_principal_axes(model, train.study, train, test)  # with rows that the model leaves out
    training, embed = paths._prepared(model, train, test)
    model._fit(training)
    found, expected = np.vstack(embed(None)), clone(model)._fit(train.prepare(model))
    expected = np.vstack(expected._embed_study(test.study))
    assert pdist(expected).max() > 0.5
    np.testing.assert_allclose(pdist(found), pdist(expected), atol=2e-3)


def test_an_lcfs_path_factorises_once_and_then_frees_the_factors():
    model = paths.LCFSAlongPath(lambda1=1.0).fit(VIEWS, Y)
    design = weakref.ref(model._problem.design)
    found = model.set_params(lambda1=0.1, lambda2=0.5).fit(VIEWS, Y).solution_.primal
    assert found == pytest.approx(LCFS(lambda1=0.1, lambda2=0.5).fit(VIEWS, Y).solution_.primal)
    assert model._problem.design is design()
    del model
    assert design() is None


def test_plain_pairs():
    views, _ = paired_data(n=120, classes=4, noise=0.1)
    train, test = ([X[rows] for X in views] for rows in (slice(60), slice(60, None)))
    assert RPSACV(kernels=False, cv=2).fit(train).score(test) > SupervisedRPSA().fit(train).score(
        test
    )


@pytest.mark.parametrize("hold_out", ["items", "triplets"])
def test_triplets(hold_out):
    triplets, unseen = (random_triplets([Y, Y], 2000, random_state=seed) for seed in (0, 1))
    model = RPSACV(hold_out=hold_out, kernels=False, cv=2).fit(VIEWS, triplets=triplets)
    assert metrics.triplet_accuracy(model.transform(VIEWS), unseen, model.metric_) > 0.9


@pytest.mark.parametrize("hold_out", ["items", ["images"]])
def test_the_codes_or_unnamed_views_of_labelled_items_stay_too(hold_out):
    codes = np.eye(3) + (hold_out != "items")
    task = Task.of(RPSACV(hold_out=hold_out), {"images": VIEWS[0], "codes": codes}, [Y, [0, 1, 2]])
    assert task.kind == "classes"
    for train, test in task.folds(3, hold_out, seed=0):
        assert [len(rows) for rows in (*train.study.rows, *test.study.rows)] == [24, 3, 12, 3]
        assert not set(train.study.rows[0]) & set(test.study.rows[0])


def test_folds_hold_out_what_will_be_new():
    y = np.arange(36) % 9
    task = Task.of(RPSACV(), VIEWS, y)
    for hold_out, shared in (("items", 9), ("classes", 0)):
        held = []
        for train, test in task.folds(3, hold_out, seed=0):
            known, new = train.study.rows[0], test.study.rows[0]
            assert sorted([*known, *new]) == list(range(36))
            assert len(set(y[known]) & set(y[new])) == shared
            held += list(new)
        assert sorted(held) == list(range(36))


@pytest.mark.parametrize("options", [{}, {"preprocessing": "standardize"}])
def test_the_search_follows_the_estimators_scaling_and_unlabelled_rows(options):
    model = LCFSCV(cv=2, kernels=False, **options).fit(VIEWS, np.where(np.arange(36) < 6, -1, Y))
    tried = {own.get("preprocessing") for own in model.cv_results_["params"]}
    assert tried == {LCFS(**options).preprocessing, "scale", None}
    assert model.solution_.U[0].shape[1] == 3


def test_a_time_budget_still_ends_in_a_certified_model():
    with pytest.warns(UserWarning, match="ended the search early"):
        model = RPSACV(max_time=1e-9).fit(VIEWS, Y)
    assert model.best_params_ == {} and model.solution_.converged


def test_screened_features_must_win_by_more_than_the_folds_can_tell():
    def winner(n):
        folds = Task.of(RPSACV(), *paired_data(n)).folds(3, "items", seed=0)
        results = [Candidate({"coordinates": "canonical"}, [0.83]), Candidate({}, [0.8])]
        return candidates.winner(Validation(folds, candidates=results)).settings

    assert (winner(30), winner(900)) == ({}, {"coordinates": "canonical"})


def test_an_edge_is_reported_only_while_the_score_still_rises():
    def edges(top):
        results = [Candidate({"C": C}, [score]) for C, score in ((1e3, 0.5), (1e4, top))]
        return candidates.at_an_edge(Validation([], candidates=results), results[1])

    assert (edges(0.6), edges(0.5005)) == (["C=10000"], [])


@pytest.mark.parametrize(("most", "is_tried"), [(100, True), (5, False)])
def test_the_default_is_tried_only_if_all_the_rows_could_be_fitted(most, is_tried, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_ORDER", most)
    tried = RPSACV(cv=2, kernels=False).fit(VIEWS, Y).cv_results_["params"]
    assert any(own.keys() == {"C", "metric", "n_components"} for own in tried) == is_tried


def test_a_step_past_an_edge_is_judged_by_all_the_folds(monkeypatch):
    def scored(model, path, deadline, lead, train, test, only=None):
        return [(path.steps[0], {0: 0.49, 1: 0.7}[train])]

    monkeypatch.setattr(paths, "_follow", scored)
    test = SimpleNamespace(can_race=True, n_units=1000)
    known = [Candidate({"C": 0.01}, [0.5, 0.5]), Candidate({"C": 0.1}, [0.5, 0.4])]
    validation = Validation([(0, test), (1, test)], candidates=known)
    candidates._follow_the_edge(validation, None, "C", (0.01, 0.1))
    assert candidates.winner(validation).settings == {"C": 0.001}


@pytest.mark.parametrize(("tuned", "plain"), [(RPSACV, SupervisedRPSA), (LCFSCV, LCFS)])
def test_the_tags_are_those_of_the_estimator_that_is_tuned(tuned, plain):
    tags = get_tags(tuned())
    assert tags == get_tags(plain()) and tags.transformer_tags and tags.input_tags.sparse


@pytest.fixture(scope="module")
def expected():
    with warnings.catch_warnings(action="ignore"):
        return LCFSCV(cv=2, kernels=False).fit(VIEWS, Y)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_any_back_end_gives_the_same_scores_and_leaves_the_warning_filters(backend, expected):
    filters = list(warnings.filters)
    with joblib.parallel_config(backend=backend):
        found = LCFSCV(cv=2, kernels=False, n_jobs=2).fit(VIEWS, Y)
    assert warnings.filters == filters
    assert found.cv_results_["mean_test_score"] == pytest.approx(
        expected.cv_results_["mean_test_score"]
    )


@pytest.mark.slow
def test_dask_gives_the_same_choice(expected):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(
            processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None
        ),
        joblib.parallel_config(backend="dask"),
    ):
        found = LCFSCV(cv=2, kernels=False, n_jobs=2).fit(VIEWS, Y)
    assert found.best_params_ == expected.best_params_


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: RPSACV(cv=1).fit(VIEWS, Y), "cv"),
        (lambda: RPSACV().fit(VIEWS[:1]), "give labels, triplets, or paired views"),
        (lambda: RPSACV(hold_out="classes").fit(VIEWS, Y), "3 folds need 6 classes"),
        (lambda: RPSACV(hold_out=[0]).fit(VIEWS, Y), "paired views lose their items together"),
        (lambda: RPSACV(hold_out=[]).fit(VIEWS, [Y, Y]), "a list of one or more"),
        (
            lambda: RPSACV().fit([np.eye(36)], triplets=random_triplets([Y], 99)),
            "hold_out='triplets'",
        ),
        (lambda: LCFSCV().fit(VIEWS), "RPSACV takes pairs"),
    ],
)
def test_bad_input(fit, message):
    with pytest.raises(ValueError, match=message):
        fit()
