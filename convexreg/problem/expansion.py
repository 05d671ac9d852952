"""A subproblem in which users' scalar expressions are replaced by the atoms that they split into.

Its point is θ followed by the expressions' own variables. A loss of the whole vector of residuals
may act on them through several maps, so there the intercept becomes one more slope, the last.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, sparse

from convexreg.atoms import Abs, Check, NonPositive, Norms, Square, Zero
from convexreg.atoms.grouped import Grouped
from convexreg.atoms.traced.pieces import Piece
from convexreg.atoms.traced.total import Decomposition, TracedTotal
from convexreg.core.errors import SolveError
from convexreg.core.matrices import dense, triangular_factor, widened
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import (
    Block,
    Design,
    Linear,
    Region,
    Subproblem,
    Weights,
    linear_sides,
)


class Source(NamedTuple):
    """An expression that is replaced: the loss, at place -1, or a block."""

    place: int
    atom: TracedTotal
    found: Decomposition
    #: Where its own variables are in the wider point, and their units there.
    own: slice
    units: Array


def traced_totals(problem: Subproblem) -> dict[int, TracedTotal]:
    """The users' scalar expressions, by their places."""
    if "totals" not in (memory := problem.memory):
        atoms = enumerate([problem.loss, *(block.atom for block in problem.blocks)], -1)
        memory["totals"] = {k: atom for k, atom in atoms if isinstance(atom, TracedTotal)}
    return memory["totals"]


def traced(problem: Subproblem) -> dict[int, TracedTotal]:
    """Those of them that an expansion replaces."""
    return {place: atom for place, atom in traced_totals(problem).items() if not atom.obstacle}


def expand(problem: Subproblem, weights: Weights) -> Expansion | None:
    """The expansion at the first member's weights, if there is anything to expand."""
    if not (traced_totals(problem) and (atoms := traced(problem))):
        return None
    found = {k: atom.decomposition(weights.of(k)[0]) for k, atom in atoms.items()}
    last = problem.memory.get("expansion")
    if last is None or any(each.found is not found[each.place] for each in last.sources):
        last = problem.memory["expansion"] = Expansion(problem, found)
    return last


