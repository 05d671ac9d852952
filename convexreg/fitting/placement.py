"""A penalty placed on a design: the sizes t that it acts on, as functions of the point θ."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from convexreg.atoms import Abs, Norms
from convexreg.atoms.traced.difference import Subtracted, for_products
from convexreg.atoms.traced.total import TracedTotal
from convexreg.core.curvature import replaced
from convexreg.core.data import Data
from convexreg.core.labels import entry_weights, group_members
from convexreg.core.matrices import dense, scale_columns, scale_rows
from convexreg.core.types import Array, Expression, Matrix
from convexreg.problem.subproblem import Block
from convexreg.terms.base import ConvexPenalty, Shrinkage
from convexreg.terms.nonconvex import NonconvexPenalty

#: A move that changes no value, and whose square is still a float.
TINY = 1e-100


class Placed:
    """What the kinds of placement share. ``alpha`` is a column, with a row a member or one row."""

    #: The blocks that this penalty adds to a subproblem.
    blocks: tuple[Block, ...] = ()
    #: The slopes that an infinite weight removes.
    held: Array = np.zeros(0, int)
    #: Rows of an operator that an infinite weight holds at zero.
    held_rows: Array | None = None

    def __init__(self, term: Shrinkage, multiple: float, weights: Array | float) -> None:
        self.term, self.multiple, self.weights = term, multiple, weights

    def sizes(self, theta: Array) -> Array:
        raise NotImplementedError

    def value(self, theta: Array, alpha: Array) -> Array:
        return self._sum(self.sizes(theta), alpha, self.weights)

    def tangent(self, theta: Array | None, alpha: Array) -> list[Array]:
        """The weights of the term's atoms; without a point, those of its lasso."""
        raise NotImplementedError

    def linear(self, theta: Array, alpha: Array, descent: Callable[[Array], Array]) -> Array | None:
        """The linear term of the tangent, if it has one. ``descent`` is `Objective.descent`."""
        return None

    def _sum(self, t: Array, alpha: Array, weights: Array | float) -> Array:
        return self.multiple * np.add.reduce(self._apply("value", t, alpha, weights)[0], 1)

    def _tangent(self, t: Array | None, alpha: Array, weights: Array | float) -> list[Array]:
        if t is not None:
            return self._apply("tangent", t, alpha, weights)
        parts = self._apply("tangent", np.zeros((1, 1)), alpha, weights)
        if not self.term.convex and np.isinf(parts[0]).any():
            return self._apply("tangent", np.full((1, 1), self.typical), alpha, weights)
        return parts

    #: A size at which to take the first tangent of a penalty that is vertical at zero.
    typical: float = 1.0
    #: That of y, and so of θ.
    spread: float = 0.0

    def _apply(self, method: str, t: Array, alpha: Array, weights: Array | float) -> list[Array]:
        """Call a method of the term, which need not be defined at a strength of zero."""
        term, off = self.term, None
        if not term.convex and not (alpha.all() and np.all(weights)):
            off = (alpha * weights) == 0
            alpha, weights = np.where(alpha > 0, alpha, 1.0), np.where(weights, weights, 1.0)
        results = getattr(term.at(alpha, weights), method)(t)
        results = list(results) if isinstance(results, tuple) else [results]
        return results if off is None else [np.where(off, 0.0, result) for result in results]


