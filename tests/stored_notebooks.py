"""What the lessons and the research notebooks must both be like, as they are stored."""

import json
import re

MAX_BYTES = 250_000


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def outputs_of(notebook):
    return [output for cell in code_cells(notebook) for output in cell["outputs"]]


def complaints(outputs):
    return [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]


def assert_small_and_clean(path):
    notebook = json.loads(path.read_bytes())
    cells, outputs = code_cells(notebook), outputs_of(notebook)
    assert len(path.read_bytes()) <= MAX_BYTES
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert complaints(outputs) == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        data = output.get("data", {})
        text = "".join(output.get("text", []) + data.get("text/plain", []))
        assert not re.search(r"(?<!\S)(/\w+/|[A-Z]:\\)", text), "a path of one machine"
        assert not any("widget" in kind for kind in data), "clear this output: it needs a kernel"
