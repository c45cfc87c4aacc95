"""The earlier paths of modules. A pickle names the module that a class was in when it was made."""

import sys

from rpsa_cvx._utils.lazy import LazyModule

MOVED = {
    "all_triplets": "data.all_triplets",
    "items": "data.items",
    "kernels": "estimator.kernels",
    "labels": "data.labels",
    "preprocessing": "estimator.preprocessing",
    "rpsa.losses": "terms.losses",
    "rpsa.terms": "rpsa.cuts",
    "solution": "solving.solution",
    "triplets": "data.triplets",
    "views": "data.views",
}


def keep_old_paths() -> None:
    """Make each earlier path importable, without loading its module until it is used."""
    for old, new in MOVED.items():
        sys.modules[f"rpsa_cvx.{old}"] = LazyModule(f"rpsa_cvx.{new}")
