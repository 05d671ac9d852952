"""The simplex against plain CVXPY, and against the optimality conditions that its duals prove."""

import numpy as np
import pytest

from convexreg.core.atoms import Check, Pairwise
from convexreg.solvers.simplex import Simplex
from tests.subproblems import assert_solves, draw

LOSSES = [Check((0.3,)), Check((0.2, 0.5, 0.9)), Pairwise()]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("hard", [False, True])
def test_paths_reach_the_minimum(loss, hard):
    problem, weights = draw(0, loss, n=30, ties=hard, bounds=hard, csc=hard)
    weights.l1[:, 0] = np.inf if loss == Pairwise() else 0
    assert_solves(Simplex, problem, weights)
