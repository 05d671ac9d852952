"""The solver: for each member, minimise on a working set until no other column would move."""

from functools import cache
from typing import ClassVar

import cvxpy as cp
import numpy as np

from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.problem.subproblem import Subproblem, Weights, finite
from convexreg.solvers.base import Solution
from convexreg.solvers.conditioning import Conditioned
from convexreg.solvers.cvxpy import parametric
from convexreg.solvers.cvxpy.backends import SETTINGS
from convexreg.solvers.cvxpy.columns import Columns
from convexreg.solvers.cvxpy.cones import cones, problem_class
from convexreg.solvers.cvxpy.minimise import Minimiser, Minimum
from convexreg.solvers.cvxpy.program import Program
from convexreg.solvers.cvxpy.scaling import CAP, first_frame
from convexreg.solvers.cvxpy.stack import Stack
from convexreg.solvers.cvxpy.zeros import settle

#: The pairs of 632 rows. Clarabel takes about 4 kB of memory for each.
MAX_PAIRS = 200_000
#: The entries of X that a back end may have to hold, at about 500 bytes each.
MAX_ENTRIES = 10_000_000
#: The simplex method's time grows with the square of the rows, and Clarabel's only with the rows.
SIMPLEX_ROWS = 100_000
#: So few columns cost less to carry than a second solve.
FEW = 25


class Cvxpy(Conditioned):
    """Any subproblem, on the back end that suits it, with Clarabel where that one falls short."""

    name: ClassVar[str] = "cvxpy"
    reads_expressions = True

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        n = int(np.count_nonzero(weights.rows, axis=1).max())
        if not problem.loss.is_entrywise and problem.loss.count(n) > max(MAX_PAIRS, n):
            return (
                f"CVXPY must form all {n * (n - 1) // 2:,} pairs of rows, and the limit is "
                f'{MAX_PAIRS:,}; solver="auto" never forms them'
            )
        design = problem.design
        # A working set has at most about n columns, and a row costs as much as ten entries.
        entries = min(design.Z.size, n * n) + 10 * n * design.levels
        if problem.loss.is_quadratic and isinstance(design.Z, np.ndarray):
            entries = min(entries, design.size**2)
        if entries > MAX_ENTRIES:
            return (
                f"CVXPY would hold {entries:,} entries, and the limit is {MAX_ENTRIES:,}; use "
                'built-in or concave terms with solver="auto", or a sample of the rows'
            )
        return None

    @classmethod
    def pick(cls, problem: Subproblem, weights: Weights) -> str:
        """The back end that is asked first."""
        region = problem.region
        if is_users(problem):
            return "clarabel"
        kind = problem_class(problem, weights)
        if kind == "LP" and len(problem.design.y) < SIMPLEX_ROWS and "HIGHS" in installed():
            return "highs"
        is_signed = region.is_box and ((region.lower == 0) | (region.upper == 0)).any()
        # With more columns than rows, OSQP's polishing often settles on the wrong support.
        is_tall = problem.loss.is_quadratic and len(problem.design.y) > problem.design.size
        if kind == "QP" and is_signed and is_tall and "OSQP" in installed():
            return "osqp"
        return "clarabel"

    @classmethod
    def unfit(cls, problem: Subproblem, weights: Weights) -> str | None:
        """Why the solver, though it takes the problem, cannot be relied on for it."""
        return None

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        self.stack: Stack | None = None
        #: The last answer and the gradient there, from which the next working set is guessed.
        self.theta = np.clip(0.0, problem.region.lower, problem.region.upper)
        self.gradient = np.zeros(problem.design.size)

    def solve_members(self, weights: Weights, start: Array | None, tol: float) -> Solution:
        problem, design = self.problem, self.problem.design
        back_end = self.pick(problem, weights)
        is_backed = back_end not in (self.name, "clarabel")
        is_checked = self.unfit(problem, weights) is not None
        minimiser = Minimiser(back_end, design.spread, tol, is_backed, is_checked)
        starts = np.zeros((0, design.size)) if start is None else np.atleast_2d(start)
        theta, converged = np.empty((weights.size, design.size)), np.empty(weights.size, bool)
        left = np.ones(weights.size, bool)
        # With many columns that a lasso holds at zero, small working sets gain more.
        is_whole = design.size <= 2 * FEW or not finite(weights.l1).any()
        if weights.size > 3 and back_end == "clarabel" and is_users(problem) and is_whole:
            stack = self.stack_for(weights)
            for index, found in parametric.minima(stack, weights, minimiser):
                theta[index] = settle(stack, weights.take([index]), minimiser, found, None)
                converged[index], left[index] = True, False
        for index in np.flatnonzero(left).tolist():
            stack = self.stack_for(member := weights.take([index]))
            if index < len(starts):
                self.theta = starts[index]
            found, free = self.grow(stack, stack.program(member), member, minimiser)
            self.theta = theta[index] = settle(stack, member, minimiser, found, free)
            converged[index] = minimiser.accepts(found.error)
        if not left[-1]:
            return Solution(theta, converged)
        duals, multipliers = (
            stack.loss_duals(theta[-1], found.duals),
            stack.multipliers(found.duals),
        )
        return Solution(theta, converged, None, duals, multipliers)

    def stack_for(self, weights: Weights) -> Stack:
        if self.stack is None or not np.array_equal(self.stack.rows, weights.rows[0]):
            self.stack = Stack(self.problem, weights.rows[0].copy())
        return self.stack

    def grow(
        self, stack: Stack, program: Program, weights: Weights, minimiser: Minimiser
    ) -> tuple[Minimum, Array]:
        """The minimum, and the entries of the point that were free to find it."""
        columns = Columns(self.problem, program, weights)
        rest = stack.complete(columns.rest)
        free = np.ones(stack.width, bool)
        working = free[: columns.size]
        working[:] = self.guess(columns, program, rest, weights) & ~stack.unseen
        # Each round adds an entry, or is the last.
        while True:
            outside = ~working & ~columns.held
            try:
                found = minimiser.on(program, free, rest)
            except SolveError:
                # The constraints may need columns that were left out.
                if not outside.any():
                    raise
                working |= outside
                continue
            if not outside.any() and columns.size <= FEW:
                return found, free
            self.gradient = columns.gradient(found.point, found.duals, free)
            excess = columns.excess(self.gradient, ~working)
            least = 1e-10 * found.frame.cost / found.frame.size
            if not minimiser.accepts(found.error) and outside.any():
                working |= outside
                continue
            entering = columns.entering(excess, least, max(FEW, working.sum()))
            if not (entering & ~working).any():
                return found if excess.max() <= least else found._replace(error=np.inf), free
            working |= entering

    def guess(self, columns: Columns, program: Program, rest: Array, weights: Weights) -> Array:
        """The first working set: the entries that moved last time, and those that nearly did."""
        if columns.size <= FEW or self.problem.region.functions:
            working = np.ones(columns.size, bool)
        else:
            working = ~columns.kinked | (self.theta != columns.rest)
            excess = columns.excess(1.1 * self.gradient, ~working)
            working |= columns.entering(excess, 0.0, max(FEW, working.sum()))
        if weights.l1.any():
            # A huge weight is priced, and reaches a back end only if a constraint needs its entry.
            frame = first_frame(program, rest, self.problem.design.spread)
            working &= ~columns.kinked | (weights.l1[0] <= CAP * frame.cost / frame.size)
        return columns.with_groups(working & ~columns.held)


