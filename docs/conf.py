"""Sphinx settings. The build needs no network, and shows the notebooks' stored outputs."""

import shutil
from importlib import metadata
from pathlib import Path

DOCS = Path(__file__).parent

project = "rpsa_cvx"
release = metadata.version("rpsa-cvx")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",
]
exclude_patterns = ["_build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_mime_priority_overrides = [("html", "text/html", None)]  # tables read better as text
nb_code_prompt_show = "Show the drawing code"
nb_code_prompt_hide = "Hide the drawing code"

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types and shapes
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}  # 100 columns fit
html_title = project
html_show_copyright = False


def copy_notebooks(app):
    """Sphinx reads nothing outside its own folder."""
    copies = DOCS / "notebooks"
    shutil.rmtree(copies, ignore_errors=True)
    copies.mkdir()
    for lesson in (DOCS.parent / "notebooks/course").glob("*.ipynb"):
        shutil.copy2(lesson, copies)
    (copies / "research").mkdir()
    for notebook in (DOCS.parent / "notebooks/research").glob("*.ipynb"):
        shutil.copy2(notebook, copies / "research")


def redirect_links(app, name, source):
    """Links to and from the notebooks are written for the repository, where they also work."""
    source[0] = source[0].replace("](../notebooks/course/", "](notebooks/")
    source[0] = source[0].replace("](../notebooks/research/", "](notebooks/research/")
    source[0] = source[0].replace("](../../docs/", "](../../")


def setup(app):
    app.connect("builder-inited", copy_notebooks)
    app.connect("source-read", redirect_links)
