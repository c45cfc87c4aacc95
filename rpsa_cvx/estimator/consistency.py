"""Whether the parts of a loaded model fit each other.

NumPy would broadcast a mean of length 1 and embed without a word, so every shape is checked.
"""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import check_choice, check_count, check_number
from rpsa_cvx.estimator.kernels import KERNELS
from rpsa_cvx.estimator.preprocessing import FeatureMap
from rpsa_cvx.estimator.scaling import Scaling


def check_consistent(model: Any) -> None:
    """Raise a ``ValueError`` that names the first part with a wrong shape or value."""
    n_views = check_count(len(model.feature_maps_), "the number of views")
    for name in ("projections_", "feature_names_", "view_names_", "intercepts_"):
        parts = getattr(model, name, None)
        if parts is not None and len(parts) != n_views:
            raise ValueError(f"{name} has {len(parts)} entries for {n_views} views")
    width = None
    for v, feature_map in enumerate(model.feature_maps_):
        _check_map(feature_map, f"feature_maps_[{v}]")
        columns = model.feature_names_[v]
        if columns is not None and len(columns) != feature_map.n_columns:
            raise ValueError(
                f"view {v} has {len(columns)} names for {feature_map.n_columns} columns"
            )
        if model.projections_[v] is not None:
            shape = (feature_map.n_features, width)
            width = _check_array(model.projections_[v], shape, f"projections_[{v}]")[1]
        if hasattr(model, "intercepts_"):
            _check_array(model.intercepts_[v], (width,), f"intercepts_[{v}]")
    if hasattr(model, "axes_"):
        _check_array(model.axes_, (width, width), "axes_")
    # Anything else that embedding needs, such as an attribute that was taken out, fails here.
    for v, feature_map in enumerate(model.feature_maps_):
        row = feature_map.before.mean if feature_map.before else np.zeros(feature_map.n_columns)
        model.transform_view(row[None], v)


def _check_map(feature_map: FeatureMap, name: str) -> None:
    width = check_count(feature_map.n_columns, f"{name}.n_columns")
    _check_scaling(feature_map.before, width, f"{name}.before")
    if (kernel := feature_map.kernel) is not None:
        check_choice(kernel.kernel, f"{name}.kernel", KERNELS)
        check_number(kernel.width, f"{name}.kernel.width", positive=True)
        shape = (None,) if kernel.kernel == "precomputed" else (None, width)
        count = _check_array(kernel.landmarks, shape, f"{name}.kernel.landmarks")[0]
        if kernel.kernel == "precomputed" and not (
            kernel.landmarks.dtype.kind in "iu" and np.isin(kernel.landmarks, range(width)).all()
        ):
            raise ValueError(f"{name}.kernel.landmarks must be positions below {width}")
        width = _check_array(kernel.basis, (count, None), f"{name}.kernel.basis")[1]
    _check_scaling(feature_map.after, width, f"{name}.after")
    if (
        check_number(feature_map.untouched, f"{name}.untouched")
        or feature_map.coordinates is not None
    ):
        _check_array(feature_map.coordinates, (width, None), f"{name}.coordinates")
    if feature_map.constants is not None:
        _check_array(feature_map.constants, (None,), f"{name}.constants")


def _check_scaling(scaling: Scaling | None, width: int, name: str) -> None:
    if scaling is not None:
        _check_array(scaling.mean, (width,), f"{name}.mean")
        _check_array(scaling.factor, (width,), f"{name}.factor")


def _check_array(array: Any, shape: tuple[int | None, ...], name: str) -> tuple[int, ...]:
    """Return the shape of a finite array. ``None`` stands for any length but zero."""
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf":
        raise ValueError(f"{name} is not an array of real numbers")
    lengths = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or not all(n and wanted in (None, n) for n, wanted in lengths):
        expected = ", ".join("any" if n is None else str(n) for n in shape)
        raise ValueError(f"{name} has the shape {array.shape}, and should have ({expected})")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds a value that is not finite")
    return array.shape
