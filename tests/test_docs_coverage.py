"""The manual has an entry for every public name, and a way to every page and lesson."""

import re
from inspect import getdoc, isclass, ismodule, signature
from pathlib import Path
from pkgutil import resolve_name

from sklearn.base import BaseEstimator

import rpsa_cvx

ROOT = Path(__file__).parent.parent


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def public_names(module):
    for name in module.__all__:
        member = getattr(module, name)
        yield from public_names(member) if ismodule(member) else [f"{module.__name__}.{name}"]


def api_entries():
    return re.findall(r"^\.\. auto(?:class|function|data):: (\S+)$", read("api.md"), re.MULTILINE)


def test_discovery_finds_names_at_the_top_and_in_submodules():
    expected = {"rpsa_cvx.solve", "rpsa_cvx.RPSAProblem", "rpsa_cvx.metrics.mean_average_precision"}
    assert expected < set(public_names(rpsa_cvx))


def test_every_public_name_has_an_api_entry():
    missing = sorted(set(public_names(rpsa_cvx)) - set(api_entries()))
    assert not missing, f"add these to docs/api.md: {missing}"


def test_every_api_entry_exists_and_has_a_docstring():
    assert [name for name in api_entries() if not resolve_name(name).__doc__] == []


def test_the_index_links_to_every_page():
    pages = {path.name for path in (ROOT / "docs").glob("*.md")} - {"index.md"}
    assert "api.md" in pages
    assert set(re.findall(r"\]\(([\w-]+\.md)\)", read("index.md"))) == pages


def test_the_course_page_links_to_every_lesson():
    lessons = {path.name for path in (ROOT / "notebooks/course").glob("*.ipynb")}
    assert lessons
    links = re.findall(r"\]\(\.\./notebooks/course/(\S+\.ipynb)\)", read("course.md"))
    assert set(links) == lessons


def test_every_estimator_argument_is_documented_on_a_class_that_the_api_shows():
    shown = [resolve_name(name) for name in api_entries()]
    estimators = [own for own in shown if isclass(own) and issubclass(own, BaseEstimator)]
    assert rpsa_cvx.LCFS in estimators
    missing = []
    for estimator in estimators:
        text = "\n".join(getdoc(base) for base in estimator.__mro__ if base in estimators)
        # A heading such as "tol, max_iter : float", with its explanation indented below it.
        described = re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?\n +\S", text, re.MULTILINE)
        unknown = set(signature(estimator).parameters) - set(", ".join(described).split(", "))
        missing += [f"{estimator.__name__}.{name}" for name in sorted(unknown)]
    assert not missing
