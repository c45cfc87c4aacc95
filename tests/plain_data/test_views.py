import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rpsa_cvx import Views

X = np.arange(24.0).reshape(6, 4)


@pytest.mark.parametrize("rows", [[4, 1], slice(2, 5), X[:, 0] > 9, (np.array([0, 0]), ...)])
def test_indexing_picks_the_same_rows_of_every_kind_of_view(rows):
    frame = pd.DataFrame(X, index=[5, 4, 3, 2, 1, 0])
    picked = Views({"dense": X, "sparse": sparse.coo_matrix(X), "frame": frame})[rows]
    assert picked.shape == (len(X[rows]), 3)
    for view in (picked.view(0), picked.view("sparse").toarray(), picked.view("frame")):
        np.testing.assert_array_equal(view, X[rows])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="view 0 has 6 rows and view 1 has 5"):
        Views([X, X[:5]])
    with pytest.raises(TypeError, match=r"pass \[X\]"):
        Views(X)
    with pytest.raises(ValueError, match="view 1 must be an array"):
        Views([X, 3])
    with pytest.raises(ValueError, match="one of 'a', got 'b'"):
        Views({"a": X}).view("b")
    with pytest.raises(TypeError, match="ambiguous"):
        list(Views([X]))
