"""A program written against a release keeps working, and what it saved keeps loading."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from rpsa_cvx import load_model
from rpsa_cvx.cli import main
from rpsa_cvx.model_selection import retrieval_scorer
from tests.release import interface, pickles, studies

DATA = Path(__file__).parents[1] / "data"
# The newest release's interface holds those before it, but every release's pickles must load.
RELEASED = json.loads((DATA / "interface_3e330fb.json").read_text(encoding="utf-8"))
KEPT = {
    path.stem[-7:]: pickle.loads(path.read_bytes()) for path in sorted(DATA.glob("estimators_*"))
}
PICKLED = {f"{name} at {at}": v for at, own in KEPT.items() for name, v in own["models"].items()}
VIEWS, Y = [np.array(X) for X in KEPT["6d0873d"]["views"]], np.array(KEPT["6d0873d"]["y"])
STUDIES = {
    (name, path.stem[-7:]): kept
    for path in sorted(DATA.glob("studies_*"))
    for name, kept in pickle.loads(path.read_bytes()).items()
}
NEW_DEFAULTS = {("preprocessing", "'standardize'", "'auto'"), ("gamma", "1.0", "'auto'")}

# scikit-learn warns of any estimator that another version of it pickled.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def positional(arguments):
    return [name for name, kind, _ in arguments if kind.startswith("POSITIONAL")]


@pytest.mark.parametrize("name", RELEASED["arguments"])
def test_a_released_call_still_binds_with_the_same_defaults(name):
    then, now = RELEASED["arguments"][name], interface.arguments(name)
    if then is None:
        return  # it was found, which is all that an attribute promises
    assert positional(now)[: len(positional(then))] == positional(then)
    current = {argument: (kind, default) for argument, kind, default in now}
    for argument, kind, default in then:
        assert argument in current
        assert current[argument][0] in (kind, "POSITIONAL_OR_KEYWORD")
        now_default = current.pop(argument)[1]
        assert default in (None, now_default) or (argument, default, now_default) in NEW_DEFAULTS
    assert [a for a, (kind, default) in current.items() if not default and "VAR" not in kind] == []


@pytest.mark.parametrize("name", RELEASED["fields"])
def test_a_released_record_keeps_its_fields(name):
    assert set(RELEASED["fields"][name]) <= set(interface.fields(name))


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_released_command_keeps_its_flags(name):
    now = interface.flags(main.commands[name] if name else main)
    for flag, then in RELEASED["commands"][name].items():
        current = now.pop(flag)
        assert set(then["choices"]) <= set(current["choices"]) or not current["choices"]
        assert then["required"] or not current["required"]
        assert current["multiple"] or not then["multiple"]
        assert all(current[fact] == then[fact] for fact in ("nargs", "is_flag", "default")), flag
    assert [flag for flag, facts in now.items() if facts["required"]] == []


@pytest.mark.parametrize("name", PICKLED)
def test_a_released_pickle_embeds_scores_and_fits_again(name):
    saved, embedded, _ = PICKLED[name]
    model = pickle.loads(saved)
    for Z, expected in zip(model.transform(VIEWS), embedded, strict=True):
        assert np.ptp(expected) > 0.01
        np.testing.assert_allclose(Z, expected, rtol=0, atol=1e-12)
    # With every component some baselines put the views at right angles, and rounding ranks them.
    score, solution = (
        retrieval_scorer(model, VIEWS, Y, n_components=2),
        getattr(model, "solution_", None),
    )
    assert type(model).__name__ in repr(model)
    for again in (clone(model), model):
        pickles.fit(again, VIEWS, Y)
        if solution is None:
            assert retrieval_scorer(again, VIEWS, Y, n_components=2) == pytest.approx(
                score, abs=0.02
            )
        else:
            assert again.solution_.primal == pytest.approx(solution.primal, rel=2 * again.tol)


@pytest.mark.parametrize("name", ["all triplets", "kernels", "admm", "CCA"])
@pytest.mark.parametrize("release", KEPT)
def test_a_released_pickle_can_be_saved(name, release, tmp_path):
    model = pickle.loads(PICKLED[f"{name} at {release}"][0])
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(load_model(tmp_path / "model.npz").fuse(VIEWS), model.fuse(VIEWS))


@pytest.mark.parametrize(("name", "release"), STUDIES)
def test_pickled_data_and_the_searches_that_hold_it_give_what_they_gave(name, release):
    saved, expected = STUDIES[name, release]
    if b"StringDtype" in saved:  # pandas 3 pickled these names, and no older pandas reads them
        pytest.importorskip("pandas", minversion="3")
    assert studies.measure(name, pickle.loads(saved)) == pytest.approx(expected, rel=1e-5)
