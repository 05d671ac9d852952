"""A path with a user's expression, compiled once.

CVXPY takes far longer to compile a small problem than Clarabel to solve it. Where the members
differ only by one factor on some weights, that factor is a `Parameter`. The conic data are then
affine in it, so two compilations give those of every member.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.types import Array
from convexreg.problem.subproblem import Weights, finite
from convexreg.solvers.cvxpy.backends import (
    SETTINGS,
    clarabel,
    clarabel_error,
    compiled,
    dual_error,
)
from convexreg.solvers.cvxpy.balancing import balance
from convexreg.solvers.cvxpy.formulation import Piece
from convexreg.solvers.cvxpy.minimise import ACCURATE, OPTIMAL, Minimiser, Minimum
from convexreg.solvers.cvxpy.posing import piece, primal
from convexreg.solvers.cvxpy.scaling import Scaled
from convexreg.solvers.cvxpy.signals import solve
from convexreg.solvers.cvxpy.stack import Stack

TRIES = [clarabel(2e-11, 1e-10, 0.9), *SETTINGS["clarabel"].settings[1:3]]


def factors_of(weights: Weights) -> Array | None:
    """Each member's weights as a multiple of the middle one's, wherever they differ at all."""
    parts = weights.l1, weights.ridge, *weights.blocks
    varying = [finite(part) for part in parts if (part != part[0]).any()]
    is_shared = len(weights.rows) == 1 and (weights.linear is None or len(weights.linear) == 1)
    if not (varying and is_shared) or any(np.ptp(np.isinf(part) * 1, 0).any() for part in parts):
        return None
    table = np.hstack(varying)
    middle = table[len(table) // 2]
    factors = table.sum(axis=1) / (middle.sum() or np.nan)
    return factors if np.allclose(np.outer(factors, middle), table, 1e-14, 0) else None


def minima(stack: Stack, weights: Weights, minimiser: Minimiser) -> Iterator[tuple[int, Minimum]]:
    """The members that the middle one's units serve, each with its minimum."""
    if (factors := factors_of(weights)) is None:
        return
    program, weakest = (
        stack.program(weights.take([k])) for k in (len(factors) // 2, factors.argmin())
    )
    rest = stack.complete(np.clip(0.0, stack.problem.region.lower, stack.problem.region.upper))
    scaled = Scaled(program, minimiser.on(program, np.ones(stack.width, bool), rest).frame)
    if scaled.capped.any() or len(program.terms) != len(weakest.terms):
        return
    factor = cp.Parameter(nonneg=True, value=1.0)
    pairs = zip(program.terms, weakest.terms, scaled.terms, strict=True)
    varies = {id(term) for a, b, term in pairs if not np.array_equal(a.weights, b.weights)}

    def varying_piece(scaled: Scaled, term: Any, v: Any) -> Piece:
        if id(term) not in varies:
            return piece(scaled, term, v)
        if term.atom.is_opaque:
            z = cp.multiply(scaled.units[term.rows], v)
            return term.atom.function(z, factor * term.weights[0]) / scaled.frame.cost, []
        total, constraints = piece(scaled, term, v)
        return factor * total, constraints

    try:
        problem = primal(scaled, varying_piece)[0]
    except Exception:
        # A user's code may need a number, and can fail on a parameter in any way.
        return
    if not problem.is_dcp(dpp=True):
        return
    first, chain, _ = compiled(problem, cp.CLARABEL, TRIES[0], is_users=True)
    factor.value = 2.0
    second = compiled(problem, cp.CLARABEL, TRIES[0], is_users=True)[0]
    balance(first, problem.constraints[-1], second)
    changes = {key: second[key] - first[key] for key in "AbcP" if key in first}
    changes = {key: change for key, change in changes.items() if abs(change).sum()}
    x = min(problem.constraints[-1].variables(), key=lambda variable: variable.id)
    place = first[cp.settings.PARAM_PROB].var_id_to_col[x.id]
    for rank, member in enumerate(np.argsort(factors)):
        data = first | {key: first[key] + (factors[member] - 1) * d for key, d in changes.items()}
        for options in TRIES:
            raw = solve(chain.solver, data, options, is_large=scaled.matrix.nnz > 30_000)
            is_solved = "Solved" in str(raw.status) and dual_error(data, raw) <= OPTIMAL
            if is_solved and (error := clarabel_error(raw)) <= ACCURATE:
                point = np.array(raw.x[place : place + x.size])
                # The weakest member has the least objective, which the units must still resolve.
                if not rank and scaled.finer_frame(point):
                    return
                if not scaled.wider_frame(point):
                    yield (
                        int(member),
                        Minimum(scaled.point(point), np.zeros(0), scaled.frame, error),
                    )
                break
