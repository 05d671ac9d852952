"""Runs of the compiled method, and what is done where a member does not simply end solved."""

import numpy as np

from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.problem.subproblem import finite
from convexreg.solvers.lagrangian import multipliers
from convexreg.solvers.lagrangian.multipliers import COLD, FULL, NEARLY_ZERO, UNBOUNDED, WARM
from convexreg.solvers.lagrangian.splitting import Splitting
from convexreg.solvers.lagrangian.state import FOLLOW, GO_ON, Batch

#: The largest working set: its Gram matrix and its Newton matrix take 400 MB.
MAX_WORKING = 5000
MAX_ROUNDS, MAX_RESTARTS = 100, 20
#: The penalty parameter of a second run from a minimum, which holds rows in their kinks.
SHARP = 1e4 * WARM
#: The members of one call, between which Python hears Ctrl-C.
TOGETHER = 32


def follow(splitting: Splitting, batch: Batch, tol: float) -> Array:
    """Solve a batch in place, and say which members end at certified points."""
    converged, member = np.ones(len(batch.starts), bool), 0
    while member < len(converged):
        is_warm = splitting.is_warm
        if not is_warm:
            splitting.state.theta[:], splitting.state.u[:] = 0, 0
            batch.ratios[member : member + 2] = 0
        left = batch.take(slice(member, member + (TOGETHER if is_warm else 1)))
        solved, status = _call(splitting, left, WARM if is_warm else COLD, tol)
        member, splitting.is_warm = member + solved, True
        if solved == len(left.starts):
            continue
        is_solved = _finish(splitting, status, WARM if is_warm else COLD, tol)
        if not is_solved and (is_warm or batch.starts[member] != FOLLOW):
            terms, state = splitting.terms, splitting.state
            state.theta[:], state.u[:] = np.clip(0, terms.lower, terms.upper), 0
            is_solved = run(splitting, COLD, tol)
        splitting.is_warm = converged[member] = is_solved
        store(splitting, batch, member)
        member += 1
    return converged


def store(splitting: Splitting, batch: Batch, member: int) -> None:
    state = splitting.state
    batch.theta[member], batch.u[member] = state.theta, state.u
    batch.allowed[member] = state.scalars["allowed"][0]


def run(splitting: Splitting, sigma: float, tol: float, near: float = 0.0) -> bool:
    """Run the method from the splitting's state, and say whether it ends at a certified point."""
    return _finish(splitting, _go_on(splitting, sigma, tol, near), sigma, tol, near)


def step_ratios(values: Array) -> Array:
    """For each member, its step in the weights as a multiple of the one before, if they align."""
    steps = np.diff(finite(values[:, :: 1 + values.shape[1] // 200]), axis=0)
    squares, products = np.vecdot(steps, steps), np.vecdot(steps[1:], steps[:-1])
    aligned = products**2 > 0.9 * squares[1:] * squares[:-1]
    ratios = np.divide(products, squares[:-1], out=np.zeros(len(products)), where=aligned)
    return np.append([0.0, 0.0], np.where(np.abs(ratios) < 3, ratios, 0))[: len(values)]


def _call(
    splitting: Splitting, batch: Batch, sigma: float, tol: float, near: float = 0.0
) -> tuple[int, int]:
    arguments = tol, sigma, near, MAX_ROUNDS, MAX_WORKING
    return multipliers.solve(splitting.terms, splitting.state, splitting.out, batch, *arguments)


def _go_on(splitting: Splitting, sigma: float, tol: float, near: float) -> int:
    same = Batch.of(np.zeros(0, np.int64), np.zeros((1, 0)), splitting.state, GO_ON)
    return _call(splitting, same, sigma, tol, near)[1]


def _finish(splitting: Splitting, status: int, sigma: float, tol: float, near: float = 0.0) -> bool:
    for _ in range(MAX_RESTARTS):
        state = splitting.state
        if status != FULL or (count := state.scalars["count"][0]) > MAX_WORKING:
            break
        # It begins again without the inactive coordinates, and with more room.
        splitting.state = state.with_room(min(2 * count, len(state.theta), MAX_WORKING))
        status = _go_on(splitting, sigma, tol, near)
    if status == NEARLY_ZERO and not near:
        # Where a kink's multiplier is at the end of its range, Newton's method only comes near.
        found = state.theta.copy(), state.u.copy()
        if not run(splitting, SHARP, tol, multipliers.NEAR * state.scalars["point"][0]):
            state.theta[:], state.u[:] = found
    if status == UNBOUNDED and splitting.terms.linear.any():
        raise SolveError("The problem is unbounded: its objective falls without end.")
    if status > NEARLY_ZERO and splitting.is_infeasible():
        raise SolveError("The constraints are infeasible: no coefficients satisfy them all.")
    return status <= NEARLY_ZERO
