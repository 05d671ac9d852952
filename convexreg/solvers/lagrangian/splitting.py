"""A subproblem as atoms of rows that are affine in θ, in the form that the compiled method reads.

The terms are the loss, the L1 weights, the blocks, the linear constraints and the bounds.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms import Abs, Atom, NonPositive, proximal
from convexreg.atoms.envelope import Envelope
from convexreg.core.jit import floats
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Design, Subproblem, Weights
from convexreg.solvers.lagrangian import rows
from convexreg.solvers.lagrangian.state import ROW, WEIGHT, Compressed, State, Terms


class Term(NamedTuple):
    """An atom of the rows ``offset + matrix @ θ``, with so many weights."""

    atom: Atom
    offset: Array
    width: int


class Splitting:
    """The terms of one subproblem, with the weights of the member that was loaded last."""

    @classmethod
    def of(cls, problem: Subproblem, weights: Weights, lasso: Array) -> Splitting:
        """The splitting for weights of these shapes, whose L1 weights are zero outside a mask."""
        design, region = problem.design, problem.region
        low, high = (np.flatnonzero(np.isfinite(bound)) for bound in (region.lower, region.upper))
        picked = np.flatnonzero(lasso)
        parts = [_picks(picked, 1.0)]
        listed = [
            Term(
                problem.loss,
                np.tile(design.y, design.levels),
                design.levels * weights.rows.shape[1],
            ),
            Term(Abs(), np.zeros(len(picked)), len(picked)),
        ]
        widths = [each.shape[1] for each in weights.blocks]
        widths += [block.matrix.shape[0] for block in problem.constraints]
        for block, width in zip((*problem.blocks, *problem.constraints), widths, strict=True):
            matrix = sparse.csr_array(block.matrix, dtype=float)
            parts.append((np.diff(matrix.indptr), matrix.indices + design.levels, matrix.data))
            listed.append(Term(block.function, np.zeros(matrix.shape[0]) - block.offset, width))
        if count := len(low) + len(high):
            parts.append(
                _picks(np.append(low, high), np.repeat([-1.0, 1.0], [len(low), len(high)]))
            )
            offset = np.append(region.lower[low], -region.upper[high])
            listed.append(Term(NonPositive(), offset, count))
        counts, columns, values = map(np.concatenate, zip(*parts, strict=True))
        starts = np.append(0, np.cumsum(counts))
        matrix = sparse.csr_array((values, columns, starts), (len(counts), design.size))
        matrix.eliminate_zeros()
        return cls(design, listed, matrix, region.lower, region.upper)

    def __init__(
        self, design: Design, listed: list[Term], matrix: Matrix, lower: Array, upper: Array
    ) -> None:
        """``matrix`` stacks the rows of all terms but the first, which is the loss."""
        self.design, self.listed, self.matrix = design, listed, matrix
        self.atoms, offsets, widths = zip(*listed, strict=True)
        size, levels, counts = design.size, design.levels, np.diff(matrix.indptr)
        self.base, heights = len(offsets[0]), [len(offset) for offset in offsets]
        compiled = [atom.compiled(height) for atom, height in zip(self.atoms, heights, strict=True)]
        kinds, numbers, integers = zip(*compiled, strict=True)
        sizes = heights, list(map(len, numbers)), list(map(len, integers)), widths
        places = np.column_stack([[*kinds, 0], *(np.cumsum([0, *each]) for each in sizes)])
        self.rows = [slice(*ends) for ends in pairwise(places[:, ROW])]
        self.weights = [slice(*ends) for ends in pairwise(places[:, WEIGHT])]

        owners = np.repeat(np.arange(len(counts)), counts)
        squares = np.bincount(owners, matrix.data**2, len(counts))
        lengths = np.append(
            np.full(self.base, _row_length(design, self.atoms[0])), np.sqrt(squares)
        )
        lengths[lengths == 0] = 1
        metric, self.out = lengths**-2.0, Envelope.empty(len(lengths))
        for atom, place in zip(self.atoms, self.rows, strict=True):
            metric[place] = atom.metric(metric[place])
            self.out.order[place] -= place.start
        end = places[-1, WEIGHT]
        weights = np.append(np.ones(end), np.zeros(2 * size))
        self.terms = Terms(
            Compressed.of(design.Z), levels, Compressed.of(matrix), self.base + owners,
            np.concatenate(offsets), lengths, metric, places, floats(np.concatenate(numbers)),
            np.concatenate(integers).astype(np.int64), weights[:end], weights[end : end + size],
            weights[end + size :], weights[widths[0] :], floats(lower), floats(upper), id(self),
        )  # fmt: skip
        self.state = State.empty(size, len(lengths)).with_room(min(size, 256))
        #: Whether the state is at some member's minimum.
        self.is_warm = False
        rows.INTERPRETERS[id(self)] = self

    def load_rows(self, weights: Array) -> None:
        loss, design, terms = self.atoms[0], self.design, self.terms
        terms.weights[self.weights[0]] = np.tile(weights, design.levels)
        shares = np.broadcast_to(loss.per_row(weights), len(design.y)) + 0.0
        shares /= design.levels * terms.lengths[0] ** 2 * (shares.sum() or 1)
        terms.metric[: self.base] = loss.metric(np.tile(shares, design.levels))
        signs = np.ones((2, *[design.levels] * (design.levels > 1), len(design.y)))
        signs[0, ..., ::2] = signs[1, ..., 1::2] = -1
        with np.errstate(all="ignore"):
            at_zero, small, typical = (
                loss.total(size * design.spread * signs, weights).mean() for size in (0, 1e-7, 1)
            )
        rise = float(typical - at_zero) if 0 < typical - at_zero < np.inf else design.spread
        # Only a loss without a degree can lose its small values to cancellation.
        floor = np.fmax(small - at_zero, 1e-300 if loss.degree else 1e-20 * rise)
        for name, value in ("spread", design.spread), ("typical", rise), ("floor", floor):
            self.state.scalars[name] = value

    def load(self, weights: Weights, lasso: Array) -> tuple[Array, Array]:
        """Load the penalties that all members share. Returns the others' places and values."""
        size, penalties = self.design.size, self.terms.penalties
        linear = np.zeros((1, size)) if weights.linear is None else weights.linear
        parts = weights.l1[:, lasso], *weights.blocks, weights.ridge, linear
        firsts = [place.start - self.weights[1].start for place in self.weights[1:]]
        firsts = [*firsts[: len(parts) - 2], len(penalties) - 2 * size, len(penalties) - size]
        places, values = [np.zeros(0, np.int64)], [np.zeros((weights.size, 0))]
        for first, part in zip(firsts, parts, strict=True):
            # Smaller weights vanish in any sum, and their reciprocals would overflow.
            part = np.where(np.abs(part) < 1e-250, 0.0, part)
            penalties[first : first + part.shape[1]] = part[0]
            if len(part) > 1 and (part != part[0]).any():
                places.append(np.arange(first, first + part.shape[1]))
                values.append(part)
        return np.concatenate(places), np.hstack(values)

    def is_infeasible(self) -> bool:
        """Whether the multipliers of the walls have become a ray in the sense of Farkas."""
        state, ray = self.state, self.state.u.copy()
        for atom, place, given in zip(self.atoms, self.rows, self.weights, strict=True):
            if not atom.is_constraint:
                ray[place] *= np.resize(
                    atom.per_row(np.isinf(self.terms.weights[given])), place.stop - place.start
                )
        ray, point = ray[self.base :], state.scalars["point"][0]
        # Any feasible point is at least (ray · z) / ‖leak‖ away.
        leak = np.linalg.norm(ray @ self.matrix)
        reach = 1e6 * leak + 1e-11 * np.abs(ray) @ self.terms.lengths[self.base :]
        return bool(ray @ state.z[self.base :] > reach * point)

    def __call__(self, request: int, term: int) -> float:
        """Do for an interpreted atom what the compiled method asks."""
        atom, place, state = self.atoms[term], self.rows[term], self.state
        weights, out = (
            self.terms.weights[self.weights[term]],
            Envelope(*(part[place] for part in self.out)),
        )
        if request == rows.MAP:
            proximal.interpret(atom, weights, out)
            if not (atom.is_entrywise or term):
                out.diagonal[:] = 0
        elif request == rows.HESSIAN and not atom.is_entrywise:
            working = state.working[: state.scalars["count"][0]]
            matrix = state.factor[: len(working) ** 2].reshape(len(working), -1)
            matrix += proximal.hessian(atom, weights, out, dense(self._matrix_of(term)[:, working]))
            out.diagonal[:] = 0
        elif request == rows.GAP:
            x = state.z[place] - state.work[1, place]
            if atom.has("prox"):
                x[state.inactive[place] & bool(term)] = 0
            after, before = atom.total(np.stack([out.z, x]), weights[None])
            return float(abs(after - before - state.u[place] @ (out.z - x)))
        return 0.0

    def _matrix_of(self, term: int) -> Matrix:
        place = self.rows[term]
        if term:
            return self.matrix[place.start - self.base : place.stop - self.base]
        return self.design.Z


def _picks(columns: Array, signs: Array | float) -> tuple[Array, Array, Array]:
    """The counts, columns and values of rows with one entry each."""
    return np.ones(len(columns), np.int64), columns, np.broadcast_to(signs, len(columns))


def _row_length(design: Design, loss: Atom) -> float:
    """The size of a row of the loss: 1, unless a user's function of all residuals scales them."""
    if loss.is_entrywise:
        return 1.0
    squares = (design.Z[:, 1:] ** 2).sum(axis=0)
    return float(np.sqrt(np.median(squares[squares > 0]) / len(design.y))) if squares.any() else 1.0
