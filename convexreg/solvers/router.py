"""Which solver takes a subproblem."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.atoms.traced.affine import Untraceable
from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.problem.expansion import expand, traced
from convexreg.problem.rank import suspects_in, without_rounding
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers import compiling  # noqa: F401
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.chebyshev import Chebyshev
from convexreg.solvers.cvxpy import BACK_ENDS, Cvxpy
from convexreg.solvers.cvxpy.minimise import BackEndError
from convexreg.solvers.expanded import Expanded
from convexreg.solvers.interior_point import InteriorPoint
from convexreg.solvers.kernels.active_set import ActiveSet, ClosedForm
from convexreg.solvers.kernels.groups import BlockDescent
from convexreg.solvers.kernels.simplex import Simplex
from convexreg.solvers.lagrangian import AugmentedLagrangian
from convexreg.solvers.multiplicative import Multiplicative
from convexreg.solvers.outputs import Apart, CuttingPlanes, reduction
from convexreg.solvers.proximal_newton import ProximalNewton
from convexreg.solvers.quasi_newton import QuasiNewton
from convexreg.solvers.reductions import ChangeOfVariables, Multipliers
from convexreg.solvers.rescaling import in_own_units

#: The hand-written solvers, fastest first.
HANDWRITTEN: tuple[type[Solver], ...] = (
    ActiveSet,
    ClosedForm,
    QuasiNewton,
    BlockDescent,
    ChangeOfVariables,
    Simplex,
    Chebyshev,
    ProximalNewton,
    Multipliers,
    AugmentedLagrangian,
)
#: Those that are for comparison, and run only when named.
CLASSIC: tuple[type[Solver], ...] = (Multiplicative,)
_NAMED: tuple[type[Solver], ...] = (
    *HANDWRITTEN,
    *CLASSIC,
    InteriorPoint,
    Cvxpy,
    *BACK_ENDS.values(),
)

ROUTES: dict[str, tuple[type[Solver], ...]] = {
    "auto": (*HANDWRITTEN, Cvxpy),
    "handwritten": HANDWRITTEN,
    **{solver.name: (solver,) for solver in _NAMED},
}


class Router:
    """Gives a batch to the first solver of a route that takes it, and its failures to the next."""

    def __init__(self, solver: Any = "auto") -> None:
        if isinstance(solver, type) and issubclass(solver, Solver):
            self.route: tuple[type[Solver], ...] = (solver,)
        elif isinstance(solver, str) and solver.lower() in ROUTES:
            self.route = ROUTES[solver := solver.lower()]
        else:
            raise ValueError(f"solver must be one of {list(ROUTES)}, not {solver!r}.")
        self.label = getattr(solver, "name", solver)
        #: The name of the solver that answered last.
        self.used = self.label
        self._solvers: dict[type[Solver], Solver] = {}
        self._exact: dict[Subproblem, Subproblem] = {}
        self._reduced: dict[Subproblem, Apart | CuttingPlanes | None] = {}

    def reduction(self, problem: Subproblem) -> Apart | CuttingPlanes | None:
        """What solves a problem of several outputs through simpler ones, each on this route."""
        if problem not in self._reduced:
            like = self.route[0] if len(self.route) == 1 else self.label
            self._reduced = {problem: reduction(problem, lambda: Router(like))}
        return self._reduced[problem]

    def posed(self, problem: Subproblem) -> Subproblem:
        """The problem as solvers get it: columns found dependent to rounding are exactly so."""
        return self._exact.get(problem, problem)

    def lower_rank(self, problem: Subproblem, suspects: Array) -> bool:
        """Look for such columns among those of some slopes, and say whether there were any."""
        design = without_rounding(self.posed(problem).design, suspects)
        if design is not None:
            self._exact = {problem: replace(problem, design=design)}
        return design is not None

    def solver(self, kind: type[Solver], problem: Subproblem) -> Any:
        """The one solver of this kind that serves the problem."""
        solver = self._solvers.get(kind)
        if solver is None or solver.problem is not problem:
            is_split = not kind.reads_expressions and traced(problem)
            solver = self._solvers[kind] = (Expanded if is_split else in_own_units)(kind, problem)
        return solver

    def objection(self, kind: type[Solver], problem: Subproblem, weights: Weights) -> str | None:
        """Why this route does not ask a solver, or None if it does."""
        if reduced := self.reduction(problem):
            problem, weights = reduced.first(weights)
        try:
            if not kind.reads_expressions and (expansion := expand(problem, weights)):
                problem, weights = expansion.problem, expansion.weights(weights)
        except Untraceable as part:
            return f"it cannot trace {part}"
        reason = kind.declines(problem, weights)
        if not reason and Cvxpy in self.route and kind.is_slow(problem, weights):
            return "another solver is faster on this problem"
        return reason

    def solve(
        self, problem: Subproblem, weights: Weights, start: Array | None = None, tol: float = 0.0
    ) -> Solution:
        if reduced := self.reduction(problem):
            solution, self.used = reduced.solve(weights, start, tol), reduced.used
            return solution
        solution = self._solve(self.posed(problem), weights, start, tol)
        for _ in range(problem.design.size):
            suspects = suspects_in(problem.design, solution.theta)
            if suspects is None or not self.lower_rank(problem, suspects):
                break
            solution = self._solve(self.posed(problem), weights, None, tol)
        return solution

    def _solve(
        self, problem: Subproblem, weights: Weights, start: Array | None, tol: float
    ) -> Solution:
        solution, reasons = None, []
        for kind in self.route:
            if reason := self.objection(kind, problem, weights):
                reasons.append(f"{kind.name}: {reason}")
                continue
            solver = self.solver(kind, problem)
            self.used = kind.name
            if solution is None:
                solution = solver.solve(weights, start, tol)
            else:
                with suppress(BackEndError):
                    solution = _retry(solver, weights, solution, tol)
            if np.count_nonzero(solution.converged) == len(solution.converged):
                return solution
        if solution is None:
            heading = f"solver={self.label!r} does not take this model."
            raise ValueError("\n  ".join([heading, *reasons]))
        if not np.isfinite(solution.theta).all():
            raise SolveError(f"The solver {self.used!r} failed on this problem.")
        return solution


def _retry(solver: Solver, weights: Weights, first: Solution, tol: float) -> Solution:
    """Solve the members that another solver left, and keep the better of the two answers."""
    left = np.flatnonzero(~first.converged)
    weights = weights.take(left)
    starts = np.nan_to_num(first.theta[left], posinf=0, neginf=0)
    # From where the first solver stopped, the members follow one another as along a path.
    second = solver.solve(weights, starts[:1] if (starts == starts[0]).all() else starts, tol)
    value = solver.problem.objective
    kept = ~second.converged & (value(first.theta[left], weights) < value(second.theta, weights))
    theta, converged = first.theta.copy(), first.converged.copy()
    theta[left[~kept]], converged[left] = second.theta[~kept], second.converged
    last = first if first.converged[-1] else second
    return Solution(theta, converged, None, last.duals, last.multipliers)
