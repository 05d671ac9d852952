"""Several outputs as one subproblem on stacked rows, and the way back where nothing ties them.

With K outputs, θ is a zero followed by a matrix, row by row. That has a column for each output,
which holds the output's own θ: its intercept, then its p slopes. To solvers all of these are
slopes, so blocks and constraints may act on the intercepts too.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.matrices import dense
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Block, Design, Linear, Region, Subproblem, Weights

#: The most entries of the stacked matrix. They take 2.4 GB.
MAX_ENTRIES = 200_000_000


class StackedDesign(Design):
    """The outputs' rows, one output after the other. Its Z is built only if a solver reads it.

    A copy with any change is an ordinary design, without `parts`.
    """

    @classmethod
    def of(cls, parts: Sequence[Design]) -> StackedDesign:
        design = cls.__new__(cls)
        design.parts, design.y = tuple(parts), np.concatenate([part.y for part in parts])
        design.spread = max(part.spread for part in parts)
        if (offsets := parts[0].offsets) is not None:
            design.offsets = np.append(0.0, offsets).repeat(len(parts))
        return design

    @cached_property
    def Z(self) -> Matrix:  # type: ignore[override]
        count, (n, width) = len(self.parts), self.parts[0].Z.shape
        if (entries := count * self.parts[0].Z.size) > MAX_ENTRIES:
            raise ValueError(
                f"Outputs that a penalty or a constraint ties together need a copy of X each: "
                f"{entries:,} entries, and the limit is {MAX_ENTRIES:,}."
            )
        copies = [sparse.csc_array(part.Z) for part in self.parts[: 1 if self.is_shared else None]]
        Z = sparse.block_diag(copies * (count // len(copies)), "csc")
        Z = Z[:, np.arange(count * width).reshape(count, width).T.ravel()]
        return sparse.csc_array(
            sparse.hstack([sparse.csc_array(np.ones((count * n, 1))), Z], "csc")
        )

    @property
    def is_shared(self) -> bool:
        """Whether all outputs have one Z."""
        return all(part.Z is self.parts[0].Z for part in self.parts)

    @property
    def size(self) -> int:
        return 1 + len(self.parts) * self.parts[0].size if self.parts else super().size

    def residuals(self, theta: Array) -> Array:
        if not self.parts:
            return super().residuals(theta)
        pairs = zip(self.parts, split(theta, len(self.parts)), strict=True)
        residuals = np.hstack([part.residuals(own) for part, own in pairs])
        return residuals - theta[:, :1] if theta[:, 0].any() else residuals

    def transposed(self, duals: Array) -> Array:
        if not self.parts:
            return super().transposed(duals)
        pairs = zip(self.parts, np.split(duals, len(self.parts), axis=-1), strict=True)
        found = joined([np.atleast_2d(part.transposed(own)) for part, own in pairs])
        found[:, 0] = duals.sum(axis=-1)
        return found.reshape(*duals.shape[:-1], -1)


def split(theta: Array, count: int) -> list[Array]:
    """Each output's own part of a batch of points, or of weights with an entry for each of θ."""
    return [np.ascontiguousarray(theta[:, 1 + k :: count]) for k in range(count)]


def joined(parts: Sequence[Array]) -> Array:
    """The points that have these parts."""
    theta = np.zeros((max(map(len, parts)), 1 + len(parts) * parts[0].shape[1]))
    for k, part in enumerate(parts):
        theta[:, 1 + k :: len(parts)] = part
    return theta


class Output(NamedTuple):
    """One output's own subproblem."""

    problem: Subproblem
    #: For each block, the entries of its weights that are this output's.
    entries: tuple[Array, ...]
    #: The same for the rows of each block, then of the inequalities and of the equalities.
    rows: tuple[Array, ...]


