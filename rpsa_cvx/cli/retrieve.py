"""``rpsa-cvx retrieve``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

from rpsa_cvx.cli import console, option
from rpsa_cvx.cli.file_options import FileCommand, components_option, model_argument
from rpsa_cvx.cli.outputs import write_csv

_DEFAULT_K = 10


@click.command(cls=FileCommand)
@model_argument
@option.file("--queries", required=True, help="The queries' features.")
@option.file("--gallery", required=True, help="The features to search.")
@click.option(
    "--query-view", metavar="VIEW", help="Its position from 0. Needed with two views or more."
)
@click.option("--gallery-view", metavar="VIEW", help="[default: of two views, the other]")
@option.file("--query-labels", help="Labels or names to show beside the queries.")
@option.file("--gallery-labels", help="Likewise for the items found.")
@option.count("-k", help="Items per query.  [default: 10]")
@option.choice("--metric", ["cosine", "euclidean"], help="[default: the model's own]")
@click.option(
    "--exclude-self", is_flag=True, help="Query i is gallery item i, and is not retrieved."
)
@components_option
@click.option("-o", "--output", metavar="FILE.csv", help="[default: print CSV]")
@console.json_option
def retrieve(
    model_path: str,
    queries: str,
    gallery: str,
    query_view: str | None,
    gallery_view: str | None,
    query_labels: str | None,
    gallery_labels: str | None,
    k: int | None,
    metric: str | None,
    exclude_self: bool,
    n_components: int | None,
    output: str | None,
    inputs: Any,
    as_json: bool,
) -> None:
    """Find the gallery items nearest to each query.

    The columns are query, rank, item and distance, then any labels. Items go by the names in
    their file (see --index-column), or else by their rows, counted from 0.

    \b
    Example:
      rpsa-cvx retrieve model.npz --queries a.csv --query-view 0 \\
          --gallery b.csv --gallery-labels y.csv -k 5 -o found.csv
    """
    inputs.check_output(output, [".csv"], model_path)
    Q, query_names, query_tags = _read(inputs, queries, query_labels)
    G, item_names, item_tags = _read(inputs, gallery, gallery_labels)
    model = inputs.model(model_path, n_components=n_components)
    q, g = _direction(model, query_view, gallery_view)
    metric, k = metric or model.metric, k or min(_DEFAULT_K, G.shape[0] - exclude_self)
    indices, distances = model.retrieve(Q, G, q, g, k, metric, exclude_self=exclude_self)
    header = ["query", "rank", "item", "distance"]
    header += ["query_label"] * bool(query_tags) + ["item_label"] * bool(item_tags)

    def rows() -> Iterator[list[Any]]:
        for query, (found, far) in enumerate(zip(indices, distances, strict=True)):
            for rank, (item, distance) in enumerate(zip(found, far.tolist(), strict=True), 1):
                tags = query_tags[query : query + 1] + item_tags[item : item + 1]
                yield [query_names[query], rank, item_names[item], distance, *tags]

    if output is not None or not as_json:
        write_csv(output, header, rows())
    if output is not None:
        console.progress(f"Wrote {output}.")
    if as_json:
        results = [dict(zip(header, row, strict=True)) for row in rows()]
        console.print_json(
            {"query_view": q, "gallery_view": g, "metric": metric, "results": results}
        )


def _read(inputs: Any, source: str, labels: str | None) -> tuple[Any, Any, list[Any]]:
    """Return one view, the names of its items, and their labels as spelled, if any."""
    from rpsa_cvx.cli.inputs import item_names
    from rpsa_cvx.data.names import labels_for

    own = replace(inputs, views=[source], labels=[labels] if labels else [])
    views, y = own.labelled_views(as_text=True)
    if len(views) > 1:
        raise ValueError(f"{source} is a cell of {len(views)} views: choose one, as {source}{{1}}")
    names, y = item_names(views[0]), labels_for(views[0], y, source, str(labels))
    if y is None or y.ndim == 1:
        return views[0], names, [] if y is None else y.tolist()
    return views[0], names, [" ".join(map(str, row.nonzero()[0])) for row in y]


def _direction(model: Any, query_view: str | None, gallery_view: str | None) -> tuple[int, int]:
    from rpsa_cvx.cli.inputs import view_position

    n_views = len(model.projections_)
    if query_view is None and n_views > 1:
        raise ValueError(f"the model has {n_views} views: give --query-view, from 0")
    if gallery_view is None and n_views > 2:
        raise ValueError(f"the model has {n_views} views: give --gallery-view, from 0")
    q = view_position(model, query_view or "0")
    return q, n_views - 1 - q if gallery_view is None else view_position(model, gallery_view)