class Separable(Placed):
    """t_j = |factor_j θ_j|. Its atoms become the subproblem's ``l1`` and ``ridge``."""

    def __init__(
        self, term: Shrinkage, multiple: float, weights: Array | float, factors: Array, levels: int
    ) -> None:
        super().__init__(term, multiple, weights)
        self.factors, self.levels = factors, levels
        self.kinks = [atom.is_norm for atom in term.atoms()]
        self.gains = [multiple * (factors if kink else factors**2) for kink in self.kinks]

    def sizes(self, theta: Array) -> Array:
        return np.abs(theta[:, self.levels :] * self.factors)

    def slopes(self, t: Array, alpha: Array) -> Array:
        """The penalty's slope at the sizes t, for a column of weight 1."""
        slopes = np.empty((len(alpha), t.shape[1]))
        return np.multiply(self._apply("tangent", t, alpha, 1.0)[0], self.multiple, out=slopes)

    def _live(self, theta: Array) -> tuple[Array, Array] | None:
        """On wide data, the columns in use, and their sizes followed by one zero for the rest."""
        if theta.size < 4096:
            return None
        live = np.flatnonzero(theta[:, self.levels :].any(axis=0))
        if 2 * len(live) > len(self.factors):
            return None
        t = np.zeros((len(theta), len(live) + 1))
        t[:, :-1] = np.abs(theta[:, live + self.levels] * self.factors[live])
        return live, t

    def value(self, theta: Array, alpha: Array) -> Array:
        uniform = isinstance(self.weights, float)
        if not (uniform or self.term.convex) or (found := self._live(theta)) is None:
            return super().value(theta, alpha)
        live, t = found
        weights: Any = self.weights if uniform else np.append(np.asarray(self.weights)[live], 0.0)
        values = self._apply("value", t, alpha, weights)[0]
        rest = len(self.factors) - len(live) - 1
        return self.multiple * (values.sum(axis=1) + rest * values[:, -1])

    def tangent(self, theta: Array | None, alpha: Array) -> list[Array]:
        if theta is None or self.term.convex:
            parts = self._tangent(None, alpha, self.weights)
        elif isinstance(self.weights, float) and (found := self._live(theta)):
            live, t = found
            slopes = self._tangent(t, alpha, self.weights)[0]
            l1 = self._padded(slopes[:, -1:], self.gains[0])
            l1[:, live + self.levels] = slopes[:, :-1] * self.gains[0][live]
            return [l1]
        else:
            parts = self._tangent(self.sizes(theta), alpha, self.weights)
        return [self._padded(part, gain) for part, gain in zip(parts, self.gains, strict=True)]

    def _padded(self, part: Array, gain: Array) -> Array:
        padded = np.empty((len(part), self.levels + len(gain)))
        padded[:, : self.levels] = 0
        np.multiply(part, gain, out=padded[:, self.levels :])
        return padded


class Mapped(Placed):
    """t is the size of an entry of a linear map, or the norm of a group of them."""

    def __init__(
        self, term: Shrinkage, multiple: float, weights: Array | float, shape: Block, levels: int
    ) -> None:
        super().__init__(term, multiple, weights)
        self.shape, self.levels = shape, levels
        self.blocks = tuple(Block(atom, shape.matrix, 0.0, shape.groups) for atom in term.atoms())
        self.count = shape.matrix.shape[0] if shape.groups is None else len(shape.groups) - 1

    def sizes(self, theta: Array) -> Array:
        slopes = theta[:, self.levels :]
        t = np.abs(self.shape.entries(slopes))
        if self.shape.groups is None and not self.term.convex:
            # An operator's zeros are rounding errors, which a vertical tangent would blow up.
            t[t <= 1e-12 * (abs(self.shape.matrix) @ (np.abs(slopes).T + self.spread)).T] = 0
        return t

    def tangent(self, theta: Array | None, alpha: Array) -> list[Array]:
        t = None if theta is None or self.term.convex else self.sizes(theta)
        multiples = np.full(self.count, self.multiple)
        return [np.multiply(w, multiples, order="C") for w in self._tangent(t, alpha, self.weights)]


class Whole(Mapped):
    """A convex expression of all the entries at once, whose weights scale the entries."""

    term: Any

    def __init__(
        self, term: Shrinkage, multiple: float, weights: Array | float, shape: Block, levels: int
    ) -> None:
        Placed.__init__(self, term, multiple, weights)
        self.shape, self.levels, matrix = shape, levels, self._matrix(shape)
        atom = TracedTotal(self._formula, matrix.shape[0], np.ones(1))
        if shape.groups is None and hasattr(term, "prox") and atom.obstacle:
            atom.given_prox = self._prox
        self.blocks = (Block(atom, matrix),)

    def _matrix(self, shape: Block) -> Matrix:
        if shape.groups is None and np.ndim(self.weights):
            return scale_rows(shape.matrix, np.asarray(self.weights))
        return shape.matrix

    def _formula(self, z: Expression, alpha: Any) -> Expression:
        if self.shape.groups is not None:
            z = cp.multiply(self.weights, Norms(self.shape.groups).norms(z))
        formula = self.term.formula(self._shaped(z), alpha)
        return formula if self.multiple == 1 else self.multiple * formula

    def _shaped(self, z: Expression) -> Expression:
        return z if self.shape.form is None else cp.reshape(z, self.shape.form, order="C")

    def _prox(self, v: Array, alpha: Array, step: float) -> Array:
        term = self.term.unchecked(alpha=float(alpha[0]))
        return np.ravel(term.prox(v.reshape(self.shape.form or -1), step * self.multiple))

    def value(self, theta: Array, alpha: Array) -> Array:
        return self.blocks[0].atom.total(self.blocks[0].entries(theta[:, self.levels :]), alpha)

    def tangent(self, theta: Array | None, alpha: Array) -> list[Array]:
        return [np.ascontiguousarray(alpha)]


