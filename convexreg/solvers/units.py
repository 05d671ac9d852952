"""The units in which the entries of θ are of size 1, where those of the design are not.

A column's size can come from a few rows far out in X. Where a robust fit gives those rows next to
no weight, the rest of the column is so small that its gradient lies below a solver's tolerance.

A penalty or a constraint can tie together columns in very different units. It then makes some
slopes so small that a solver takes them for zero, although its value turns on them.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from convexreg.atoms.traced.affine import Untraceable
from convexreg.core.types import Array, Matrix
from convexreg.problem.expansion import expand
from convexreg.problem.subproblem import Design, Subproblem, Weights

#: The size below which a column's entries are overlooked.
SMALL = 1e-4
#: The ratio of two units from which they count as different.
MIXED = 100.0


def has_small_columns(design: Design) -> bool:
    """Whether many entries of some column are small, though not zero."""
    Z = design.Z
    values = Z.data if sparse.issparse(Z) else Z.ravel("F")
    starts = Z.indptr[:-1] if sparse.issparse(Z) else np.arange(0, Z.size, len(Z))
    small = (values < SMALL) & (values > -SMALL) & (values != 0)
    counts = np.bincount(np.searchsorted(starts, np.flatnonzero(small), "right") - 1)
    return bool((4 * counts > np.diff(starts, append=len(values))[: len(counts)]).any())


def column_units(problem: Subproblem, weights: Weights) -> Array:
    """For each entry of θ, the factor that brings its column, if small, to size 1."""
    loss = problem.loss
    rows = loss.per_row(weights.rows[0])
    if loss.is_smooth and np.ndim(loss.tails):
        # A tiny knot silences its row as a tiny weight does.
        rows = rows * np.minimum(loss.tails / np.median(loss.tails), 1)  # type: ignore[arg-type]
    power = 2 if loss.degree == 2 else 1
    sizes = (rows @ abs(problem.design.Z) ** power / (rows.sum() or 1))[1:] ** (1 / power)
    sizes = np.where((sizes < SMALL) & (sizes > 1e-30), sizes, 1)
    return np.append(np.ones(problem.design.levels), 1 / sizes)


def has_mixed_units(problem: Subproblem) -> bool:
    """Whether a row of an operator or a constraint does, or a function of a whole vector."""
    for block in (*problem.blocks, *problem.constraints):
        if block.groups is None and not block.atom.is_smooth:
            sizes = abs(block.matrix)
            sizes = sizes if block.atom.is_entrywise else sizes.sum(axis=0)[None]
            rows, columns = sizes.nonzero()
            entries, largest = sizes[rows, columns], np.zeros(sizes.shape[0])
            np.maximum.at(largest, rows, entries)
            if (largest[rows] > MIXED * entries).any():
                return True
    return False


def tightened(problem: Subproblem, weights: Weights, units: Array) -> Array:
    """These units, lowered to the sizes that one member's penalties and constraints allow.

    At a minimum, no term of a penalty costs much more than the loss of the empty fit. That limits
    each row of a norm, and so the largest term in the row, given the others: bound propagation.
    """
    size, spread, budget = len(units), problem.design.spread, _typical_loss(problem, weights)
    with suppress(Untraceable):
        if expansion := expand(problem, weights):
            problem, weights = expansion.problem, expansion.weights(weights)
    region, levels = problem.region, problem.design.levels
    with np.errstate(divide="ignore"):
        limits = [budget / weights.l1[0], np.sqrt(2 * budget / weights.ridge[0])]
        pairs = zip(problem.blocks, weights.blocks, strict=True)
        parts = [
            (b.matrix, np.abs(b.offset) + budget / b.function.per_row(w[0]))
            for b, w in pairs
            if b.function.is_norm
        ]
    parts += [region.equality] if region.equality else []
    if region.inequality:
        # It limits the size of a term only if no other can make up for it.
        A, b = region.inequality
        is_open = (A > 0) @ np.isinf(region.lower[levels:])
        is_open |= (A < 0) @ np.isinf(region.upper[levels:])
        parts.append((A, np.where(is_open, np.inf, b)))
    units = np.pad(units, (0, problem.design.size - size), constant_values=1)
    for limit in (*limits, np.maximum(-region.lower, region.upper)):
        units = np.where(limit > 0, np.minimum(units, limit / spread), units)
    if parts:
        rows = sparse.vstack([_sizes(A) for A, _ in parts], format="csr")
        reach = np.concatenate([np.broadcast_to(np.abs(b), A.shape[0]) for A, b in parts])
        _propagate(rows, reach / spread, units[levels:])
    units[:levels] = 1
    return np.maximum(units[:size], 1e-30)


def _propagate(rows: sparse.csr_array, reach: Array, units: Array) -> None:
    """Lower units in place, until no term is far above its row's reach plus its other terms."""
    row = np.repeat(np.arange(len(reach)), np.diff(rows.indptr))
    for _ in range(len(units)):
        terms, largest = rows.data * units[rows.indices], np.zeros(len(reach))
        np.maximum.at(largest, row, terms)
        is_top = terms == largest[row]
        others = np.bincount(row, terms * ~is_top, len(reach))
        others += (np.bincount(row, is_top, len(reach)) - 1) * largest
        limits = (reach + others)[row]
        falls = (terms > 2 * limits) & (limits > 0)
        if not falls.any():
            break
        np.minimum.at(units, rows.indices[falls], (limits / rows.data)[falls])


def _typical_loss(problem: Subproblem, weights: Weights) -> float:
    """About the loss of the empty fit; infinity if that is zero."""
    design, weights = problem.design, weights._replace(blocks=())
    signs, origin = np.resize([1.0, -1.0], len(design.y)), np.zeros((1, design.size))
    # Stacked classes must not all move alike, which their loss ignores.
    signs[: len(signs) // 2] *= -1
    up, down, none = (
        replace(problem, design=replace(design, y=size * signs), blocks=()).objective(
            origin, weights
        )
        for size in (design.spread, -design.spread, 0.0)
    )
    # A loss of the linear predictor is not least at zero, where it has about the empty fit's value.
    rise = max(float(((up + down) / 2 - none)[0]), abs(float(none[0])))
    return rise if rise > 0 else np.inf


def _sizes(matrix: Matrix) -> sparse.csr_array:
    sizes = abs(sparse.csr_array(matrix))
    sizes.eliminate_zeros()
    return sizes
