"""``rpsa-cvx evaluate``."""

from dataclasses import asdict
from statistics import fmean
from typing import Any

import click

import rpsa_cvx
from rpsa_cvx.cli import console, option
from rpsa_cvx.cli.file_options import (
    FileCommand,
    components_option,
    matching_options,
    model_argument,
    supervision_options,
    view_option,
)
from rpsa_cvx.cli.fit import describe


@click.command(cls=FileCommand)
@model_argument
@view_option(required=True)
@supervision_options
@matching_options
@option.choice(
    "--metric",
    ["cosine", "euclidean"],
    help="[default: the model's own for mAP, euclidean for triplets]",
)
@option.choice("--interpolation", ["11point"], help="The RPSA paper's mAP.")
@option.count("-k", help="mAP of the first N items.")
@option.choice(
    "--normalization",
    ["hits", "min", "relevant"],
    help="With -k: divide by the hits found, min(k, relevant) or all relevant items.",
)
@click.option(
    "--recall-at",
    multiple=True,
    type=click.IntRange(1),
    metavar="K",
    help="Add recall at K, the median rank and the MRR.  [default without labels: 1, 5 and 10]",
)
@click.option("--weighted", is_flag=True, help="Count each triplet by its weight.")
@components_option
@console.json_option
def evaluate(
    model_path: str,
    metric: str | None,
    recall_at: tuple[int, ...],
    weighted: bool,
    n_components: int | None,
    inputs: Any,
    as_json: bool,
    **conventions: Any,
) -> None:
    """Measure a model's mAP in each direction, or its accuracy on triplets.

    With one view, each item queries the others. With neither labels nor triplets, the views
    are plain pairs: only a row's counterpart is relevant. Labels that LCFS reads as
    measurements get a rank correlation.

    \b
    Examples:
      rpsa-cvx evaluate model.npz --view a.csv --view b.csv --labels y.csv
      rpsa-cvx evaluate model.npz --view a.csv --view b.csv --triplets t.csv --json
    """
    if (conventions["k"] is None) != (conventions["normalization"] is None):
        raise ValueError("-k and --normalization go together")
    model = inputs.model(model_path, n_components=n_components)
    arrays, y = inputs.labelled_views()
    listed = inputs.tuples("triplets", arrays)
    record: dict[str, Any] = {}
    lines: list[str] = []
    if inputs.labels or listed is None:
        ks = recall_at or (() if inputs.labels else (1, 5, 10))
        record, lines = _retrieval(model, arrays, y, metric or model.metric, ks, conventions)
    if listed is not None:
        metric = metric or "euclidean"
        accuracy = rpsa_cvx.metrics.triplet_accuracy(
            model.transform(arrays), listed, metric, weighted=weighted
        )
        record["triplets"] = {"accuracy": accuracy, "count": len(listed), "metric": metric}
        lines.append(
            f"triplet accuracy {accuracy:.4f} (chance 0.5), {metric}, {len(listed):,} triplets"
        )
    record |= {"model": model_path, "inputs": inputs.sources, **describe(model)}
    console.report(as_json, record, "\n".join(lines))


def _retrieval(
    model: Any, views: list[Any], y: Any, metric: str, ks: tuple[int, ...], conventions: Any
) -> tuple[dict[str, Any], list[str]]:
    from rpsa_cvx.estimator.scoring import directions, scored_study
    from rpsa_cvx.metrics import evaluate_retrieval, rank_measures

    study = scored_study(model, views, y)
    if study.is_measured:
        if ks or any(conventions.values()):
            raise ValueError("-k, --interpolation and --recall-at need classes, not measurements")
        score = model.score(views, y, metric)
        return {"rank_correlation": score}, [f"rank correlation {score:.4f} (chance 0), {metric}"]
    embeddings, labels = model._embed_study(study), study.labels()
    records, lines = [], []
    for q, g in directions(len(views)):
        search = embeddings[q], embeddings[g], labels[q], labels[g]
        result = evaluate_retrieval(*search, metric=metric, exclude_self=q == g, **conventions)
        ranks = rank_measures(*search, ks, metric, exclude_self=q == g) if ks else {}
        records.append({"query_view": q, "gallery_view": g, **asdict(result), **ranks})
        lines.append(f"view {q} -> view {g}: {result}")
        lines += [
            "    " + ", ".join(f"{name} {value:.4g}" for name, value in ranks.items())
        ] * bool(ks)
    mean = fmean(record["mean_average_precision"] for record in records)
    lines += [f"mean over directions: {mean:.4f}"] * (len(records) > 1)
    return {"mean_average_precision": mean, "directions": records}, lines
