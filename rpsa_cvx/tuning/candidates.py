"""What the searches try, once the screen has ranked the feature maps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rpsa_cvx.estimator.features import SUPERVISED
from rpsa_cvx.rpsa.operators.span import MAX_ORDER
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.paths import LEVEL, LCFSAlongPath, Path, follow
from rpsa_cvx.tuning.screen import RIDGES, TELLING_FOLD, WIDTHS
from rpsa_cvx.tuning.validation import Candidate, Settings, Validation

CS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
LAMBDAS = (30.0, 10.0, 3.0, 1.0, 0.3, 0.05, 0.005)
GRIDS = {"C": CS, "lambda1": LAMBDAS, "coordinate_ridge": RIDGES, "kernel_width": WIDTHS}
_QUICK_ORDER = 400  # of A: up to here a whole path costs less than the screen
_STILL_RISING = 1e-3
_CUTS = 3  # distances and numbers of components with which a fit goes on to the other folds
_PAIR_SHARES = (0.1, 1.0)  # gamma2 / C, beside the default's 0.01


def features_of(candidate: Candidate) -> Settings:
    """A candidate's settings, without those that need no new fit."""
    return {k: v for k, v in candidate.settings.items() if k not in ("metric", "n_components")}


def screened(validation: Validation) -> list[Settings]:
    """The best coordinates, and the best without a kernel."""
    found = (
        validation.best("screen"),
        validation.best("screen", where=lambda own: "kernel" not in own),
    )
    settings = [features_of(candidate) for candidate in found if candidate]
    return settings[:1] if settings[:1] == settings[1:] else settings


def without_coordinates(settings: Settings) -> Settings:
    """Only the scaling and the kernel."""
    return {name: value for name, value in settings.items() if not name.startswith("coordinate")}


def have_same_features(task: Task) -> bool:
    """Whether the views could be compared as they are."""
    return len({np.shape(X)[1] for X in task.views}) == 1


def search_rpsa(validation: Validation, task: Task, model: Any) -> None:
    """Paths in C from the best coordinates, from no change, and from the plain default."""
    # What carries over to new classes or items is in single rows, so it needs a closer fit.
    same_classes = task.kind == "classes" and not validation.folds[0][1].new_classes
    grid = CS[1:5] if same_classes else CS[2:6] if task.study.given else CS[3:7]
    steps, paths = [{"C": C} for C in grid], []
    for own in screened(validation)[:1]:
        if task.kind == "pairs" and task.study.weights is None:
            # With one match an anchor, the hinge needs a large C and is slow there.
            paths += [Path(own | {"loss": "softmax"}, steps)]
        else:
            paths += [Path(own, steps), Path(own | {"prior": "identity"}, steps)]
    if have_same_features(task):
        unchanged = {"preprocessing": "scale", "prior": "identity"}
        rank = min(sum(map(len, task.study.rows)), np.shape(task.views[0])[1])
        if rank > 2 * _QUICK_ORDER:
            unchanged, rank = unchanged | {"coordinates": "pca"}, model.n_coordinates
        paths += [Path(unchanged | {"shared_map": True}, steps)]
        paths += [Path(unchanged, steps)] * (
            len(task.views) > 1 and rank * len(task.views) <= 2 * _QUICK_ORDER
        )
    if task.study.given and task.staying().any():
        # Centred codes add up to zero, so without an offset their directions could not be free.
        paths.append(Path({"offset": True}, steps))
    order = sum(min(np.shape(X)) for X in task.views)
    quick = order <= _QUICK_ORDER
    default = {"C": 10.0} if not task.study.given else {}
    if order <= MAX_ORDER:  # or else it might win on the folds, and be too large for the last fit
        paths.append(Path({}, [default]))
    _race(validation, model, *paths)
    best = validation.best("fit")
    # Without classes the raw features can win at another C, but they seldom catch a kernel up.
    if quick and task.kind != "classes" and best and "kernel" not in best.settings:
        _race(validation, model, Path({"preprocessing": "scale"}, steps), Path({}, steps))
    _follow_the_edge(validation, model, "C", grid)

    best = winner(validation)
    has_pairs = (
        task.study.given["pairs"] is not None
        if task.study.given
        else task.study.paired and len(task.views) > 1
    )
    is_hinge = best and "C" in best.settings and "loss" not in best.settings
    if best and has_pairs and is_hinge and (quick or features_of(best) != default):
        settings = features_of(best)
        C = settings.pop("C")
        steps = [{"C": C, "gamma2": share * C} for share in _PAIR_SHARES]
        _race(validation, model, Path(settings, steps))


