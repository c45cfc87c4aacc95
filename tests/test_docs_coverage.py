"""The manual has an entry for every public name, and a way to every page and lesson."""

import re
from inspect import ismodule
from pathlib import Path
from pkgutil import resolve_name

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
    lessons = {path.name for path in (ROOT / "notebooks").glob("*.ipynb")}
    assert lessons
    assert set(re.findall(r"\]\(\.\./notebooks/(\S+\.ipynb)\)", read("course.md"))) == lessons