def apart(problem: Subproblem) -> list[Output] | None:
    """The outputs' subproblems, unless something ties outputs together or acts on an intercept."""
    design, region, count = problem.design, problem.region, len(problem.design.parts)
    blocks = (*problem.blocks, *problem.constraints)
    is_ordered = region.inequality and isinstance(region.inequality.A, Factored)
    if is_ordered or region.functions or not problem.loss.is_entrywise:
        return None
    owners = [_owners(block, count) for block in blocks]
    if any(each is None for each in owners):
        return None
    # The outputs have an atom each, or share one.
    outputs, losses = [], getattr(problem.loss, "parts", [problem.loss] * count)
    for k, part in enumerate(design.parts):
        entries = [np.flatnonzero(each == k) for each in owners]
        rows = [
            np.flatnonzero(b.per_row(np.asarray(each == k)))
            for b, each in zip(blocks, owners, strict=True)
        ]
        own = [_part_of(*each, k, count) for each in zip(blocks, entries, rows, strict=True)]
        sides = {
            type(block.atom).__name__: Linear(dense(block.matrix), np.asarray(block.offset))
            for block in own[len(problem.blocks) :]
            if block.matrix.shape[0]
        }
        lower, upper = (
            np.ascontiguousarray(b[1 + k :: count]) for b in (region.lower, region.upper)
        )
        feasible = Region(lower, upper, sides.get("Zero"), sides.get("NonPositive"))
        penalties = tuple(block for block in own[: len(problem.blocks)] if block.matrix.shape[0])
        subproblem = Subproblem(part, losses[k], penalties, feasible)
        outputs.append(Output(subproblem, tuple(entries[: len(problem.blocks)]), tuple(rows)))
    return outputs


def _owners(block: Block, count: int) -> Array | None:
    """The output that each entry of a block depends on, if that is always just one."""
    if not block.atom.is_entrywise or block.atom.is_opaque:
        return None
    matrix = sparse.csr_array(block.matrix)
    bounds = matrix.indptr if block.groups is None else matrix.indptr[block.groups]
    entries = np.arange(len(bounds) - 1).repeat(np.diff(bounds))[matrix.data != 0]
    columns, owners = matrix.indices[matrix.data != 0], np.zeros(len(bounds) - 1, int)
    owners[entries] = columns % count
    if block.groups is not None:
        owners = matrix.indices[bounds[:-1]] % count
    return None if (columns < count).any() or (owners[entries] != columns % count).any() else owners


def _part_of(block: Block, entries: Array, rows: Array, k: int, count: int) -> Block:
    groups = block.groups
    return replace(
        block,
        atom=block.atom.take(entries),
        matrix=block.matrix[rows][:, count + k :: count],
        offset=np.asarray(block.offset)[rows] if np.ndim(block.offset) else block.offset,
        groups=None if groups is None else np.append(0, np.cumsum(np.diff(groups)[entries])),
    )


def weights_apart(weights: Weights, outputs: list[Output]) -> list[Weights]:
    count = len(outputs)
    rows = map(np.ascontiguousarray, np.split(weights.rows, count, axis=1))
    linear = [None] * count if weights.linear is None else split(weights.linear, count)
    blocks = [
        tuple(
            w.take(own, 1) for w, own in zip(weights.blocks, each.entries, strict=True) if len(own)
        )
        for each in outputs
    ]
    return list(
        map(Weights, rows, split(weights.l1, count), split(weights.ridge, count), blocks, linear)
    )


def after_intercepts(matrix: Matrix, count: int) -> Matrix:
    """A map of the outputs' slopes as one of their intercepts and slopes, in the same format."""
    if not sparse.issparse(matrix):
        return np.pad(matrix, [(0, 0), (count, 0)])
    rows, (height, width) = matrix.tocsr(), matrix.shape
    return sparse.csr_array((rows.data, rows.indices + count, rows.indptr), (height, width + count))


class Kronecker:
    """The map from a matrix Θ, listed row by row, to ``mix @ (rows @ Θ).T``, listed likewise."""

    def __init__(self, rows: Matrix, mix: Array) -> None:
        self.rows, self.mix = rows, mix

    def times(self, theta: Array) -> Array:
        return (self.mix @ theta.reshape(-1, self.mix.shape[1]).T @ self.rows.T).ravel()

    def transposed(self, u: Array) -> Array:
        return ((u.reshape(len(self.mix), -1) @ self.rows).T @ self.mix).ravel()

    def matrix(self) -> Factored:
        """Written out. Each row of ``mix`` has as many entries as any other."""
        rows, (count, outputs) = sparse.csr_array(self.rows), self.mix.shape
        places = self.mix.nonzero()[1].reshape(count, 1, -1)
        values = rows.data[:, None] * np.take_along_axis(self.mix[:, None], places, 2)
        indices = outputs * rows.indices[:, None] + places.astype(rows.indices.dtype)
        starts = np.append(0, np.tile(np.diff(rows.indptr), count).cumsum()) * places.shape[2]
        shape = count * rows.shape[0], outputs * rows.shape[1]
        matrix = Factored((values.ravel(), indices.ravel(), starts), shape)
        matrix.factors = self
        return matrix


class Factored(sparse.csr_array):
    """A matrix that knows its factors. What is computed from it does not."""

    factors: Kronecker | None = None
