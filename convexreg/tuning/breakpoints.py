"""The exact path of a piecewise linear loss under an L1 penalty.

A point's objective is a line in the strength, and the least objective is the lower envelope of
those lines. Where the lines of two points of the path cross, a solve either finds a lower line
between them or proves the crossing a breakpoint (Eisner and Severance's method). That takes two
solves a breakpoint, and degenerate vertices need no special care. All the open crossings are
solved in one batch, so that each starts from its neighbour.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.fitting.run import Run
from convexreg.fitting.threshold import kinks_of
from convexreg.problem.subproblem import Design, Subproblem, Weights, finite
from convexreg.solvers.kernels.simplex import Simplex
from convexreg.solvers.kernels.simplex.rank import rank_excess
from convexreg.solvers.router import Router

#: A path has about as many breakpoints as its loss has kinks, and each costs a pass over X.
MAX_KINKS = 50_000
#: The columns are of size about 1, so no gradient comes near an L1 weight of this size.
HUGE = 1e9


class Line(NamedTuple):
    """A point, whose objective is ``height + α · penalty`` plus a constant that all share."""

    theta: Array
    height: float
    penalty: float
    #: The rounding error of the height.
    noise: float

    def gains_on(self, upper: Line) -> bool:
        return upper.height - self.height > self.noise

    def outgrows(self, upper: Line) -> bool:
        return self.penalty > upper.penalty * (1 + 1e-12)

    def crossing(self, upper: Line) -> float:
        return (upper.height - self.height) / (self.penalty - upper.penalty)

    def undercuts(self, upper: Line, lower: Line) -> bool:
        """Whether this line passes below the point at which two others cross."""
        extra = lower.crossing(upper) * (self.penalty - upper.penalty)
        return upper.height - self.height - extra > self.noise + 1e-14 * abs(extra)


def check_applies(loop: Loop, strengths: Array, varied: int) -> None:
    """Raise unless the path is that of a linear program, small enough to trace."""
    objective, subject = loop.objective, 'alphas="breakpoints"'
    problem, n = objective.problem, objective.data.n
    if objective.is_stacked:
        objective.refuse(subject)
    reason: str | None = "This model is not convex."
    if objective.model.convex:
        reason = Simplex.declines(problem, objective.tangent(None, strengths))
    if reason:
        raise ValueError(
            f"{subject} needs a Quantile, Absolute, CompositeQuantile or Rank loss with an L1 "
            f"penalty. {reason} Leave alphas out for a grid."
        )
    if varied > 1:
        raise ValueError(f"{subject} varies one strength, but the model leaves {varied} unset.")
    if Simplex not in loop.router.route or loop.step is not loop.tangent:
        raise ValueError(f"{subject} runs on the simplex: leave solver and algorithm out.")
    kinks = problem.loss.count(n)
    if kinks > MAX_KINKS:
        raise ValueError(
            f"{subject} takes at most {MAX_KINKS:,} rows (times the levels; pairs of rows for "
            f"Rank), not {kinks:,}. Leave alphas out for a grid."
        )


def exact_path(loop: Loop, strengths: Array, column: int) -> tuple[Array, Run]:
    """The breakpoints of one column of ``strengths``, down to the value that it has there.

    Each comes with the point that is optimal from it up to the breakpoint before.
    """
    objective, unit = loop.objective, np.eye(1, strengths.shape[1], column)
    problem, base = objective.problem, objective.tangent(None, strengths)
    direction = kinks_of(problem, objective.tangent(None, unit))

    def solve(alphas: Array, router: Router = loop.router) -> Array:
        solution = router.solve(problem, objective.tangent(None, strengths + alphas * unit))
        if not solution.converged.all():
            raise SolveError("The simplex could not solve the problem at every breakpoint.")
        return solution.theta

    # On a solver of its own, since a huge strength leaves constraints with huge weights.
    top = solve(np.array([[HUGE / _least_weight(problem, direction)]]), Router(Simplex))[0]
    line_of = _lines(problem, base, direction, top)
    lines = [line_of(top), line_of(solve(np.zeros((1, 1)))[0])]
    gaps = [(lines[0], lines[1])]
    while gaps := [(a, b) for a, b in gaps if b.gains_on(a) and b.outgrows(a)]:
        middles = map(line_of, solve(np.array([[b.crossing(a)] for a, b in gaps])))
        found = [(a, m, b) for (a, b), m in zip(gaps, middles, strict=True) if m.undercuts(a, b)]
        lines += [middle for _, middle, _ in found]
        gaps = [gap for triple in found for gap in pairwise(triple)]

    lines = _envelope(lines)
    each = strengths + np.array([*([b.crossing(a)] for a, b in pairwise(lines)), [0.0]]) * unit
    theta = np.array([line.theta for line in lines])
    loss = np.concatenate([objective.loss(point) for point in theta[:, None]])
    value = loss + objective.penalty(theta, each)
    run = Run(theta, value, loss, np.ones(len(theta), bool), [None] * len(value))
    return each[:, [column]], run


def _envelope(lines: list[Line]) -> list[Line]:
    """The lines that are lowest over a stretch of strengths, from the largest strength down."""
    kept: list[Line] = []
    for line in sorted(lines, key=lambda line: line.penalty):
        if kept and not line.gains_on(kept[-1]):
            continue
        while kept and not line.outgrows(kept[-1]):
            kept.pop()
        while len(kept) > 1 and not kept[-1].undercuts(kept[-2], line):
            kept.pop()
        kept.append(line)
    return kept


def _least_weight(problem: Subproblem, direction: Weights) -> float:
    """The least positive rate at which the penalty rises with an entry that it acts on."""
    rates = [direction.l1[0]]
    for block, weights in zip(problem.blocks, direction.blocks, strict=True):
        rates.append(weights[0] * abs(sparse.csr_array(block.matrix)).sum(axis=1))
    every = np.concatenate(rates)
    return float(every[every > 0].min()) if every.any() else 1.0


def _lines(
    problem: Subproblem, base: Weights, direction: Weights, origin: Array
) -> Callable[[Array], Line]:
    """The function from a point to its line.

    Heights are taken from the loss's tangent at ``origin``, so that an outlier in y, whose
    residual keeps its side, adds no rounding to them.
    """
    design, loss, rows = problem.design, problem.loss, base.rows[0]
    blind = Design(design.Z, np.zeros_like(design.y), design.spread, design.levels)
    before, ranked = design.residuals(origin[None])[0], loss.ignores_shift
    duals = loss.gradient(before, rows)
    fixed, varied = (finite(np.hstack([w.l1, *w.blocks])[0]) for w in (base, direction))
    absolute = [abs(block.matrix) for block in problem.blocks]

    def line_of(theta: Array) -> Line:
        shift = blind.residuals((theta - origin)[None])[0]
        after, slopes, parts = before + shift, theta[design.levels :], [np.abs(theta)]
        if ranked:
            excess = rank_excess(after, rows, duals)
        else:
            excess = float(np.vdot(rows * loss.slope(after) - duals, after))
        for block, matrix in zip(problem.blocks, absolute, strict=True):
            # Rounding leaves fused entries near zero, not at it.
            entries = np.abs(block.matrix @ slopes)
            parts.append(entries * (entries > 1e-12 * (matrix @ np.abs(slopes))))
        sizes = np.concatenate(parts)
        height = excess + np.vdot(duals, shift) + fixed @ sizes
        noise = 2e-15 * (design.spread + parts[0].sum() + fixed @ sizes)
        return Line(theta, float(height), float(varied @ sizes), float(noise))

    return line_of
