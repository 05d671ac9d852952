"""The group lasso under a squared loss, on a working set of groups.

Each member is solved on the working set, and the optimality conditions of all other groups are
then checked. Groups that fail, or soon will, are admitted, and the member is solved again.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from convexreg.atoms import Abs, Square
from convexreg.core.jit import floats
from convexreg.core.types import Array
from convexreg.problem.subproblem import Block, Subproblem, Weights, finite
from convexreg.solvers.base import Solution, Solver
from convexreg.solvers.kernels.active_set.stacking import declines_blocks, stack_data, stack_rows
from convexreg.solvers.kernels.groups.members import GroupBatch
from convexreg.solvers.kernels.groups.partition import Partition
from convexreg.solvers.kernels.groups.working_set import GramWeights, WorkingSet

#: The most columns in a working set: its Gram matrix and factor then take 1 GB.
MAX_COLUMNS = 8000
#: The most columns in a group: Jacobi's method takes about 0.3 s to rotate so many.
MAX_GROUP = 200
#: A sweep's move, relative to the root of the objective, that counts as none at full accuracy.
FULL_ACCURACY = 1e-9


class BlockDescent(Solver):
    """Block coordinate descent with Newton steps. An ungrouped coordinate is a group of one."""

    name = "block_descent"
    is_scale_free = True

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        if not isinstance(problem.loss, Square):
            return "it takes the squared loss only"
        if declines_blocks(*part(problem, weights, grouped=False)):
            return "it takes no penalty on combinations of coefficients but a quadratic"
        problem, weights = part(problem, weights, grouped=True)
        region, blocks = problem.region, problem.blocks
        if not region.is_box or region.has_bounds:
            return "it takes no constraints"
        norms = [block for block in blocks if isinstance(block.atom, Abs)]
        if len(norms) != 1 or not all(has_groups_of(block, norms[0]) for block in blocks):
            return "it takes one group lasso, and beside it only a ridge"
        if not is_plain(weights, 1 + norms[0].matrix.indices):
            return "it takes no L1 penalty inside a group"
        sizes = np.diff(np.asarray(norms[0].groups))
        if sizes.max() > MAX_GROUP:
            return f"it takes groups of at most {MAX_GROUP} columns"
        if problem.design.size > MAX_COLUMNS:
            strengths = weights.blocks[blocks.index(norms[0])]
            penalised = sizes @ strengths.all(axis=0) + weights.l1.all(axis=0).sum()
            if problem.design.size - penalised > MAX_COLUMNS:
                return f"its Gram matrix holds at most {MAX_COLUMNS} columns without a penalty"
        return None

    def __init__(self, problem: Subproblem) -> None:
        super().__init__(problem)
        block, size = next(b for b in problem.blocks if b.groups is not None), problem.design.size
        quadratic = tuple(block for block in problem.blocks if block.groups is None)
        Z, y = stack_data(replace(problem, blocks=quadratic))
        self.design = replace(problem.design, Z=Z, y=y)
        self.partition = Partition.of(problem)
        self.single, self.grouped = np.split(self.partition.columns, [size - block.matrix.shape[0]])
        self.working: WorkingSet | None = None
        self.last = np.zeros((1, size))

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        size, tol = weights.size, max(tol, FULL_ACCURACY)
        starts = self.last if start is None else np.atleast_2d(start)
        linear = np.empty((size, 0)) if weights.linear is None else weights.linear
        linear = floats(linear.repeat(size // len(linear), axis=0))
        strengths, ridges, uneven = self.group_weights(weights)
        theta = np.zeros((size, self.problem.design.size))
        converged, losses = np.zeros(size, bool), np.zeros(size)
        for run, gram_weights in self.runs(weights, uneven):
            if self.working is None or not all(
                map(np.array_equal, gram_weights, self.working.gram_weights)
            ):
                self.working = WorkingSet(self.design, self.partition, gram_weights, MAX_COLUMNS)
            hints = starts[run] if len(starts) > run.start else self.last
            out = theta[run], converged[run], losses[run]
            batch = GroupBatch(strengths[run], ridges[run], linear[run], floats(hints), *out)
            self.working.solve(batch, self.first_groups(batch), tol)
            if gram_weights.uneven.any() or self.design.y is not self.problem.design.y:
                losses[run] = -1
            self.last = theta[run][-1:].copy()
        converged &= is_plain(weights, self.grouped)
        return Solution(theta, converged, losses if (losses > 0).all() else None)

    def group_weights(self, weights: Weights) -> tuple[Array, Array, Array]:
        """Each member's weight and ridge for each group, and the ridge that is left over."""
        (columns, factor, ends), singles = self.partition, len(self.single)
        strengths, ridges = np.zeros((2, weights.size, len(ends) - 1))
        strengths[:, :singles] = weights.l1[:, self.single]
        for block, given in zip(self.problem.blocks, weights.blocks, strict=True):
            if isinstance(block.atom, Abs):
                strengths[:, singles:] += given
            elif block.groups is not None:
                strengths[:, singles:] += np.where(np.isinf(given), np.inf, 0)
                ridges[:, singles:] += finite(given)
        if not weights.ridge.any():
            return strengths, ridges, np.zeros((1, len(columns)))
        ridge = weights.ridge[:, columns] / factor**2
        least = np.minimum.reduceat(ridge, ends[:-1], axis=1)
        uneven = ridge - np.repeat(least, np.diff(ends), axis=1)
        return strengths, ridges + least, np.where(uneven > 1e-14 * ridge, uneven, 0)

    def runs(self, weights: Weights, uneven: Array) -> Iterator[tuple[slice, GramWeights]]:
        """The runs of members that share a Gram matrix."""
        fixed = np.isinf(weights.l1)
        fixed[:, self.single] = False
        rows = stack_rows(part(self.problem, weights, grouped=False)[1])
        parts = rows, fixed[:, self.partition.columns], uneven
        differs = np.zeros(weights.size - 1, bool)
        for each in parts:
            if len(each) > 1:
                differs |= (each[1:] != each[:-1]).any(axis=1)
        for first, last in pairwise([0, *(differs.nonzero()[0] + 1), weights.size]):
            yield (
                slice(first, last),
                GramWeights(*(each[first % len(each)].copy() for each in parts)),
            )

    def first_groups(self, batch: GroupBatch) -> Array:
        """The groups to begin with: all if that is cheap, else those free or in a start."""
        n, size = self.problem.design.Z.shape
        if size <= max(64, min(n, 16 * len(batch.theta), 1500)):
            return np.ones(len(self.partition.ends) - 1, bool)
        used = np.asarray(batch.starts.any(axis=0))[self.partition.columns]
        used &= used.sum() <= 4 * n
        wanted = np.logical_or.reduceat(used, self.partition.ends[:-1])
        wanted |= ~batch.strengths.all(axis=0)
        wanted[0] = True
        return wanted


def part(problem: Subproblem, weights: Weights, grouped: bool) -> tuple[Subproblem, Weights]:
    """With only the blocks that have groups, or only the others."""
    kept = [k for k, block in enumerate(problem.blocks) if (block.groups is not None) == grouped]
    if len(kept) == len(problem.blocks):
        return problem, weights
    blocks = tuple(problem.blocks[k] for k in kept)
    strengths = tuple(weights.blocks[k] for k in kept)
    return replace(problem, blocks=blocks), weights._replace(blocks=strengths)


def has_groups_of(block: Block, norms: Block) -> bool:
    """Whether a block is an absolute value or a square of the same plain group norms."""
    if not isinstance(block.atom, Abs | Square) or block.groups is None or norms.groups is None:
        return False
    mine, theirs = block.matrix, norms.matrix
    return bool(
        block.is_disjoint
        and np.array_equal(block.groups, norms.groups)
        and np.array_equal(mine.indices, theirs.indices)
        and np.array_equal(mine.data, theirs.data)
    )


def is_plain(weights: Weights, grouped: Array) -> bool:
    """Whether each grouped coordinate is free or fixed at zero."""
    return not (weights.l1.any() and finite(weights.l1[:, grouped]).any())
