import json
from dataclasses import replace

import numpy as np
import pytest

from rpsa_cvx import LCFS, datasets, experiments, metrics
from rpsa_cvx.experiments import published
from rpsa_cvx.tuning import paths, screen


@pytest.fixture(autouse=True)
def short_grids(monkeypatch):
    """A search's time goes by its candidates. The whole grids are tested with the searches."""
    monkeypatch.setattr(screen, "RIDGES", (0.01, 0.1, 1.0))
    monkeypatch.setattr(screen, "_POWERS", (1.0,))
    monkeypatch.setattr(screen, "FIRST_WIDTHS", (1.0,))
    monkeypatch.setattr(screen, "WIDTHS", (1.0,))
    monkeypatch.setattr(paths, "COMPONENTS", (8,))


def table(result, start):
    return next(rows for title, rows in result.tables.items() if title.startswith(start))


def toy(n_views=2, n_classes=4, n_per_class=24):
    """Noisy linear images of the same hidden classes, all of one width."""
    rng = np.random.default_rng(0)
    y = np.arange(n_classes).repeat(n_per_class)
    hidden = rng.normal(size=(n_classes, 3))[y] + 0.3 * rng.normal(size=(len(y), 3))
    views = {
        name: hidden @ rng.normal(size=(3, 6)) + 0.2 * rng.normal(size=(len(y), 6))
        for name in ["c27", "c05", "c22"][:n_views]
    }
    names = tuple(map(str, range(n_classes)))
    return datasets.Dataset("made up", views, y, names, "", extras={"strengths": views["c05"] // 1})


@pytest.mark.parametrize(
    "name", ["fusion", "wiki", "pubfig", "lcfs_wiki", "pose", "tags", "cufs", "multi30k"]
)
def test_test_rows_inform_no_choice(name):
    protocol = getattr(experiments, name)
    data = toy(n_classes=8, n_per_class=4) if name == "pose" else toy()
    options = {"quick": True} | ({"train_size": 12} if name == "lcfs_wiki" else {})
    first = protocol(data, **options)
    spoilt = {view: X.copy() for view, X in data.views.items()}
    rows, rng = first.splits[0]["test"], np.random.default_rng(1)
    for X in spoilt.values():
        X[rows] = 3 * rng.permutation(X[rows])
    second = protocol(replace(data, views=spoilt), **options)
    assert first.choices and first.to_dict()["choices"] == second.to_dict()["choices"]
    assert first.to_dict()["tables"] != second.to_dict()["tables"]


def test_lcfs_wiki_on_bundled_digits_agrees_with_a_fit_by_hand():
    digits = datasets.load_digits()
    result = experiments.lcfs_wiki(digits, train_size=30, quick=True)
    split, rows = result.splits[0], table(result, "mAP")
    model = LCFS(preprocessing="center").fit(*digits.subset(split["train"]))
    views, y = digits.subset(split["test"])
    left, right = model.transform(views)
    forth, back = (metrics.mean_average_precision(*Z, y, y) for Z in ((left, right), (right, left)))
    assert abs(forth - back) > 1e-3 and forth > 3 * rows["chance"]["mean"]
    assert rows["LCFS, poster's settings"] == pytest.approx(
        {"left query": forth, "right query": back, "mean": (forth + back) / 2}, abs=1e-6
    )
    assert not any(name.startswith("published") for name in rows)


def test_pose_keeps_subjects_apart_and_fills_table_4_for_pie_names():
    data = toy(n_views=3, n_classes=12, n_per_class=1)
    result = experiments.pose(data, quick=True)
    split = result.splits[0]
    for fitted, scored in [(split["train"], split["test"]), *split["folds"]]:
        assert not set(data.y[fitted]) & set(data.y[scored])
    frontal = table(result, "RPSA, validated")["c27"]
    assert table(result, "Frontal")["c05 c22"]["RPSA, validated"] == pytest.approx(
        (frontal["c05"] + frontal["c22"]) / 2
    )


def test_convergence_reports_a_solver_that_runs_out_of_time():
    result = experiments.convergence(toy(), quick=True, tol=1e-12, max_time=1e-6)
    assert all(np.isnan(row["Algorithm 2"]) for row in table(result, "Seconds").values())
    assert "0 of 6 solves" in str(result) and "no solver" in str(result)


def test_the_published_pairs_average_to_the_papers_figure():
    assert np.mean([rates[-1] for rates in published.FUSION.values()]).round(2) == 0.95


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda d: experiments.reproduce("voc"), "must be one of .*'fusion'"),
        (lambda d: experiments.wiki(list(d.views.values())), "must be a datasets.Dataset"),
        (lambda d: experiments.tags(replace(d, views={"a": d.views["c05"]})), "two or more views"),
        (lambda d: experiments.wiki(d, seed=-1), "seed"),
        (lambda d: experiments.fusion(d, n_splits=0), "n_splits"),
        (lambda d: experiments.pubfig(replace(d, extras={})), "strengths"),
        (lambda d: experiments.pose(d), "needs 4 training subjects, got 2"),
        (lambda d: experiments.pose(replace(d, train=[0], test=[1])), "subject '0' has training"),
    ],
)
def test_bad_input(run, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(toy())


def thinned(data, step=1, columns=slice(None)):
    """Every so many rows of a data set, with its split, and some of its columns."""
    kept = np.arange(0, len(data), step)
    split = {
        part: np.flatnonzero(np.isin(kept, rows))
        for part, rows in (("train", data.train), ("test", data.test))
        if rows is not None
    }
    views = {name: X[kept][:, columns] for name, X in data.views.items()}
    return replace(data, views=views, y=data.y[kept], **split)


@pytest.mark.usefixtures("real_data")
class TestQuickForms:
    @pytest.fixture
    def run(self, tmp_path):
        def run(name, data=None):
            result = experiments.reproduce(name, data, quick=True)
            text, record, *figures = result.save(tmp_path)
            assert figures and all(path.read_bytes().startswith(b"\x89PNG") for path in figures)
            assert text.read_text().startswith(name)
            solves = [fit for fit in json.loads(record.read_text())["fits"] if "gap" in fit]
            assert solves and all(fit["converged"] and fit["gap"] <= 1e-3 for fit in solves)
            return result

        return run

    def test_fusion(self, run):
        means = table(run("fusion"), "Mean")
        for views in ("pairs", "triples"):
            assert means["RPSA, validated"][views] > max(0.9, means["multi-view CCA"][views])

    def test_wiki(self, run):
        result = run("wiki", thinned(datasets.load_wikipedia(), 3))
        rows, models = table(result, "11-point"), table(result, "The paper's two")
        assert rows["RPSA, validated"]["mean"] > rows["PLS"]["mean"] > rows["chance"]["mean"]
        assert rows["published RPSA"]["text query"] == 0.249
        readings = table(result, "The paper's settings, by")
        assert readings["raw"] == rows["RPSA, paper's settings"] and "published RPSA" in readings
        assert len({row["mean"] for row in readings.values()}) == len(readings) == 7
        assert models["image-weighted"] != models["text-weighted"]
        for view in ("image", "text"):
            query = f"{view} query"
            assert rows["RPSA, paper's settings"][query] == models[f"{view}-weighted"][query]

    def test_pubfig(self, run):
        means = {name: row["mean"] for name, row in table(run("pubfig"), "11-point").items()}
        without = means["RPSA without pairs, validated"]
        assert means["RPSA, validated"] > without > 2 * means["chance"]

    def test_lcfs_wiki(self, run):
        result = run("lcfs-wiki")
        row = table(result, "mAP")["LCFS, poster's settings"]
        assert [len(result.splits[0][part]) for part in ("train", "test")] == [1300, 1566]
        assert row["image query"] >= 0.275 and row["text query"] >= 0.212

    def test_convergence(self, run):
        primals = np.reshape([fit["primal"] for fit in run("convergence").fits], (2, 3))
        assert (np.ptp(primals, axis=1) <= 1e-4 * primals.max(axis=1)).all()

    def test_pose(self, run):
        rates = table(
            run("pose", thinned(datasets.load_cmu_faces(), columns=slice(0, None, 7))),
            "Recognition",
        )
        assert len(rates) == 6 and all(0.3 < row["all"] < 1 for row in rates.values())
        assert rates["RPSA, validated"]["all"] > rates["raw pixels"]["all"]

    def test_tags(self, run):
        rows = table(run("tags"), "mAP")
        assert rows["LCFS, validated"]["mean"] > rows["PCA + CCA"]["mean"] > rows["chance"]["mean"]

    @pytest.mark.parametrize("name", ["cufs", "zappos", "multi30k"])
    def test_without_classes(self, run, name):
        data = getattr(datasets, f"load_{name}")()
        if name == "zappos":
            data = replace(data, extras={"triplets": data.extras["triplets"][::10]})
        elif name == "multi30k":
            data = replace(data, train=data.train[:200], test=data.test[:100])
        scores = {method: row["score"] for method, row in table(run(name, data), "").items()}
        assert scores["RPSA"] > scores.get("no learning", 0.1) > scores["chance"]
