"""What an atom has. Only its definition is required; each further part opens a faster route."""

from collections.abc import Callable
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.envelope import INTERPRETED, Compiled
from convexreg.core.types import Array, Expression, Matrix

#: The relative error in a dual constraint that is put down to rounding.
ROUNDING = 2e-13


class Atom:
    """A convex function of a vector z, with weights: by default, a weighted sum over its entries.

    The CVXPY expression is the definition, and the rest are its NumPy twins. Arrays of z may carry
    a leading batch axis, except where a dual vector u comes with them.
    """

    #: Whether it is the weighted sum of `expression`. If not, it defines `formulate` and `total`.
    is_entrywise = True
    #: Whether `slope` is continuous, so that Newton's method applies.
    is_smooth = False
    is_piecewise_linear = False
    #: Whether it is z²/2.
    is_quadratic = False
    #: Whether it has degree 1 and is positive off zero, so that a large weight holds z there.
    is_norm = False
    #: The power of c by which it grows when z is multiplied by c > 0, if there is one.
    degree: float | None = None
    #: The size of an entry beyond which it is linear in that entry, if there is one.
    tails: Any = None
    #: Whether it is zero where `constraints` hold, and infinite elsewhere.
    is_constraint = False
    #: Whether it stays the same when one number is added to all entries.
    ignores_shift = False
    #: The variance of its slope at any continuous errors, if that does not depend on their law.
    slope_variance: float | None = None
    #: What its expression needs beyond a linear program. An atom that says so is also `rescaled`
    #: for the back ends; any other is given to Clarabel as it stands.
    cones: frozenset[str] | None = None
    #: The part of a user's expression that keeps it from the hand-written solvers, if any does.
    obstacle: str | None = None

    def expression(self, z: Expression) -> Expression:
        raise NotImplementedError

    def value(self, z: Array) -> Array:
        raise NotImplementedError

    def slope(self, z: Array) -> Array:
        """The derivative of `value`; at a kink, the middle of the subdifferential."""
        raise NotImplementedError

    def curvature(self, z: Array) -> Array:
        """The derivative of `slope`, where it has one."""
        raise NotImplementedError

    def formulate(self, z: Expression, weights: Array) -> Expression:
        """The weighted atom, as a scalar expression."""
        return cp.sum(self.expression(z) @ weights)

    def constraints(self, z: Expression) -> list[Any]:
        return []

    def rescaled(self, size: Array, weights: Array, most: float) -> tuple[Atom, Array, Array]:
        """The atom of z / unit, its weights and that unit, for entries of about this size.

        No entry of size 1 should cost far more than ``most`` in the new units.
        """
        assert self.degree is not None
        if self.degree > 1:
            size = np.minimum(size, np.maximum(weights, 1e-200) ** (-1 / self.degree))
        return self, weights * size**self.degree, size

    def total(self, z: Array, weights: Array) -> Array:
        """The weighted atom, for each member of a batch."""
        return np.vecdot(self.value(z), weights)

    def loss(self, residuals: Array, slopes: Array, weights: Array) -> Array:
        """`total` as a loss, which may depend on the slopes too."""
        return self.total(residuals, weights)

    def lifted(self) -> tuple[Atom, Matrix, Array]:
        """If `loss` is its own: that as an atom of the residuals and of ``matrix @ slopes + b``."""
        raise NotImplementedError

    def for_slopes(self, factors: Array) -> Self:
        """The same loss, where the slopes are divided by these factors."""
        return self

    def best_shift(self, z: Array, weights: Array) -> Array | float:
        """The number, or one for each level, whose removal from all entries costs least."""
        raise NotImplementedError

    def gradient(self, z: Array, weights: Array) -> Array:
        """The derivative of `total`."""
        return weights * self.slope(z)

    def hessian_diagonal(self, z: Array, weights: Array) -> Array:
        return weights * self.curvature(z)

    def hessian_rows(self, z: Array, weights: Array, Z: Matrix) -> tuple[Matrix, Array]:
        """Rows, and their weights, whose Gram matrix is ``Z' H Z`` for the Hessian H of `total`."""
        return Z, self.hessian_diagonal(z, weights)

    def evaluator(self, z: Array, weights: Array, gradient: Array) -> Callable[[], float]:
        """A function that returns `total` at whatever z then holds, and fills in its gradient."""

        def evaluate() -> float:
            gradient[:] = self.gradient(z, weights)
            return float(self.total(z, weights))

        return evaluate

    def prox(self, v: Array, weights: Array, step: Array | float) -> Array:
        """The x that minimises ``total(x, weights) + Σ (x − v)² / (2 · step)``, for one vector v.

        Only an entrywise atom is given a step for each entry.
        """
        raise NotImplementedError

    def prox_derivative(self, v: Array, weights: Array, step: float, directions: Array) -> Array:
        """How `prox` changes along each row of ``directions``: by default, by differences."""
        point = self.prox(v, weights, step)
        size = 1e-4 * np.abs(v - point).max() + 1e-10 * np.abs(v).max() or 1e-100
        lengths = np.abs(directions).max(axis=1, keepdims=True)
        moves = size / np.where(lengths > 0, lengths, 1)
        moved = [self.prox(row, weights, step) for row in v + moves * directions]
        return (np.array(moved) - point) / moves

    def compiled(self, size: int) -> Compiled:
        """The proximal map on so many rows, as `proximal.envelope` runs it."""
        return Compiled(INTERPRETED)

    def metric(self, wanted: Array) -> Array:
        """The multiples of the penalty parameter, nearest to these, that its map can take."""
        return wanted if self.is_entrywise else np.full(len(wanted), np.exp(np.log(wanted).mean()))

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        """The Fenchel-Young gap f(z) + f*(u) − u·z or a bound above it, which may be infinite.

        `verify` rests on it, so it must not use the proximal map. It should be free of
        cancellation: a far entry whose u is its slope must add exactly nothing.
        """
        raise NotImplementedError

    def dual_norm(self, u: Array) -> Array:
        """Of a norm: for each weight, the least at which u is a subgradient at zero."""
        raise NotImplementedError

    def dual_guess(self, z: Array, weights: Array, proposal: Array | None) -> Array:
        """A u at which the conjugate should be finite: the gradient, or one near a proposal."""
        if self.is_smooth:
            return self.gradient(z, weights)
        if proposal is None:
            return np.zeros(len(z))
        if not (self.is_norm and self.has("dual_norm")):
            return proposal
        sizes = self.dual_norm(proposal)
        shares = np.divide(weights, sizes, out=np.ones(len(sizes)), where=sizes > weights)
        return proposal * self.per_row(shares)

    def per_row(self, weights: Array) -> Array:
        """For each row of z, the weight that applies to it."""
        return weights

    def summands(self, rows: Array, weights: Array) -> list[tuple[Atom, Matrix, Array]]:
        """As a loss on some rows, of these weights: plain atoms, each of a matrix times their z."""
        return [(self.take(rows), sparse.eye_array(len(rows), format="csr"), weights)]

    def count(self, size: int) -> int:
        """The number of terms that it sums over so many rows."""
        return size

    def take(self, rows: Array) -> Self:
        """An entrywise atom on some of its rows."""
        return self

    def has(self, part: str) -> bool:
        """Whether it defines one of the optional methods."""
        return getattr(type(self), part) is not getattr(Atom, part)

    @property
    def is_opaque(self) -> bool:
        """Whether CVXPY's route must show it all of its argument, in its own units."""
        return self.cones is None

    @property
    def has_prox(self) -> bool:
        return self.has("compiled") or self.has("prox")
