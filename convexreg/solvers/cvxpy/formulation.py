"""A subproblem in CVXPY's words: each term, and their plain sum.

`express` is the one place where a weighted atom becomes an expression and constraints.
`formulate` applies it to the problem as it is written, and the back ends to a scaled copy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.atoms import Abs, Atom, Norms, Square
from convexreg.core.types import Array, Expression
from convexreg.problem.subproblem import Subproblem, Weights, finite

#: A scalar expression, and the constraints that come with it.
Piece = tuple[Expression, list[Any]]


@dataclass(frozen=True)
class Satisfies(Atom):
    """The constraints that a user's function puts on z."""

    function: Callable[[Expression], list[Any]]

    is_constraint, is_entrywise = True, False

    def constraints(self, z: Expression) -> list[Any]:
        constraints = list(self.function(z))
        for constraint in constraints:
            kinds = (v.attributes for v in constraint.variables())
            if any(kind["boolean"] or kind["integer"] for kind in kinds) or not constraint.is_dcp():
                raise ValueError("A function in constraints is not convex by CVXPY's rules (DCP).")
        return constraints


def formulate(
    problem: Subproblem, weights: Weights, intercept: Expression | None, coef: Expression
) -> Piece:
    """The objective and the constraints of a batch of one, in the given variables, unscaled.

    ``intercept`` is None if it is held at zero. Terms without weight are left out.
    """
    region, loss, levels = problem.region, problem.loss, problem.design.levels
    residual = residuals(problem, intercept, coef)
    if loss.has("lifted"):
        loss, matrix, offset = loss.lifted()
        residual = cp.hstack([residual, offset + matrix @ coef])
    pieces = [
        express(loss, residual, weights.rows[0]),
        express(Abs(), coef, weights.l1[0, levels:]),
        express(Square(), coef, weights.ridge[0, levels:]),
    ]
    if intercept is not None:
        intercepts = cp.vec(intercept, order="C")
        pieces.append(express(Abs(), intercepts, weights.l1[0, :levels]))
        pieces.append(express(Square(), intercepts, weights.ridge[0, :levels]))
        if weights.linear is not None and weights.linear[0, :levels].any():
            pieces.append((intercepts @ weights.linear[0, :levels], []))
    if weights.linear is not None and weights.linear[0, levels:].any():
        pieces.append((coef @ weights.linear[0, levels:], []))
    for block, strengths in zip(problem.blocks, weights.blocks, strict=True):
        z = block.matrix @ coef
        z = z - block.offset if np.any(block.offset) else z
        pieces.append(express(block.atom, z, strengths[0], block.groups))
    pieces += [express(Satisfies(function), coef, np.ones(1)) for function in region.functions]
    objective, constraints = add(pieces)

    lower, upper = region.lower[levels:], region.upper[levels:]
    if (bounded := np.isfinite(lower)).any():
        constraints.append(entries(coef, bounded) >= lower[bounded])
    if (bounded := np.isfinite(upper)).any():
        constraints.append(entries(coef, bounded) <= upper[bounded])
    if region.equality is not None:
        constraints.append(region.equality.A @ coef == region.equality.b)
    if region.inequality is not None:
        constraints.append(region.inequality.A @ coef <= region.inequality.b)
    return objective, constraints


def residuals(problem: Subproblem, intercept: Expression | None, coef: Expression) -> Expression:
    """A vector, or a row for each level."""
    design = problem.design
    residual = design.y - design.Z[:, 1:] @ coef
    if design.levels > 1:
        shifts = np.zeros(design.levels) if intercept is None else intercept
        return cp.vstack([residual - shifts[level] for level in range(design.levels)])
    if intercept is None:
        return residual
    column = design.Z[:, :1] @ np.ones(1)
    return residual - (intercept if (column == 1).all() else cp.multiply(column, intercept))


def express(atom: Atom, z: Expression, weights: Array, groups: Array | None = None) -> Piece:
    """The weighted atom of z, or of its groups' norms. An infinite weight holds its entry at 0."""
    if atom.is_constraint:
        return None, atom.constraints(z)
    held = (
        atom.per_row(np.isinf(weights))
        if groups is None
        else np.repeat(np.isinf(weights), np.diff(groups))
    )
    constraints = [entries(z, held) == 0] if held.any() else []
    weights = finite(weights)
    if not weights.any():
        return None, constraints
    if groups is not None:
        z = Norms(groups).norms(z)
        if atom.is_norm:
            return z @ weights, constraints
        if atom.is_quadratic:
            return cp.square(z) @ weights / 2, constraints
    total = atom.formulate(z, weights)
    if atom.is_opaque and not (total.is_scalar() and total.is_convex()):
        raise ValueError(
            "A term declared convex has an expression that is not convex by CVXPY's rules (DCP), "
            "or that has the wrong shape."
        )
    return total, constraints


def add(pieces: list[Piece]) -> Piece:
    """The sum of the expressions that are not None, with all the constraints."""
    parts = [part for part, _ in pieces if part is not None]
    total = sum(parts[1:], parts[0]) if parts else cp.Constant(0.0)
    return total, [constraint for _, constraints in pieces for constraint in constraints]


def entries(z: Expression, mask: Array) -> Expression:
    return z if mask.all() else z[np.flatnonzero(mask)]
