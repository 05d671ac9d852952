"""The degrees of freedom of the fits on a path: the trace of each fit's Jacobian in y."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from convexreg.atoms import Square, proximal
from convexreg.core.accurate import EPS
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.fitting.run import Run
from convexreg.problem.expansion import expand, traced
from convexreg.problem.subproblem import Block, Subproblem, Weights, finite

#: Entries within this many spreads of y of a kink, or of each other, count as there.
NEAR = 1e-8


def are_known(objective: Objective) -> bool:
    """Whether every penalty has the proximal map that its degrees of freedom come from."""
    places = traced(objective.problem)
    return all(
        k in places or block.atom.has_prox for k, block in enumerate(objective.problem.blocks)
    )


def degrees_of_freedom(objective: Objective, run: Run, strengths: Array) -> Array:
    """The number of free, non-zero slopes; where a penalty ties or shrinks them, fewer."""
    problem, levels = objective.problem, objective.levels
    own = problem.blocks[: len(problem.blocks) - len(objective.priors)]
    has_ridge = objective.tangent(None, np.ones_like(strengths[:1])).ridge.any()
    is_counted = all(block.groups is not None and block.atom.is_norm for block in own)
    if is_counted and not (has_ridge or problem.constraints):
        counts = (~problem.region.is_fixed(run.theta))[:, levels:].sum(axis=1)
        return counts.astype(float) - objective.redundant(run.theta)
    if objective.is_separable:
        pairs = zip(objective.alone, objective.split(run.theta), strict=True)
        runs = ((own, replace(run, theta=theta, loss=own.loss(theta))) for own, theta in pairs)
        return np.sum([degrees_of_freedom(*each, strengths) for each in runs], axis=0)
    # Neither a prior nor the loss's own variables count, so only the penalties are expanded.
    penalties = Subproblem(problem.design, Square(), own, problem.region)
    found = []
    for theta, alphas, loss in zip(run.theta[:, None], strengths[:, None], run.loss, strict=True):
        weights = objective.tangent(theta, alphas)
        weights, member = weights._replace(blocks=weights.blocks[: len(own)]), penalties
        if expansion := expand(penalties, weights):
            member, theta = expansion.problem, expansion.widen(theta, weights)
            weights = expansion.weights(weights)
        found.append(_trace(objective, member, weights, theta[0], loss))
    # Stacked intercepts are slopes to the subproblem.
    intercepts = objective.is_stacked * (levels - np.count_nonzero(objective.held < levels))
    return np.maximum(np.array(found) - intercepts, 0)


def _free(problem: Subproblem, weights: Weights, theta: Array) -> Array:
    """The slopes that neither a bound nor a kink of their own holds."""
    region, levels = problem.region, problem.design.levels
    kinked = weights.l1[0] > 0
    for block, (strengths,) in zip(problem.blocks, weights.blocks, strict=True):
        if block.picks and block.function.is_norm:
            kinked[levels + block.matrix.indices[block.per_row(strengths) > 0]] = True
    free = ~(kinked & (theta == 0)) & (theta > region.lower) & (theta < region.upper)
    return np.flatnonzero(free[levels:])


def _curvature(
    block: Block, weights: Array, slopes: Array, columns: Array, near: float
) -> tuple[Array, Array]:
    """A block's rows in which the fit cannot move, and a root of its Hessian in the others."""
    atom, z = block.function, block.matrix @ slopes - block.offset
    rows = dense(block.matrix[:, columns])
    if block.atom.is_quadratic or (atom.is_smooth and atom.is_entrywise):
        each = block.per_row(weights) * (1.0 if block.atom.is_quadratic else atom.curvature(z))
        return rows[np.isinf(each)], np.sqrt(finite(each))[:, None] * rows
    # With so large a penalty parameter, the proximal map moves no entry by more than `near`.
    lengths = np.linalg.norm(rows, axis=1)
    lengths[lengths == 0] = lengths.max(initial=0) or 1
    level = (finite(weights).max() or 1) * np.median(lengths) / near
    if atom.degree not in (None, 1):
        level *= (np.abs(z).max() or 1) ** (atom.degree - 1)
    sigma = level * atom.metric(lengths**-2.0)
    out = proximal.envelope(atom, z, np.zeros(len(z)), sigma, weights)
    if atom.is_entrywise:
        is_tight = out.diagonal > 1e-3 * sigma
        return rows[is_tight], (np.sqrt(out.diagonal)[:, None] * rows)[~is_tight]
    values, vectors = np.linalg.eigh(proximal.hessian(atom, weights, out, rows))
    is_tight, is_curved = values > 1e-4 * level, values > 1e-13 * level
    return vectors.T[is_tight], (np.sqrt(np.abs(values)) * vectors).T[is_curved & ~is_tight]


