"""``rpsa-cvx transform``."""

from typing import Any

import click

import rpsa_cvx
from rpsa_cvx._utils.files import replacing
from rpsa_cvx.cli import console, option
from rpsa_cvx.cli.file_options import (
    FileCommand,
    components_option,
    model_argument,
    unmatched_option,
    view_option,
)
from rpsa_cvx.cli.outputs import write_csv


@click.command(cls=FileCommand)
@model_argument
@view_option(required=True)
@click.option(
    "--as-view", metavar="VIEW", help="Embed one file alone, as this view: its position from 0."
)
@click.option("--fuse", is_flag=True, help="Add up each item's embeddings (Eq. 22).")
@unmatched_option
@components_option
@option.file("-o", "--output", help="A .csv, .npz or .mat file.  [default: print CSV]")
@console.json_option
def transform(
    model_path: str,
    as_view: str | None,
    fuse: bool,
    n_components: int | None,
    output: str | None,
    inputs: Any,
    as_json: bool,
) -> None:
    """Embed items in a model's common space.

    A CSV has one row per item: view, item, z1, z2, ... A .npz or .mat file and JSON hold
    the matrices view_0, view_1, ..., or fused, with one item in each row, and any names in
    items_0, items_1, ..., or items.

    \b
    Examples:
      rpsa-cvx transform model.npz --view a.csv --view b.csv -o embedded.mat
      rpsa-cvx transform model.npz --view b.csv --as-view 1 -o embedded.csv
    """
    from rpsa_cvx.cli.inputs import item_names, view_position

    inputs.check_output(output, [".csv", ".npz", ".mat"], model_path)
    model = inputs.model(model_path, n_components=n_components)
    arrays, _ = inputs.labelled_views()
    if as_view is not None and (fuse or len(arrays) > 1):
        raise ValueError("--as-view goes with one view alone, and without --fuse")
    items = list(map(item_names, arrays))
    if as_view is not None:
        v = view_position(model, as_view)
        embedded: dict[Any, Any] = {v: model.transform_view(arrays[0], v)}
    elif fuse:
        embedded, items = {"fused": model.fuse(arrays)}, [_fused_items(arrays, model.unmatched)]
    else:
        embedded = dict(enumerate(model.transform(arrays)))
    matrices = {v if fuse else f"view_{v}": Z for v, Z in embedded.items()}
    named = {
        "items" if fuse else f"items_{v}": list(map(str, own))
        for v, own in zip(embedded, items, strict=True)
        if own != list(range(len(own)))
    }
    if as_json and output is None:
        console.print_json(matrices | named)
    elif output is None or output.lower().endswith(".csv"):
        rows = (
            (v, item, *z.tolist())
            for (v, Z), own in zip(embedded.items(), items, strict=True)
            for item, z in zip(own, Z, strict=True)
        )
        width = next(iter(embedded.values())).shape[1]
        write_csv(output, ["view", "item", *(f"z{c + 1}" for c in range(width))], rows)
    else:
        _write_matrices(output, matrices, named)
    if output is not None:
        console.progress(f"Wrote {output}.")
        if as_json:
            shapes = {name: Z.shape for name, Z in matrices.items()}
            console.print_json({"output": output, "shapes": shapes})


def _fused_items(arrays: list[Any], unmatched: str) -> list[Any]:
    """The names of the items that have any view or, failing that, their rows in the files."""
    views = rpsa_cvx.Views(arrays, unmatched)
    names = views.rows.max(axis=1) if views.index is None else views.index
    return names[views.present.any(axis=1)].tolist()


def _write_matrices(path: str, matrices: dict[str, Any], named: dict[str, list[str]]) -> None:
    import numpy as np
    from scipy.io import savemat

    with replacing(path) as file:
        if path.lower().endswith(".mat"):
            savemat(
                file, matrices | {k: np.array(v, dtype=object)[:, None] for k, v in named.items()}
            )
        else:
            np.savez(file, allow_pickle=False, **matrices | named)
