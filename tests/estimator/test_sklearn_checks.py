"""scikit-learn's own estimator checks, through an adapter that takes a single matrix."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import rpsa_cvx
from rpsa_cvx import Triplets, baselines
from rpsa_cvx.estimator import CommonSpaceEstimator

PUBLIC = [getattr(module, name) for module in (rpsa_cvx, baselines) for name in module.__all__]
ESTIMATORS = [
    cls for cls in PUBLIC if isinstance(cls, type) and issubclass(cls, CommonSpaceEstimator)
]


class SingleMatrix:
    """Uses X as both views. It validates nothing, so the checks reach the estimator's own code."""

    def fit(self, X, y=None):
        if isinstance(self, rpsa_cvx.RPSA):
            rows = np.arange(X.shape[0] if sparse.issparse(X) else len(np.asarray(X)))
            triplets = Triplets(np.column_stack([rows, rows, np.roll(rows, 1)]))
            return super().fit([X, X], triplets=triplets)
        return super().fit([X, X], y)

    def transform(self, X):
        return super().transform(X) if isinstance(X, dict) else np.hstack(super().transform([X, X]))

    def score(self, X, y):
        return super().score({"a": X, "b": X}, y)

    @property
    def n_features_in_(self):
        return self.feature_maps_[0].n_columns


for cls in ESTIMATORS:  # pickle finds a class by its name in a module
    name = f"SingleMatrix{cls.__name__}"
    globals()[name] = type(name, (SingleMatrix, cls), {"__module__": __name__})

# Each of these inputs is refused, as test_exempt_checks_fail_only_on_the_form_of_the_error shows.
WORDING = "it wants scikit-learn's wording, and ours names the view"
EXEMPT = {
    "check_complex_data": "it wants a ValueError, and a cell of the wrong type is a TypeError here",
    "check_dtype_object": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_predict1d": WORDING,
    "check_n_features_in_after_fitting": WORDING,
}


def test_the_estimators_were_found():
    assert len(ESTIMATORS) >= 11


@pytest.mark.parametrize(
    ("X", "error"),
    [
        (np.eye(4) * 1j, TypeError),
        (np.full((4, 4), {}), TypeError),
        (np.empty((4, 0)), ValueError),
        (np.ones(4), ValueError),
        (np.ones((4, 1)), ValueError),
    ],
)
def test_exempt_checks_fail_only_on_the_form_of_the_error(X, error):
    model = rpsa_cvx.LCFS().fit([np.eye(4).astype(object)], [0, 0, 1, 1])
    with pytest.raises(error, match="view 0"):
        model.transform([X])


@pytest.mark.filterwarnings("ignore:some classes are too small")  # the checks' classes are tiny
@pytest.mark.filterwarnings("ignore:the learnt map collapsed")  # as it must, on a single row
@parametrize_with_checks(
    [globals()[f"SingleMatrix{cls.__name__}"]() for cls in ESTIMATORS],
    expected_failed_checks=lambda estimator: EXEMPT,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