class Named(Cvxpy):
    """The same route on one back end, whose failure is an error."""

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        back_end = SETTINGS[cls.name]
        if back_end.solver not in installed():
            return f"{back_end.solver} is not installed"
        if missing := cones(problem, weights) - back_end.cones:
            return f"{back_end.solver} has no {' or '.join(sorted(missing))} cone"
        return super().declines(problem, weights)

    @classmethod
    def pick(cls, problem: Subproblem, weights: Weights) -> str:
        return cls.name

    @classmethod
    def unfit(cls, problem: Subproblem, weights: Weights) -> str | None:
        if is_users(problem):
            return "a user's own expression is brought to a safe scale for Clarabel only"
        return None

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        solution = super().solve(weights, start, tol)
        if not solution.converged.all():
            reason = self.unfit(self.problem, weights) or "it stopped short"
            raise SolveError(f"The back end {self.name!r} missed the minimum: {reason}.")
        return solution


class FirstOrder(Named):
    @classmethod
    def unfit(cls, problem: Subproblem, weights: Weights) -> str | None:
        if problem.loss.is_piecewise_linear:
            return "a first-order method is slow and inexact on a piecewise linear loss"
        if problem_class(problem, weights) not in ("LP", "QP"):
            return "a first-order method is slow and inexact on cones"
        return super().unfit(problem, weights)


class Osqp(FirstOrder):
    name = "osqp"


class Scs(FirstOrder):
    name = "scs"


class Ecos(Named):
    name = "ecos"


class Clarabel(Named):
    name = "clarabel"

    @classmethod
    def unfit(cls, problem: Subproblem, weights: Weights) -> str | None:
        return None


class Highs(Named):
    name = "highs"

    @classmethod
    def unfit(cls, problem: Subproblem, weights: Weights) -> str | None:
        if problem_class(problem, weights) != "LP":
            return "HiGHS can stall, or stop short, on a quadratic program"
        return super().unfit(problem, weights)


BACK_ENDS: dict[str, type[Cvxpy]] = {
    solver.name: solver for solver in (Osqp, Ecos, Clarabel, Highs, Scs)
}


@cache
def installed() -> list[str]:
    return cp.installed_solvers()


def is_users(problem: Subproblem) -> bool:
    """Whether the problem holds an expression that a user wrote."""
    atoms = [problem.loss, *(block.atom for block in problem.blocks)]
    return bool(problem.region.functions) or any(atom.is_opaque for atom in atoms)
