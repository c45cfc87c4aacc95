"""One kernel for many notebooks, since the imports take longer than most notebooks do."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@contextmanager
def shared_kernel(**variables):
    """Yield ``run(notebook, folder, **variables)``, which returns a copy with its outputs.

    A notebook runs in its own folder, and can use no name that an earlier one defined.
    """
    nbclient = pytest.importorskip("nbclient", reason='needs pip install ".[notebooks]"')
    import nbformat

    client = nbclient.NotebookClient(nbformat.v4.new_notebook(), allow_errors=True)

    def run(notebook, folder, **variables):
        start = f"import os\nos.chdir({str(folder)!r})\nos.environ.update({variables})\n%reset -f"
        cells = [cell | {"source": "".join(cell["source"])} for cell in notebook["cells"]]
        cells.insert(0, nbformat.v4.new_code_cell(start))
        client.nb = nbformat.from_dict(notebook | {"cells": cells})
        client.reset_execution_trackers()
        for index, cell in enumerate(client.nb.cells):
            client.execute_cell(cell, index)
        client.set_widgets_metadata()
        return client.nb

    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    environment.pop("MPLBACKEND", None)  # the kernel picks its inline backend
    with client.setup_kernel(env=environment):
        yield run
