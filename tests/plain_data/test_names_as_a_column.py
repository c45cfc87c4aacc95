import pickle

import numpy as np
import pandas as pd
import pytest

from rpsa_cvx import LCFS, SupervisedRPSA, Views
from rpsa_cvx.readers import read_view

IDS, Y = [1043, 1051, 1077, 1090], [0, 0, 1, 1]
NAMED = pd.DataFrame({"a": [0.1, 0.2, 0.9, 1.0]}, index=IDS)


@pytest.mark.parametrize("estimator", [LCFS, SupervisedRPSA])
def test_identifiers_read_as_a_feature_are_refused_where_they_meet_their_index(estimator, tmp_path):
    (tmp_path / "x.csv").write_text("1051,0.4,1\n1043,0.1,2\n1090,0.9,7\n1077,0.8,5\n")
    for views in ([NAMED, read_view(tmp_path / "x.csv")], [read_view(tmp_path / "x.csv"), NAMED]):
        with pytest.raises(ValueError, match=r"first column of view . holds the identifiers"):
            estimator().fit(views, Y)
    model = estimator().fit([NAMED, read_view(tmp_path / "x.csv", index_column=True)], Y)
    assert [len(U) for U in model.projections_] == [1, 2]


@pytest.mark.parametrize("header", ["", "count,b,c\n"])
def test_a_first_column_that_was_read_as_a_feature_on_request_stays_one(header, tmp_path):
    (tmp_path / "x.csv").write_text(header + "1051,0.4,1\n1043,0.1,2\n1090,0.9,7\n1077,0.8,5\n")
    X = read_view(tmp_path / "x.csv", index_column=False)
    for views in ([NAMED, X], Views([NAMED, X])[:], [NAMED, pickle.loads(pickle.dumps(X))[:]]):
        assert len(LCFS().fit(views, Y).projections_[1]) == 3


def test_other_whole_numbers_are_features():
    counts = np.array([[3, 1], [4, 0], [9, 2], [8, 5]])
    assert len(LCFS().fit([NAMED, counts], Y).projections_[1]) == 2
