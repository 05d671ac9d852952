"""Exact zeros and exact bounds from a back end's approximate ones.

The entries nearest to a kink are put on it and the others refitted. The objective alone decides:
the proposal is kept if it is no worse, and otherwise a smaller one is tried. Whole groups need no
rule of their own, since all their entries are near zero.
"""

import numpy as np

from convexreg.core.atoms import Abs, Custom, CustomTotal
from convexreg.core.errors import SolveError
from convexreg.core.subproblem import Weights
from convexreg.core.types import Array
from convexreg.solvers.conic.formulation import Zero
from convexreg.solvers.conic.minimise import OPTIMAL, Minimiser, Minimum
from convexreg.solvers.conic.program import Program, Stack
from convexreg.solvers.conic.scaling import Frame, Scaled

#: How far each proposal reaches, in scaled units. An interior point lies as far from a kink as
#: its gap, or as the root of its gap if the entry is about to leave the kink.
REACHES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12)


def settle(
    stack: Stack,
    program: Program,
    weights: Weights,
    minimiser: Minimiser,
    found: Minimum,
    free: Array,
) -> Array:
    """θ, within its bounds and exactly on the kinks at which it rests."""
    region, size = stack.problem.region, stack.problem.design.size
    theta = np.clip(found.point[:size], region.lower, region.upper)
    kinks = nearest_kinks(stack, program, weights, theta)
    distance = np.abs(theta - kinks) / found.frame.size
    if not ((distance > 0) & (distance <= REACHES[0])).any():
        return theta

    frame = found.frame._replace(centre=stack.complete(theta)[free])
    rise = Rise(program.restrict(free, found.point), frame)
    allowed = 1e-13 + min(found.error, OPTIMAL)
    is_box = region.is_box and not any(np.isinf(strengths).any() for strengths in weights.blocks)
    tried = None
    for reach in REACHES:
        resting = distance <= reach
        if not distance[resting].any():
            break
        if resting.sum() == tried:
            continue
        tried = resting.sum()
        point = stack.complete(np.where(resting, kinks, theta))
        # So short a move breaks no constraint by more than the back end may have.
        if distance[resting].max() <= (1e-7 if is_box else 1e-11) and rise(point[free]) <= allowed:
            return point[:size]
        others = free.copy()
        others[:size] &= ~resting
        try:
            refit = minimiser.on(program, others, point)
        except SolveError:
            continue
        proposal = np.clip(refit.point[:size], region.lower, region.upper)
        if refit.error <= OPTIMAL and rise(stack.complete(proposal)[free]) <= allowed + refit.error:
            return proposal
    return theta


def nearest_kinks(stack: Stack, program: Program, weights: Weights, theta: Array) -> Array:
    """For each entry the nearest bound, or zero if a term may have a kink there; else infinity."""
    problem, region = stack.problem, stack.problem.region
    kinked = weights.l1[0] > 0
    if not region.is_box or any(
        isinstance(term.atom, Abs | Custom | CustomTotal | Zero)
        and term.rows[0] > stack.ridge[-1]
        and term.rows[0] < stack.region
        for term in program.terms[program.losses :]
    ):
        kinked[problem.design.levels :] = True
    zero = np.where(kinked & (region.lower <= 0) & (region.upper >= 0), 0.0, np.inf)
    kinks = np.stack([zero, region.lower, region.upper])
    return kinks[np.abs(kinks - theta).argmin(axis=0), np.arange(len(theta))]


class Rise:
    """The change in the scaled objective from a frame's centre, which no outlier swamps."""

    def __init__(self, program: Program, frame: Frame) -> None:
        self.scaled = Scaled(program, frame)
        self.base = self.scaled.objective(np.zeros_like(frame.centre))

    def __call__(self, point: Array) -> float:
        frame = self.scaled.frame
        return self.scaled.objective((point - frame.centre) / frame.size) - self.base
