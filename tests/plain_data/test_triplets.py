import numpy as np
import pytest

from rpsa_cvx import Pairs, RPSAProblem, Triplets

VIEWS = [np.eye(5), np.eye(8)]


def test_rows_within_views_and_bare_numbers_agree():
    joined = Triplets([[4, 7, 0]]) + Triplets([[7.0, 4.0, 0.0]], views=(1, 0, 0), weights=3)
    assert joined.indices([5, 8]).tolist() == [[4, 12, 5], [12, 4, 0]]
    assert joined.weights.tolist() == [1, 3] and joined[1].weights.tolist() == [3]
    bare = Triplets.coerce([[4, 12, 5], [12, 4, 0]], [5, 8])
    assert (bare.rows == joined.rows).all() and (bare.views == joined.views).all()
    assert RPSAProblem(VIEWS, joined, weights=[2, 2]).weights.tolist() == [2, 6]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[5, 0, 1]], "index 5 at row 0, column 0, but view 0 has only 5 rows"),
        ([[1, 8, 1]], "view 1 has only 8 rows.*counted from 1"),
        ([[0, -1, 1]], "got -1 at row 0, column 1"),
        ([[0, 1, 1.5]], "got 1.5 at row 0, column 2"),
        ([[0, np.nan, 1]], "NaN at row 0, column 1"),
        (np.zeros((3, 5)), "transpose"),
        ([], "no triplets"),
    ],
)
def test_each_column_is_checked_against_its_own_view(rows, message):
    with pytest.raises(ValueError, match=message):
        RPSAProblem(VIEWS, Triplets(rows))


def test_mixing_things_up():
    with pytest.warns(UserWarning, match="no triplet or pair touches view 1"):
        RPSAProblem(VIEWS, [[0, 1, 2]])
    with pytest.raises(ValueError, match="refer to view 2"):
        RPSAProblem(VIEWS, Triplets([[0, 1, 2]], views=(0, 2, 2)))
    with pytest.raises(TypeError, match="must be Triplets, got Pairs"):
        RPSAProblem(VIEWS, Pairs([[0, 1]]))
    with pytest.raises(TypeError, match="cannot join"):
        Triplets([[0, 1, 2]]) + Pairs([[0, 1]])
