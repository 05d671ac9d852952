"""Nearly dependent columns, replaced by orthogonal ones where only the loss sees them.

Along a direction in which Z nearly vanishes the gradient is below any back end's tolerance, so it
stops there, however far the minimum is. A penalty or a bound would keep that minimum near.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from convexreg.core.atoms import Ratio
from convexreg.core.subproblem import Subproblem, Weights
from convexreg.core.types import Array

#: Relative singular values that are small enough to matter, yet more than rounding errors.
WEAK = 1e-12, 1e-5


def bare_slopes(problem: Subproblem, weights: Weights) -> Array:
    """The entries of θ that nothing but a dense loss depends on."""
    design, region = problem.design, problem.region
    bare = np.isinf(region.lower) & np.isinf(region.upper)
    for strengths in weights.l1, weights.ridge, weights.linear:
        if strengths is not None:
            bare &= ~strengths.any(axis=0)
    bare[: design.levels] = False
    for block in problem.blocks:
        bare[design.levels :] &= abs(block.matrix).sum(axis=0) == 0
    is_plain = not sparse.issparse(design.Z) and not isinstance(problem.loss, Ratio)
    return np.flatnonzero(bare & is_plain & region.is_box)


def orthogonalise(problem: Subproblem, bare: Array) -> tuple[Subproblem, Array] | None:
    """The problem in new bare slopes, and the matrix that gives the old, if that is needed."""
    design = problem.design
    if not 1 < len(bare) < len(design.y):
        return None
    columns = bare - design.levels + 1
    _, values, directions = np.linalg.svd(np.linalg.qr(design.Z[:, columns], "r"))
    is_real = values > WEAK[0] * values[0]
    if not (is_real & (values < WEAK[1] * values[0])).any():
        return None
    basis = directions[is_real].T * (np.sqrt(len(design.y)) / values[is_real])
    basis = np.pad(basis, [(0, 0), (0, np.sum(~is_real))])
    Z = design.Z.copy(order="F")
    Z[:, columns] = Z[:, columns] @ basis
    return replace(problem, design=replace(design, Z=Z)), basis
