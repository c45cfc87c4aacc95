from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from rpsa_cvx import LCFS, SupervisedRPSA, datasets, plots, race, solve, solve_path

# As mathtext this fails to parse, and a legend would drop it for its underscore.
AWKWARD = r"_from $\nosuchsymbol to $5"
LAMBDAS = [0.01, 0.3, 3.0]


@pytest.fixture(scope="module")
def toy():
    return datasets.make_toy(n_per_class=6, n_classes=3, n_nuisance=3).subset()


@pytest.fixture(scope="module")
def rpsa(toy):
    problem = SupervisedRPSA(triplets=100).make_problem(*toy)
    return problem, solve(problem, "cutting-plane")


@pytest.fixture(scope="module")
def lcfs_path(toy):
    return solve_path(LCFS().make_problem(*toy), "lambda1", [0.01, 0.3, 1.0])


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def drawings(toy, rpsa, lcfs_path):
    solution, names, curve = rpsa[1], [AWKWARD, *"bcde"], ([0, 1], [0.9, 0.2])
    raced = race(rpsa[0], {AWKWARD: "auto"})
    return {
        "convergence": (({AWKWARD: solution},), {}),
        "gap": (({AWKWARD: solution},), {"x": "time"}),
        "spectrum": (rpsa, {}),
        "common_space": ((solution.transform(rpsa[0].views), toy[1]), {"class_names": names}),
        "precision_recall": (({AWKWARD: curve},), {}),
        "precision_scope": (({AWKWARD: curve},), {}),
        "map_per_class": (({AWKWARD: {AWKWARD: 0.5, "b": 0.2}, "other": {"b": 0.1}},), {}),
        "path": ((AWKWARD, LAMBDAS, lcfs_path), {"view": 0, "feature_names": names}),
        "score_path": ((AWKWARD, [0, 1, 100], {AWKWARD: [1, 2, 3]}), {"measure": AWKWARD}),
        "selected_features": ((lcfs_path[1], 0), {"feature_names": names}),
        "comparison": ((pd.DataFrame({"score": [0.5], "std": [0.1]}, [AWKWARD]),), {}),
        "race": ((raced,), {}),
        "performance_profile": ((raced,), {}),
        "pose_matrix": (([[np.nan, 0.2], [0.9, np.nan]], [AWKWARD, "up"]), {}),
    }


@pytest.mark.parametrize("name", plots.__all__)
def test_a_plot_labels_the_given_axes_and_draws_names_as_typed(name, drawings, ax):
    arguments, options = drawings[name]
    assert getattr(plots, name)(*arguments, **options, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data()
    assert name == "spectrum" or any(AWKWARD in t.get_text() for t in ax.figure.findobj(Text))
    assert not plt.get_fignums()


def test_without_axes_a_figure_is_made(rpsa):
    plt.switch_backend("Agg")
    ax = plots.gap(rpsa[1])
    assert plt.get_fignums() == [ax.figure.number]
    plt.close(ax.figure)


def test_convergence_draws_both_bounds(rpsa, ax):
    history = rpsa[1].history
    primal, dual = plots.convergence(rpsa[1], ax=ax).lines
    assert len(history) > 3
    assert primal.get_ydata().tolist() == [step.primal for step in history]
    assert dual.get_ydata().tolist() == [step.dual for step in history]


def test_convergence_takes_a_solve_that_has_no_dual(rpsa, ax):
    history = tuple(step._replace(dual=-np.inf, gap=np.inf) for step in rpsa[1].history)
    plots.convergence(
        replace(rpsa[1], history=history, dual=None, gap=None), ax=ax
    ).figure.draw_without_rendering()
    assert np.isnan(ax.lines[1].get_ydata()).all()


def test_spectrum_and_path_show_the_eigenvalues_of_A(rpsa, ax):
    expected = np.linalg.eigvalsh(rpsa[1].A)[::-1]
    heights = [bar.get_height() for bar in plots.spectrum(*rpsa, ax=ax).patches]
    assert len(heights) > 1
    np.testing.assert_allclose(heights, expected[: len(heights)], atol=1e-10)
    lines = plots.path("gamma1", [1.0], [rpsa[1]], n_lines=99, ax=ax).lines
    np.testing.assert_allclose([line.get_ydata()[0] for line in lines], heights)


def test_common_space_gives_a_class_one_colour_in_unpaired_views(ax):
    embeddings = {"image": [[0.0], [1.0]], "text": [[2.0], [3.0], [4.0]]}
    plots.common_space(embeddings, [["cat", "dog"], ["dog", "dog", "cat"]], ax=ax)
    image, text = (points.get_facecolors().tolist() for points in ax.collections)
    assert text == [image[1], image[1], image[0]] and image[0] != image[1]
    assert [t.get_text() for t in ax.get_legend().get_texts()] == ["image", "text", "cat", "dog"]


def test_selected_features_agree_with_the_estimator(toy, ax):
    model = LCFS(lambda1=0.5).fit(*toy)
    plots.selected_features(model.solution_, 0, ax=ax)
    assert 0 < len(model.selected_features(0)) < 5
    assert [round(bar.get_center()[0]) for bar in ax.patches] == model.selected_features(0)


def test_pose_matrix_puts_galleries_in_rows(ax):
    plots.pose_matrix([[np.nan, 0.25], [0.75, np.nan]], ["left", "up"], ax=ax)
    assert {t.get_text(): t.get_position() for t in ax.texts} == {"0.25": (1, 0), "0.75": (0, 1)}
    assert ax.get_ylabel() == "gallery pose"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda s: plots.convergence(s, x="epoch"), "x must be one of"),
        (lambda s: plots.gap([s]), "solutions must be a dict"),
        (lambda s: plots.gap(s, ax=Figure()), "ax must be one matplotlib Axes"),
        (lambda s: plots.precision_recall({"a": ([0, 1], [1])}), "curve 'a'"),
        (lambda s: plots.map_per_class({"cat": 0.5}), "a dict of classes for each method"),
        (lambda s: plots.path("gamma1", [1, 2], [s]), "2 values for 1 solutions"),
        (lambda s: plots.selected_features(s, 2), "view must be a position"),
        (lambda s: plots.selected_features(s, 0, feature_names="ab"), "must have 5 names"),
        (lambda s: plots.pose_matrix([[1.0]], ["a", "b"]), "rates must be square"),
        (lambda s: plots.common_space([np.eye(2)], np.eye(2)), "one class per item"),
        (lambda s: plots.common_space([np.eye(2)], [0, 5], class_names="ab"), "class_names"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(draw, message, rpsa):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(rpsa[1])
    assert not plt.get_fignums()
