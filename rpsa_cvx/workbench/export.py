"""Problems as files, for other programs and for colleagues."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from rpsa_cvx._utils.checks import check_choice
from rpsa_cvx._utils.files import replacing
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.readers import binary
from rpsa_cvx.workbench.layout import layout_of, problem_of
from rpsa_cvx.workbench.sdpa import sdpa_lines

SUFFIXES = (".mat", ".npz", ".dat-s")
_FORMAT, _VERSIONS = "rpsa-cvx problem", (1, 2)
_ITEMS = ("comparisons", "pairs")
_SCALARS = (
    *("format", "version", "method", "index_base", "n_views", "loss", "coupling", "terms"),
    *("gamma1", "gamma2", "trace_penalty", "lambda1", "lambda2"),
)


def export_problem(problem: Any, path: str | os.PathLike[str]) -> None:
    """Write a problem to a MATLAB ``.mat``, a NumPy ``.npz`` or an SDPA ``.dat-s`` file.

    The first two hold every term of :mod:`rpsa_cvx.variants`, and SDPA's format those that have no
    logarithm. ``AllTriplets`` are listed. :doc:`proofs` gives the layouts.
    """
    suffix = Path(path).suffix.lower()
    check_choice(suffix, "the file's extension", SUFFIXES)
    if suffix == ".dat-s":
        lines = sdpa_lines(problem)
        with replacing(path) as file:
            file.writelines(f"{line}\n".encode() for line in lines)
        return
    layout = layout_of(problem)
    views, base = layout.pop("views"), int(suffix == ".mat")
    layout |= {name: layout[name] + base for name in _ITEMS if name in layout}
    layout |= {f"X{v + 1}": X if base else to_dense(X) for v, X in enumerate(views)}
    layout |= {"format": _FORMAT, "index_base": base, "n_views": len(views)}
    with replacing(path) as file:
        if base:
            io.savemat(file, layout, do_compression=True, oned_as="column")
        else:
            np.savez_compressed(file, **layout)


def load_problem(path: str | os.PathLike[str]) -> Any:
    """Read the ``RPSAProblem`` or ``LCFSProblem`` in a file of :func:`export_problem`'s layout.

    Examples
    --------
    >>> import tempfile
    >>> from rpsa_cvx import testing
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_problem(testing.rpsa_grid()["two views"], f"{folder}/problem.mat")
    ...     load_problem(f"{folder}/problem.mat")
    RPSAProblem(views 12 x 4, 12 x 3; 40 triplets, 6 pairs, gamma1=1, gamma2=0.2)
    """
    path = Path(path)
    check_choice(path.suffix.lower(), "the extension of a problem to load", SUFFIXES[:2])
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file")
    with binary.reading(path):
        layout = _read(path)
        layout |= {name: layout[name].item() for name in _SCALARS if name in layout}
    if layout.get("format") != _FORMAT:
        raise ValueError(f"{path} is not a problem that export_problem wrote")
    if layout.get("version") not in _VERSIONS:
        raise ValueError(f"{path} has version {layout.get('version')}; upgrade rpsa-cvx to read it")
    try:
        check_choice(layout["method"], "method", ("rpsa", "lcfs"))
        layout["views"] = [layout[f"X{v + 1}"] for v in range(int(layout["n_views"]))]
        layout |= {name: layout[name] - layout["index_base"] for name in _ITEMS if name in layout}
        return problem_of(layout)
    except KeyError as missing:
        raise ValueError(f"{path} lacks the variable {missing}") from None
    except TypeError as error:  # such as a term in the wrong place
        raise ValueError(f"{path} states no valid problem: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            names = [member.removesuffix(".npy") for member in archive.namelist()]
        return {name: binary.load(path, name) for name in names}
    for name, shape, kind in io.whosmat(path):
        binary.check_entries(sum(shape) if kind == "sparse" else int(np.prod(shape)), name)
    found = io.loadmat(path, spmatrix=False)
    return {k: binary.checked(v, k) if sparse.issparse(v) else v for k, v in found.items()}