def search_lcfs(validation: Validation, task: Task, model: Any) -> None:
    """Paths in lambda1 on the best feature maps, with and without coordinates; then lambda2."""
    grid, model = LAMBDAS[3:6], LCFSAlongPath(**model.get_params(deep=False))
    steps, found = [{"lambda1": value} for value in grid], screened(validation)
    maps = [*found[:1], *map(without_coordinates, found), {}]
    _race(validation, model, *(Path(own, steps) for own in maps))
    _follow_the_edge(validation, model, "lambda1", grid)
    if best := winner(validation):
        steps = [{"lambda2": value} for value in (0.1, 1.0, 3.0)]
        _race(validation, model, Path(features_of(best), steps))


def _race(validation: Validation, model: Any, *paths: Path) -> None:
    """Follow paths. If one fold can tell, only the fits that lead there go on to the others.

    They must also beat the winner so far, by more than a level score.
    """
    races, known = validation.folds[0][1].can_race, len(validation.trials)
    follow(validation, model, *paths, races=races)
    trials, best = validation.trials[known:], winner(validation)
    fair = _fair_merit(validation)
    to_beat = fair(best._replace(scores=best.scores[:1])) + 2 * LEVEL if best else -np.inf
    fits: dict[str, list[Candidate]] = {}
    for trial in sorted(trials, key=fair, reverse=True):
        if fair(trial) > to_beat:
            fits.setdefault(repr(features_of(trial)), []).append(trial)
    count = 2 if validation.folds[0][1].n_units >= TELLING_FOLD else 3
    ranked = list(fits.values())
    for first in range(0, len(ranked), count):  # the leaders may fail on another fold
        validation.finish([own for fit in ranked[first : first + count] for own in fit[:_CUTS]])
        if winner(validation):
            return


def winner(validation: Validation) -> Candidate | None:
    """The best fit, by its fair merit."""
    fits = validation.of_stage("fit")
    return max(fits, key=_fair_merit(validation), default=None)


def _fair_merit(validation: Validation) -> Callable[[Candidate], float]:
    """A fit's merit, once the bolder ones have paid penalties of one standard error each.

    Screened features pay one, since being the best of hundreds on these folds flatters them.
    Where the views could be left as they are, whatever does not start from there pays one.
    """
    n_units = sum(test.n_units for _, test in validation.folds)

    def is_screened(fit: Candidate) -> bool:
        return fit.settings.get("coordinates") in SUPERVISED

    def is_cautious(fit: Candidate) -> bool:
        return "prior" in fit.settings and not is_screened(fit)

    def fair(fit: Candidate) -> float:
        penalties = is_screened(fit) + (any_cautious and not is_cautious(fit))
        share = float(np.clip(fit.merit, 0, 1))
        return fit.merit - penalties * np.sqrt((share * (1 - share) + 1 / n_units) / n_units)

    any_cautious = any(map(is_cautious, validation.trials + validation.candidates))
    return fair


def _follow_the_edge(
    validation: Validation, model: Any, name: str, tried: tuple[float, ...]
) -> None:
    """Go on past an end of the values that were tried, for as long as that scores better."""
    grid = GRIDS[name]
    while (best := winner(validation)) and best.settings.get(name) in (tried[0], tried[-1]):
        settings = features_of(best)
        place = grid.index(value := settings.pop(name)) + (1 if value == tried[-1] else -1)
        if not (0 <= place < len(grid) and _is_rising(validation, name, value)):
            return
        # The rise was seen over all the folds, so the first alone cannot say that it has ended.
        follow(validation, model, Path(settings, [{name: grid[place]}]))
        tried = (*tried, grid[place]) if value == tried[-1] else (grid[place], *tried)


def at_an_edge(validation: Validation, best: Candidate) -> list[str]:
    """The settings at an end of their grid, where the score was still rising."""
    return [
        f"{name}={value:g}"
        for name, grid in GRIDS.items()
        if (value := best.settings.get(name)) in (grid[0], grid[-1])
        and _is_rising(validation, name, value)
    ]


def _is_rising(validation: Validation, name: str, value: float) -> bool:
    """Whether one value of a setting scored clearly better than all its others."""
    stage = "fit" if name in ("C", "lambda1") else "screen"
    tried = [c for c in validation.of_stage(stage) if name in c.settings]
    there = [c.merit for c in tried if c.settings[name] == value]
    others = [c.merit for c in tried if c.settings[name] != value]
    if not others and stage == "fit":  # they lost on the first fold
        others = [-np.inf for c in validation.trials if c.settings.get(name, value) != value]
    return bool(there and others) and max(there) > max(others) + _STILL_RISING