class Latent(Whole):
    """The least group lasso of vectors, one on each group, that sum to the coefficients."""

    def __init__(
        self, term: Shrinkage, multiple: float, weights: Array | float, shape: Block, levels: int
    ) -> None:
        #: Each covered column's first row, and each row's place among those.
        _, self.firsts, self.places = np.unique(shape.matrix.indices, True, True)
        super().__init__(term, multiple, weights, shape, levels)

    def _matrix(self, shape: Block) -> Matrix:
        return shape.matrix[self.firsts]

    def _formula(self, z: Expression, alpha: Any) -> Expression:
        latent = cp.Variable(len(self.places), name="latent")
        summed = sparse.eye_array(z.size, format="csc")[:, self.places] @ latent
        norms = (self.multiple * self.weights) @ Norms(np.asarray(self.shape.groups)).norms(latent)
        return alpha * norms + cp.transforms.indicator([summed == z])


class Linearised(Whole):
    """f − g, for convex f and g. The block is f, and the tangent of −g is a linear term."""

    def __init__(
        self, term: Any, multiple: float, weights: Array | float, shape: Block, levels: int
    ) -> None:
        super().__init__(term, multiple, weights, shape, levels)
        (self.block,) = self.blocks
        self.matrix = for_products(self.block.matrix)
        #: With groups, g is a function of their weighted norms.
        self.norms = None if shape.groups is None else Norms(shape.groups)
        size = self.block.matrix.shape[0] if shape.groups is None else len(shape.groups) - 1
        self.subtracted = Subtracted(self._subtracted, size, np.ones(1))

    def _subtracted(self, z: Expression, alpha: Any) -> Expression:
        if self.norms is None:
            return self.multiple * self.term.subtracted(self._shaped(z), alpha)
        # To CVXPY's rules, which split the term, norms are what absolute values are.
        return self.multiple * replaced(self.term.subtracted(sizes := cp.abs(z), alpha), sizes, z)

    def _argument(self, z: Array) -> Array:
        return z if self.norms is None else self.weights * self.norms.value(z)

    def _gradient(self, z: Array, alpha: Array) -> Array:
        gradient = self.subtracted.gradient(self._argument(z), alpha)
        return gradient if self.norms is None else self.norms.gradient(z, self.weights * gradient)

    def value(self, theta: Array, alpha: Array) -> Array:
        z = (self.matrix @ theta[:, self.levels :].T).T
        return self.block.atom.total(z, alpha) - self.subtracted.total(self._argument(z), alpha)

    def linear(self, theta: Array, alpha: Array, descent: Callable[[Array], Array]) -> Array:
        """Where g has a kink, any subgradient gives a majorizer, but only some a descent.

        So its zeros are moved off the kink, by far less than rounding, in the direction in which
        the loss falls, and the most promising one by far the most: a lexicographic derivative.
        """
        matrix, slopes = self.block.matrix, theta[:, self.levels :]
        z = (self.matrix @ slopes.T).T
        if not self.block.picks:
            z[np.abs(z) <= 1e-12 * (abs(matrix) @ (np.abs(slopes).T + self.spread)).T] = 0
        z = z.repeat(max(len(alpha) // len(z), 1), axis=0)
        is_zero, twice = z == 0, alpha if len(alpha) == 1 else np.concatenate([alpha, alpha])
        both = self._gradient(np.concatenate([z, z + TINY * is_zero]), twice)
        gradient, beside = check_gradient(self.term, both[: len(z)]), both[len(z) :]
        jumps = np.abs(beside - gradient).max(axis=1) > 1e-9 * np.abs(beside).max(axis=1)
        if len(kinked := np.flatnonzero(jumps)):
            moves = self._multipliers(descent(theta[kinked % len(theta)])) * is_zero[kinked]
            largest = np.abs(moves).max(axis=1, keepdims=True)
            moves /= np.where(largest > 0, largest, 1)
            moves[np.arange(len(moves)), np.abs(moves).argmax(axis=1)] *= 1e20
            moved = z[kinked] + 1e-20 * TINY * moves
            gradient[kinked] = self._gradient(moved, alpha[kinked % len(alpha)])
        linear = np.zeros((len(gradient), theta.shape[1]))
        linear[:, self.levels :] = -gradient @ self.matrix
        return linear

    def _multipliers(self, descent: Array) -> Array:
        """The rate at which the loss falls with each entry of z: u, in ``u @ matrix = descent``."""
        matrix = self.block.matrix
        if self.block.picks:
            return descent[:, matrix.indices] / matrix.data
        return np.array([lsmr(matrix.T, each)[0] for each in descent])


def check_gradient(term: Any, gradient: Array) -> Array:
    """The gradient of a concave part, unless that is vertical or undefined at the point."""
    if not np.abs(gradient).max() < 1e60:
        raise ValueError(
            f"The concave part of {term!r} has no finite slope at a point of the fit. Write a "
            "term that is vertical at zero as a ConcavePenalty or a ConcaveLoss."
        )
    return gradient


def place(
    term: Shrinkage,
    data: Data,
    units: Array,
    degree: float,
    levels: int,
    spread: float,
    free: Array | None,
) -> Placed:
    """Place a penalty whose coefficients are ``units * slopes``, but for the columns ``free``."""
    name = type(term).__name__
    factors, multiple = units / term.scale, float(term.scale) ** degree
    if term.column_scales is not None:
        factors = factors * data.per_column(term.column_scales, f"{name}: column_scales")
    counted = factors if free is None else factors * ~free
    placed: Placed
    kind: type[Mapped] = Whole if isinstance(term, ConvexPenalty) else Mapped
    kind = Linearised if isinstance(term, NonconvexPenalty) else kind
    if term.groups is not None:
        labels, members, starts = group_members(term.groups, data, f"{name}: groups")
        weights = entry_weights(term.weights, labels, f"{name}: weights", "group")
        removed = np.isinf(weights)
        sizes = starts[1:] - starts[:-1]
        weights = np.where(removed, 0, weights * sizes ** (term.size_weights / 2))
        kept = (~removed).repeat(sizes)
        held = members[~kept]
        if term.latent and kept.any():
            # A removed group has no vector, and its columns may still be in others.
            kind, held = Latent, np.setdiff1d(held, members[kept])
        else:
            kept[:] = True
        kept &= True if free is None else ~free[members]
        if not kept.all():
            sizes = np.add.reduceat(kept, starts[:-1], dtype=int)
            members, weights = members[kept], weights[sizes > 0]
            starts = np.append(0, np.cumsum(sizes[sizes > 0]))
        picks = factors[members], members, np.arange(len(members) + 1)
        matrix = sparse.csr_array(picks, shape=(len(members), data.p))
        placed = kind(term, multiple, weights, Block(Abs(), matrix, 0.0, starts), levels)
        placed.held = held
    elif term.operator is not None:
        matrix, form, rows = data.linear_map(term.operator, f"{name}: operator")
        matrix = scale_columns(matrix, counted)
        weights = entry_weights(term.weights, rows, f"{name}: weights", "row of the operator")
        removed = np.isinf(weights)
        shape = Block(Abs(), matrix, form=form if len(form) > 1 else None)
        placed = kind(term, multiple, np.where(removed, 0, weights), shape, levels)
        placed.held_rows = dense(matrix[removed]) if removed.any() else None
    else:
        each: Array | float = 1.0
        held = Placed.held
        if term.weights is not None:
            each = data.per_column(term.weights, f"{name}: weights", 1.0).copy()
            held = np.flatnonzero(np.isinf(each))
            each[held] = 0
        if free is not None and free.any():
            each = each * ~free
        if kind is Mapped and all(atom.is_norm or atom.is_quadratic for atom in term.atoms()):
            placed = Separable(term, multiple, each, counted if term.convex else factors, levels)
        else:
            matrix = sparse.csr_array(sparse.diags_array(factors))
            shape = Block(Abs(), matrix, form=data.shape if len(data.shape) > 1 else None)
            placed = kind(term, multiple, each, shape, levels)
        placed.held = held
    if not term.convex:
        placed.spread = spread
        placed.typical = spread * float(np.exp(np.log(factors).mean()))
    return placed