def _trace(
    objective: Objective, problem: Subproblem, weights: Weights, theta: Array, loss: float
) -> float:
    levels, near = problem.design.levels, NEAR * objective.raw.spread
    slopes, columns = theta[levels:], _free(problem, weights, theta)
    if not len(columns):
        return 0.0
    # Directions that active constraints and fused entries rule out, and those a curvature resists.
    tight, resisted = [np.zeros((0, len(columns)))], []
    ridge = weights.ridge[0, levels + columns]
    for block in problem.constraints:
        tight.append(dense(block.matrix[block.matrix @ slopes >= block.offset - near][:, columns]))
    for block, (strengths,) in zip(problem.blocks, weights.blocks, strict=True):
        if block.atom.is_quadratic and block.picks:
            ridge = ridge + (block.per_row(finite(strengths)) @ block.matrix.power(2))[columns]
        elif (block.groups is None or not block.atom.is_norm) and block.function.has_prox:
            fixed, root = _curvature(block, strengths, slopes, columns, near)
            norms = np.linalg.norm(fixed, axis=1)
            tight.append(fixed[norms > 0] / norms[norms > 0, None])
            resisted += [root] if root.any() else []
    basis = linalg.null_space(np.vstack(tight), 1e-9) if sum(map(len, tight)) else None
    count = len(columns) if basis is None else basis.shape[1]
    has_own = problem.design.size > objective.design.size
    if not count or not (resisted or ridge.any() or has_own):
        return count

    # The loss's curvature is 1 for squares, and about 1 / (mean loss) for absolute values.
    # That of a non-convex loss is in its tangent's weights.
    degree = objective.model.loss.degree if objective.model.loss.convex else 2
    rounding = (EPS * objective.spread) ** degree
    curvature = max(abs(loss) / len(objective.parts), rounding) ** (1 - 2 / degree)
    root = np.sqrt(weights.rows[0] / objective.model.loss.multiple * curvature)
    Z = dense(problem.design.Z[:, np.append(0, columns + 1)])
    if objective.model.loss.of_predictor and objective.problem.loss.is_smooth:
        z = problem.design.residuals(theta[None])[0]
        Z, curvatures = objective.problem.loss.hessian_rows(z, weights.rows[0], Z)
        root = np.sqrt(curvatures)
    Z = Z * root[:, None]
    unit, Z = Z[:, 0], Z[:, 1:]
    if objective.model.fit_intercept and not objective.is_stacked and unit.any():
        Z = Z - np.outer(unit, unit @ Z / (unit @ unit))
    if basis is None and not resisted and ridge.all():
        Z = Z / np.sqrt(ridge)
        spectrum = np.maximum(linalg.eigvalsh(Z.T @ Z if count < len(Z) else Z @ Z.T), 0)
        return float(np.sum(spectrum / (1 + spectrum)))
    stack = np.vstack([Z, np.diag(np.sqrt(ridge)), *resisted])
    return float(np.sum(linalg.orth(stack if basis is None else stack @ basis)[: len(Z)] ** 2))
