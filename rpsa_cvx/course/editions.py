"""The lessons as they are stored, and the student edition that is cut from them.

A cell tagged ``solution`` holds an answer: all of a Markdown cell, or the lines of a code cell
between ``# BEGIN SOLUTION`` and ``# END SOLUTION``. A cell tagged ``check`` tests the answer before
it, and begins with the line ``# Check: NAME``.
"""

import json
import re
from copy import deepcopy
from pathlib import Path
from typing import Any

Notebook = dict[str, Any]
Cell = dict[str, Any]

# A wheel carries the lessons inside the package. An editable install has the clone's own.
_PACKAGED = Path(__file__).parent / "notebooks"
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "notebooks" / "course"
_SOLUTION = re.compile(r"^( *)# BEGIN SOLUTION$.*?# END SOLUTION$", re.MULTILINE | re.DOTALL)


def lessons() -> dict[str, Notebook]:
    """Every lesson with its solutions and outputs, by name and in order."""
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(_FOLDER.glob("*.ipynb"))}


def tagged(notebook: Notebook, tag: str) -> list[Cell]:
    """The cells that have a tag."""
    return [cell for cell in notebook["cells"] if tag in cell["metadata"].get("tags", [])]


def source(cell: Cell) -> str:
    """A cell's text, which a file may store line by line."""
    return "".join(cell["source"])


def label(cell: Cell) -> str:
    """The name in a first line such as ``# Check: NAME`` or ``# Drawing: NAME``."""
    return source(cell).partition("\n")[0].partition(": ")[2]


def student_edition(lesson: Notebook) -> Notebook:
    """The lesson with no solutions, and no outputs to give them away."""
    blank = deepcopy(lesson)
    for cell in tagged(blank, "solution"):
        cell["metadata"] = {"tags": ["answer"]}
        if cell["cell_type"] == "code":
            cell["source"] = _SOLUTION.sub(
                r"\1raise NotImplementedError  # your code goes here", source(cell)
            )
        else:
            cell["source"] = "*Write your answer here.*"
    for cell in tagged(blank, "check"):
        # The autograder then tests at this point, before later cells can reuse a variable's name.
        cell["metadata"]["otter"] = {"tests": [label(cell)]}
    for cell in blank["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return blank


def write_editions(folder: Path) -> None:
    """Write the subfolders ``lessons`` and ``student``."""
    for name, lesson in lessons().items():
        for edition, notebook in (("lessons", lesson), ("student", student_edition(lesson))):
            (folder / edition).mkdir(parents=True, exist_ok=True)
            text = json.dumps(notebook, indent=1)
            (folder / edition / f"{name}.ipynb").write_text(text, encoding="utf-8")
