"""``rpsa-cvx evaluate``."""

from dataclasses import asdict
from itertools import permutations
from statistics import fmean
from typing import Any

import click

from rpsa_cvx.cli import console
from rpsa_cvx.cli.file_options import (
    FileCommand,
    Layouts,
    components_option,
    model_argument,
    supervision_options,
    view_option,
)
from rpsa_cvx.cli.fit import describe


@click.command(cls=FileCommand)
@model_argument
@view_option
@supervision_options
@click.option(
    "--metric",
    type=click.Choice(["cosine", "euclidean"]),
    help="[default: cosine for mAP, euclidean for triplets]",
)
@click.option("--interpolation", type=click.Choice(["11point"]), help="The RPSA paper's mAP.")
@click.option("-k", type=click.IntRange(1), metavar="N", help="mAP of the first N items.")
@click.option(
    "--normalization",
    type=click.Choice(["hits", "min", "relevant"]),
    help="With -k: divide by the hits found, min(k, relevant) or all relevant items.",
)
@components_option
@console.json_option
@console.quiet_option
def evaluate(
    model_path: str,
    views: tuple[str, ...],
    labels: tuple[str, ...],
    triplets: str | None,
    triplet_views: str | None,
    metric: str | None,
    n_components: int | None,
    layouts: Layouts,
    as_json: bool,
    **conventions: Any,
) -> None:
    """Measure a model's mAP in each direction, or its accuracy on triplets.

    With one view, each item queries the others.

    \b
    Examples:
      rpsa-cvx evaluate model.npz --view a.csv --view b.csv --labels y.csv
      rpsa-cvx evaluate model.npz --view a.csv --view b.csv --triplets t.csv --json
    """
    from rpsa_cvx.cli.inputs import Inputs, check_view_count

    if not labels and not triplets:
        raise ValueError("give --labels, --triplets or both")
    if (conventions["k"] is None) != (conventions["normalization"] is None):
        raise ValueError("-k and --normalization go together")
    inputs = Inputs(layouts, *views, *labels, triplets)
    arrays, y = inputs.labelled_views(views, labels)
    listed = inputs.triplets(triplets, triplet_views, arrays) if triplets else None
    from rpsa_cvx import load_model, metrics

    model = load_model(model_path)
    model.n_components = n_components or model.n_components
    check_view_count(model, arrays)
    embeddings = model.transform(arrays)
    record: dict[str, Any] = {}
    lines: list[str] = []
    if labels:
        results = _directions(embeddings, y, metric or "cosine", conventions)
        mean = fmean(result.mean_average_precision for result in results.values())
        record["mean_average_precision"] = mean
        record["directions"] = [
            {"query_view": q, "gallery_view": g, **asdict(result)}
            for (q, g), result in results.items()
        ]
        lines += [f"view {q} -> view {g}: {result}" for (q, g), result in results.items()]
        lines += [f"mean over directions: {mean:.4f}"] * (len(results) > 1)
    if listed is not None:
        metric = metric or "euclidean"
        accuracy = metrics.triplet_accuracy(embeddings, listed, metric)
        record["triplets"] = {"accuracy": accuracy, "count": len(listed), "metric": metric}
        lines.append(
            f"triplet accuracy {accuracy:.4f} (chance 0.5), {metric}, {len(listed):,} triplets"
        )
    if as_json:
        console.print_json(
            {**record, "model": model_path, "inputs": inputs.sources, **describe(model)}
        )
    else:
        click.echo("\n".join(lines))


def _directions(embeddings: list[Any], y: Any, metric: str, conventions: Any) -> dict[Any, Any]:
    from rpsa_cvx.data.labels import labels_per_view
    from rpsa_cvx.metrics import evaluate_retrieval

    labels = labels_per_view(y, [len(Z) for Z in embeddings])
    return {
        (q, g): evaluate_retrieval(
            *(embeddings[q], embeddings[g], labels[q], labels[g]),
            metric=metric,
            exclude_self=q == g,
            **conventions,
        )
        for q, g in list(permutations(range(len(embeddings)), 2)) or [(0, 0)]
    }
