"""The group lasso under a squared loss, on a working set of groups.

Several members are solved on the working set at a time, and the optimality conditions of all
other groups are then checked for them together. Groups that fail, or nearly do, are
admitted, and the members are solved again from the first that had a failure.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from convexreg.core.atoms import Abs, Square
from convexreg.core.solver import Solution, Solver
from convexreg.core.subproblem import Block, Subproblem, Weights, finite
from convexreg.core.types import Array
from convexreg.solvers.groups.partition import Partition
from convexreg.solvers.groups.working_set import Frame, WorkingSet

#: The most columns in a working set: its Gram matrix and factor then take 770 MB.
MAX_COLUMNS = 8000
#: The most columns in a group: Jacobi's method takes about 0.3 s to rotate so many.
MAX_GROUP = 200
#: The members that are checked together.
STRIDE = 12
#: A sweep's move, relative to the root of the objective, that counts as none at full accuracy.
FULL_ACCURACY = 1e-9


class BlockDescent(Solver):
    """Block coordinate descent with Newton steps. An ungrouped coordinate is a group of one."""

    name = "block_descent"

    @classmethod
    def declines(cls, problem: Subproblem, weights: Weights) -> str | None:
        region, blocks = problem.region, problem.blocks
        if not isinstance(problem.loss, Square):
            return "it takes the squared loss only"
        if not region.is_box or region.has_bounds:
            return "it takes no constraints"
        norms = [block for block in blocks if isinstance(block.atom, Abs)]
        if len(norms) != 1 or not all(has_groups_of(block, norms[0]) for block in blocks):
            return "it takes one group lasso, and beside it only a ridge"
        if not is_plain(weights, 1 + norms[0].matrix.indices):
            return "it takes no linear term, and no L1 penalty inside a group"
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
        block, size = problem.blocks[0], problem.design.size
        self.grouped = 1 + block.matrix.indices.astype(np.intp)
        self.single = np.flatnonzero(np.bincount(self.grouped, minlength=size) == 0)
        ones = np.ones(len(self.single))
        self.partition = Partition(
            np.concatenate([self.single, self.grouped]),
            np.concatenate([ones, block.matrix.data]),
            np.concatenate([np.arange(len(ones)), len(ones) + np.asarray(block.groups, np.intp)]),
        )
        self.working: WorkingSet | None = None
        self.last = np.zeros((1, size))

    def solve(self, weights: Weights, start: Array | None = None, tol: float = 0.0) -> Solution:
        size, tol = weights.size, max(tol, FULL_ACCURACY)
        starts = self.last if start is None else np.atleast_2d(start)
        strengths, ridges, uneven = self.group_weights(weights)
        theta = np.zeros((size, self.problem.design.size))
        converged, losses = np.zeros(size, bool), np.zeros(size)
        for run, frame in self.frames(weights, uneven):
            if self.working is None or not all(map(np.array_equal, frame, self.working.frame)):
                self.working = WorkingSet(self.problem.design, self.partition, frame)
            hints = starts[run] if len(starts) > run.start else self.last
            out = Solution(theta[run], converged[run], losses[run])
            self.follow(self.working, strengths[run], ridges[run], hints, tol, out)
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
            else:
                strengths[:, singles:] += np.where(np.isinf(given), np.inf, 0)
                ridges[:, singles:] += finite(given)
        if not weights.ridge.any():
            return strengths, ridges, np.zeros((1, len(columns)))
        ridge = weights.ridge[:, columns] / factor**2
        least = np.minimum.reduceat(ridge, ends[:-1], axis=1)
        uneven = ridge - np.repeat(least, np.diff(ends), axis=1)
        return strengths, ridges + least, np.where(uneven > 1e-14 * ridge, uneven, 0)

    def frames(self, weights: Weights, uneven: Array) -> Iterator[tuple[slice, Frame]]:
        """The runs of members that share a Gram matrix."""
        held = np.isinf(weights.l1)
        held[:, self.single] = False
        parts = weights.rows, held[:, self.partition.columns], uneven
        differs = np.zeros(weights.size - 1, bool)
        for part in parts:
            if len(part) > 1:
                differs |= (part[1:] != part[:-1]).any(axis=1)
        for first, last in pairwise([0, *(differs.nonzero()[0] + 1), weights.size]):
            yield slice(first, last), Frame(*(part[first % len(part)].copy() for part in parts))

    def follow(
        self,
        working: WorkingSet,
        strengths: Array,
        ridges: Array,
        starts: Array,
        tol: float,
        out: Solution,
    ) -> None:
        """Solve a run of members into ``out``, growing the working set as they need."""
        assert out.loss is not None
        if not self.admit(working, self.foreseen(working, strengths, starts)):
            return
        first, hints = 0, starts
        while first < len(strengths):
            is_whole = not working.outside.any()
            run = slice(first, len(strengths) if is_whole else first + STRIDE)
            points, out.converged[run], out.loss[run] = working.solve(
                strengths[run], ridges[run], hints[: run.stop - first], tol
            )
            out.theta[run, working.columns] = points
            if is_whole:
                return
            pulls = working.pulls(points, strengths[run])
            fails = pulls > strengths[run] * (1 + 1e-12)
            if fails.any():
                # Later members were fitted without these groups, so their pulls mean little.
                culprit = int(fails.any(axis=1).argmax())
                first += culprit
                hints = out.theta[first : run.stop if len(starts) > 1 else first + 1]
                out.converged[first:] = False
                pull, needed = pulls[culprit], strengths[first]
            else:
                first += len(points)
                hints = starts[first:] if len(starts) > first else out.theta[first - 1 : first]
                # Along a path, the pulls go on changing much as they did.
                pull = np.maximum(2 * pulls[-1] - pulls[0], pulls[-1] / 2) * 1.03
                needed = strengths[first : first + STRIDE].min(axis=0, initial=np.inf)
            if not self.admit(working, self.likeliest(working, pull, needed)):
                return

    def foreseen(self, working: WorkingSet, strengths: Array, starts: Array) -> Array:
        """The groups to begin with: all if that is cheap, else those free or in a start."""
        if not working.outside.any():
            return working.groups[:0]
        n, size = self.problem.design.Z.shape
        if size <= max(64, min(n, 16 * len(strengths), 1500)):
            return working.outside.nonzero()[0]
        used = starts[:, self.partition.columns].any(axis=0)
        wanted = np.logical_or.reduceat(used & (used.sum() <= 4 * n), self.partition.ends[:-1])
        wanted |= ~strengths.all(axis=0)
        wanted[0] = True
        return (wanted & working.outside).nonzero()[0]

    def likeliest(self, working: WorkingSet, pull: Array, strength: Array) -> Array:
        """No group if no pull exceeds its weight; else those that do, and a few runners-up."""
        ratio = np.divide(pull, strength, out=np.zeros(len(pull)), where=strength > 0)
        failing, size = np.count_nonzero(ratio > 1), len(working.groups)
        count = min(failing + 4 + size // 32, 16 + size, np.count_nonzero(ratio)) if failing else 0
        return np.argsort(-ratio)[:count]

    def admit(self, working: WorkingSet, groups: Array) -> bool:
        """Admit groups, unless the working set would outgrow its limit."""
        if not len(groups):
            return True
        if len(working.places) + np.diff(self.partition.ends)[groups].sum() > MAX_COLUMNS:
            return False
        working.admit(groups)
        return True


def has_groups_of(block: Block, norms: Block) -> bool:
    """Whether a block is an absolute value or a square of the same plain group norms."""
    if not isinstance(block.atom, Abs | Square) or block.groups is None or norms.groups is None:
        return False
    mine, theirs = block.matrix, norms.matrix
    return bool(
        not np.any(block.offset)
        and mine.data.all()
        and mine.nnz == mine.shape[0]
        and np.array_equal(block.groups, norms.groups)
        and np.array_equal(mine.indices, theirs.indices)
        and np.array_equal(mine.data, theirs.data)
    )


def is_plain(weights: Weights, grouped: Array) -> bool:
    """Whether there is no linear term, and the grouped coordinates are only free or held."""
    if weights.linear is not None and weights.linear.any():
        return False
    return not (weights.l1.any() and finite(weights.l1[:, grouped]).any())
