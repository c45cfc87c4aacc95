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
    from rpsa_cvx.cli.inputs import check_view_count, item_names, view_position
    from rpsa_cvx.data.names import item_names as names_of

    inputs.check_output(output, [".csv", ".npz", ".mat"], model_path)
    model = inputs.model(model_path)
    arrays, _ = inputs.labelled_views()
    if as_view is not None and (fuse or len(arrays) > 1):
        raise ValueError("--as-view goes with one view alone, and without --fuse")
    embedded: dict[Any, Any]
    if as_view is not None:
        v = view_position(model, as_view)
        embedded = {v: model.transform_view(arrays[0], v, n_components)}
    else:
        check_view_count(model, arrays, "; --as-view embeds one view alone")
        embedded = (
            {"fused": model.fuse(arrays, n_components)}
            if fuse
            else dict(enumerate(model.transform(arrays, n_components)))
        )
    matrices = {v if fuse else f"view_{v}": Z for v, Z in embedded.items()}
    if fuse:
        items = rpsa_cvx.Views(arrays, model.unmatched)
        arrays = [items[items.present.any(axis=1)]]
    named = {
        "items" if fuse else f"items_{v}": [str(name) for name in item_names(X)]
        for v, X in zip(embedded, arrays, strict=True)
        if names_of(X) is not None
    }
    if as_json and output is None:
        console.print_json(matrices | named)
    elif output is None or output.lower().endswith(".csv"):
        rows = (
            (v, item, *z.tolist())
            for (v, Z), X in zip(embedded.items(), arrays, strict=True)
            for item, z in zip(item_names(X), Z, strict=True)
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