class Expansion:
    def __init__(self, problem: Subproblem, found: dict[int, Decomposition]) -> None:
        self.original, design, region = problem, problem.design, problem.region
        self.levels, self.sources, self.size = design.levels, [], design.size
        for place, atom in traced(problem).items():
            units = self._units(place, found[place], atom.size)
            own = slice(self.size, self.size + len(units))
            self.sources.append(Source(place, atom, found[place], own, units))
            self.size = own.stop
        self._last: tuple[Weights, Weights] | None = None
        self.moves_intercept = -1 in found
        self.size += self.moves_intercept
        width = self.size - self.levels
        self.kept = [k for k in range(len(problem.blocks)) if k not in found]
        self.blocks = [
            replace(b, matrix=widened(b.matrix, width))
            for b in (problem.blocks[k] for k in self.kept)
        ]
        #: Each weight that a source adds: where it goes, the source, and the power of its strength.
        self.added: list[tuple[str, Source, Array, float]] = []
        self.sides: dict[type, list[tuple[Array, Array]]] = {Zero: [], NonPositive: []}
        for atom_type, sides in (Zero, region.equality), (NonPositive, region.inequality):
            self.sides[atom_type] += [(widened(sides.A, width), sides.b)] if sides else []
        more = self.size - design.size
        self.lower = np.pad(region.lower, (0, more), constant_values=-np.inf)
        self.upper = np.pad(region.upper, (0, more), constant_values=np.inf)
        self.loss: Any = problem.loss
        self.design = design
        if more and not self.moves_intercept:
            self.design = self._design(widened(design.Z, width + 1), design.y)
        for source in self.sources:
            self._add(source)
        region = Region(self.lower, self.upper, *self._linear_sides(), region.functions)
        self.problem = Subproblem(self.design, self.loss, tuple(self.blocks), region)

    def _linear_sides(self) -> tuple[Linear | None, Linear | None]:
        return linear_sides(self.sides[Zero], True), linear_sides(self.sides[NonPositive], False)

    def _design(self, Z: Matrix, y: Array) -> Design:
        """Dense, unless the expressions' own variables would fill most of it with zeros."""
        old = self.original.design
        is_dense = not sparse.issparse(old.Z) and np.prod(Z.shape) <= 4 * old.Z.size + 10_000
        Z = np.asfortranarray(dense(Z)) if is_dense else sparse.csc_array(Z).sorted_indices()
        return replace(old, Z=Z, y=y, offsets=None)

    def _units(self, place: int, found: Decomposition, size: int) -> Array:
        """Powers of two that make each own variable as large as the slopes beside it."""
        count = sum(variable.size for variable in found.variables)
        if not count or place < 0:
            return np.ones(count)
        lengths = abs(sparse.csr_array(self.original.blocks[place].matrix)).sum(axis=1)
        sizes = abs(sparse.vstack([piece.matrix for piece in found.pieces], format="csr"))
        theirs = sizes[:, :size] @ lengths
        counts = (theirs > 0) @ sizes[:, size:]
        units = np.where(counts > 0, theirs @ sizes[:, size:].sign(), np.median(lengths) or 1)
        return 2 ** np.log2(units / np.where(counts > 0, counts, 1)).round()

    def _substitution(self, source: Source) -> tuple[Matrix, Array]:
        """The map from the wider slopes to a source's z and own variables."""
        design, width = self.original.design, self.size - self.levels
        if source.place < 0:
            Z = sparse.csr_array(-design.Z)
            top, offset = sparse.hstack([widened(Z[:, 1:], width - 1), Z[:, :1]]), design.y
        else:
            block = self.original.blocks[source.place]
            top = widened(sparse.csr_array(block.matrix), width)
            offset = np.broadcast_to(-block.offset, top.shape[0])
        if not (count := len(source.units)):
            return top, offset
        own = sparse.diags_array(
            source.units, offsets=source.own.start - self.levels, shape=(count, width)
        )
        return sparse.vstack([top, own], format="csr"), np.pad(offset, (0, count))

    def _add(self, source: Source) -> None:
        matrix, offset = self._substitution(source)
        for power, (linear, _) in source.found.affine.items():
            if linear.any():
                self.added.append(
                    ("linear", source, np.pad(linear @ matrix, (self.levels, 0)), power)
                )
        main = None
        if source.place < 0:
            pieces = [piece for piece in source.found.pieces if type(piece.atom) not in self.sides]
            if not pieces:
                raise SolveError("The loss is linear, and so the problem is unbounded.")
            main = max(pieces, key=lambda piece: piece.matrix[:, : source.atom.size].nnz)
        for piece in source.found.pieces:
            placed = piece._replace(
                matrix=piece.matrix @ matrix, offset=piece.matrix @ offset + piece.offset
            )
            (self._add_loss if piece is main else self._add_penalty)(source, placed)

    def _add_loss(self, source: Source, piece: Piece) -> None:
        self.loss, matrix, y, weights, _ = piece
        if isinstance(self.loss, Abs):
            self.loss, weights = Check((0.5,)), 2 * weights
        is_round = isinstance(self.loss, Norms) and self.loss.p == 2 and len(weights) == 1
        if is_round and (factor := triangular_factor(matrix, y)) is not None:
            # The factor has the same norm at every point. A rotation spreads that over its rows.
            factor = fft.dct(factor, norm="ortho", axis=0)
            matrix, y = factor[:, :-1], factor[:, -1]
            self.loss = replace(self.loss, groups=np.array([0, len(factor)]))
        self.design = self._design(
            sparse.hstack([np.ones((len(y), 1)), -sparse.csr_array(matrix)]), y
        )
        self.added.append(("rows", source, weights, 0.0))

    def _add_penalty(self, source: Source, piece: Piece) -> None:
        """A piece goes where the kernels look for it: a lasso in ``l1``, a bound in the box."""
        atom, matrix, offset, weights, power = piece
        used = (np.diff(matrix.indptr) > 0) | (offset != 0)
        if isinstance(atom, Grouped) and atom.is_norm and used.any() and not used.all():
            # These are columns of weight 0.
            weights, atom = weights[atom.sums(used * 1) > 0], atom.take(used)
            matrix, offset = matrix[used], offset[used]
        columns, values = self.levels + matrix.indices, matrix.data
        counts = np.diff(matrix.indptr)
        picks = bool((counts == 1).all() and values.all())
        is_lasso = (counts == 1) & (offset == 0) & isinstance(atom, Abs)
        if is_lasso.any() and (counts > 1).any():
            for rows in is_lasso, ~is_lasso:
                self._add_penalty(
                    source, Piece(atom, matrix[rows], offset[rows], weights[rows], power)
                )
        elif picks and isinstance(atom, NonPositive):
            for bounds, tighter, side in (self.upper, np.minimum, 1), (self.lower, np.maximum, -1):
                rows = side * values > 0
                tighter.at(bounds, columns[rows], -offset[rows] / values[rows] + 0.0)
        elif type(atom) in self.sides:
            self.sides[type(atom)].append((dense(matrix), -offset))
        elif counts.max() <= 1 and not offset.any() and isinstance(atom, Abs | Square):
            summed = np.bincount(
                columns, weights[counts > 0] * np.abs(values) ** atom.degree, self.size
            )
            self.added.append(("ridge" if atom.is_quadratic else "l1", source, summed, power))
        else:
            block = Block(atom, matrix, -offset)
            if block.picks and isinstance(atom, Norms) and (atom.p, atom.q) == (2, 1):
                block = Block(Abs(), matrix, 0.0, atom.groups)
            self.blocks.append(block)
            self.added.append(("blocks", source, weights, power))

    def serves(self, weights: Weights) -> int:
        """How many of a batch's first members it holds for, if it does for the first."""
        count = weights.size
        for source in self.sources:
            given = weights.of(source.place)
            if not source.found.is_general and (changes := (given != given[0]).any(axis=1)).any():
                count = min(count, int(changes.argmax()))
        return count

    def weights(self, weights: Weights) -> Weights:
        # Each solver on a route asks for the same.
        if self._last is None or self._last[0] is not weights:
            self._last = weights, self._weights(weights)
        return self._last[1]

    def _weights(self, weights: Weights) -> Weights:
        linear = np.zeros((1, 1)) if weights.linear is None else weights.linear
        linear = np.broadcast_to(linear, (len(linear), weights.l1.shape[1]))
        parts = {"l1": weights.l1, "ridge": weights.ridge, "linear": linear}
        parts = {name: self._padded(part) for name, part in parts.items()}
        if self.moves_intercept:
            parts["l1"][:, 0] = np.inf
        rows, blocks = weights.rows, [weights.blocks[k] for k in self.kept]
        for target, source, given, power in self.added:
            more = given * source.found.strengths(weights.of(source.place)) ** power
            more = more if power else more[:1]
            if target in parts:
                parts[target] = parts[target] + more
            elif target == "rows":
                rows = more
            else:
                blocks.append(more)
        tilt = parts["linear"] if parts["linear"].any() else None
        return Weights(rows, parts["l1"], parts["ridge"], tuple(blocks), tilt)

    def _padded(self, theta: Array) -> Array:
        wide = np.zeros((len(theta), self.size))
        wide[:, : theta.shape[1]] = theta
        if self.moves_intercept:
            wide[:, -1], wide[:, 0] = theta[:, 0], 0
        return wide

    def widen(self, theta: Array, weights: Weights | None = None) -> Array:
        """Wider points. With their weights, the own variables are the best ones, and else zero."""
        wide = self._padded(theta)
        for source in self.sources:
            if weights is None or not len(source.units):
                continue
            given = weights.of(source.place)
            for member, z in enumerate(self.original.argument(source.place, theta)):
                found = source.atom.minimum(z, given[member % len(given)]).variables
                wide[member, source.own] = np.concatenate([value.ravel() for _, value in found])
            wide[:, source.own] /= source.units
        return wide

    def narrow(self, wide: Array, weights: Weights) -> Array:
        """The original points of some minima, whose own variables the expressions are told."""
        theta = wide[:, : self.original.design.size].copy()
        if self.moves_intercept:
            theta[:, 0] = wide[:, -1]
        for source in (source for source in self.sources if len(source.units)):
            given = weights.of(source.place)
            for member, z in enumerate(self.original.argument(source.place, theta)):
                source.atom.remember(
                    z, given[member % len(given)], wide[member, source.own] * source.units
                )
        return theta
