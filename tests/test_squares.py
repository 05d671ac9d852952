"""The solvers of square and Huber losses, against plain CVXPY and closed forms."""

import pytest

from convexreg.core.atoms import Huber, Square
from convexreg.solvers.squares import ActiveSet
from tests.subproblems import assert_solves, draw

LOSSES = [Square(), Huber(1.0), Huber(0.01)]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(40, 6), (15, 60), (1, 4)])
@pytest.mark.parametrize("options", [(), ("ties", "bounds"), ("ridge", "csc")])
def test_agrees_with_cvxpy(loss, shape, options):
    assert_solves(ActiveSet, *draw(0, loss, *shape, **dict.fromkeys(options, True)))
