"""The L-BFGS of the proximal solver's inner problem."""

from itertools import islice

import numpy as np

from rpsa_cvx.rpsa.solvers.descent import descend


def test_it_ends_once_its_steps_are_too_short_to_change_anything():
    def in_large_units(y):
        x = 1e40 + y
        return float(x @ x) / 1e80, 2 * x / 1e80

    start = np.zeros(1)
    steps = list(islice(descend(in_large_units, start, *in_large_units(start)), 100))
    assert 1 < len(steps) < 100
    assert steps[-1][1] == 1
