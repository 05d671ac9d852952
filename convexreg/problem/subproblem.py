"""The convex subproblem: all that a solver sees.

A point θ has ``levels`` intercepts followed by p slopes. One member of a batch minimises::

    Σ_i rows_i · loss(y_i − Z_i θ)
      + Σ_j l1_j |θ_j| + ridge_j θ_j² / 2 + linear_j θ_j
      + Σ_blocks Σ_e weight_e · atom(entry_e(θ))             over θ in the region.

`Subproblem` holds what a path or a majorize-minimize loop never changes, so that a solver can
factor it once. `Weights` holds the rest, for a whole batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms import Atom, NonPositive, Norms, Zero
from convexreg.core.errors import SolveError
from convexreg.core.matrices import scale_rows
from convexreg.core.norms import group_norms
from convexreg.core.types import Array, Expression, Matrix


@dataclass(eq=False)
class Design:
    """The data of a subproblem. Nobody writes to its arrays.

    ``Z`` is n by 1 + p, float64, Fortran-ordered or a ``csc_array`` with sorted indices. Its first
    column multiplies the intercept; it is all ones unless the rows were whitened. The others are
    of size about 1, and centred unless that would fill them in; a constant one is exactly zero.
    ``y`` is centred but keeps its units, as θ does: ``spread`` is its typical size, positive and
    untouched by outliers, and every tolerance is relative to it.
    """

    Z: Matrix
    y: Array
    spread: float
    #: Intercepts: more than one only under a check loss with that many levels.
    levels: int = 1
    #: If centring took a large offset from any column, each one's size in the units of Z.
    offsets: Array | None = None
    #: The function that whitened the rows, if one did. It takes a matrix with a row for each.
    mix: Callable[[Array], Array] | None = None
    #: The designs of the outputs whose rows it stacks, if it does.
    parts: tuple[Design, ...] = field(default=(), init=False)

    @property
    def size(self) -> int:
        """The length of θ."""
        return self.levels + self.Z.shape[1] - 1

    def generic_point(self) -> Array:
        """A batch of one, with entries of the size of y in no pattern that a penalty could miss."""
        return self.spread * np.cos(np.arange(self.size) ** 2)[None]

    def transposed(self, duals: Array) -> Array:
        """``duals @ Z``."""
        return duals @ self.Z

    def residuals(self, theta: Array) -> Array:
        """For a batch of points: batch by n, or batch by levels by n."""
        shared = theta[:, self.levels - 1 :]
        Z = self.Z
        if shared.shape[1] > 64:
            live = np.flatnonzero(shared.any(axis=0))
            if 4 * len(live) < shared.shape[1]:
                shared, Z = shared[:, live], Z[:, live]
        residuals = (Z @ shared.T).T if sparse.issparse(Z) else shared @ Z.T
        np.subtract(self.y, residuals, out=residuals)
        if self.levels == 1:
            return residuals
        shift = theta[:, self.levels - 1, None] - theta[:, : self.levels]
        return residuals[:, None, :] + shift[:, :, None]


@dataclass(eq=False)
class Block:
    """A penalty that is not separable: an atom of ``z = matrix @ slopes − offset``.

    With ``groups``, the atom acts on the Euclidean norms of ``z[groups[g]:groups[g + 1]]``, and
    ``matrix`` is a ``csr_array`` that only picks and scales slopes, with no offset. The atom is
    then a power of the norms, and groups may overlap. Without, ``matrix`` is dense or CSR.
    """

    atom: Atom
    matrix: Matrix
    offset: Array | float = 0.0
    groups: Array | None = None
    #: The shape in which a user's expression sees z, unless it is a vector.
    form: tuple[int, ...] | None = None

    @cached_property
    def function(self) -> Atom:
        """The block as an atom of z itself."""
        return self.atom if self.groups is None else Norms(self.groups, self.atom.degree or 1.0)

    @cached_property
    def picks(self) -> bool:
        """Whether each row of z is a multiple of one slope."""
        matrix = self.matrix
        is_single = (
            sparse.issparse(matrix)
            and matrix.format == "csr"
            and (matrix.indptr[1:] - matrix.indptr[:-1] == 1).all()
        )
        return bool(is_single and matrix.data.all() and not np.count_nonzero(self.offset))

    @cached_property
    def is_disjoint(self) -> bool:
        """Whether, besides, no slope is picked twice."""
        return bool(self.picks and np.bincount(self.matrix.indices).max(initial=0) <= 1)

    @cached_property
    def touched(self) -> Array:
        """Whether it depends on each slope."""
        return abs(self.matrix).sum(axis=0) > 0

    def entries(self, slopes: Array) -> Array:
        """What the atom acts on, for a batch of slopes."""
        matrix = self.matrix
        if self.groups is None:
            return (matrix @ slopes.T).T - self.offset
        return group_norms(slopes, matrix.indices, matrix.data, matrix.indptr[self.groups])

    def per_row(self, values: Array) -> Array:
        """A value for each entry, repeated for the rows of the matrix that make up that entry."""
        return self.function.per_row(values)


class Linear(NamedTuple):
    """The two sides of constraints on the slopes. Each row of ``A`` has norm 1.

    Only the inequalities of several outputs may be sparse, and solvers get dense rows of those.
    """

    A: Matrix
    b: Array


def linear_sides(sides: list[tuple[Matrix, Array]], is_equality: bool) -> Linear | None:
    """Several constraints as one, without the rows that are zero."""
    if not sides:
        return None
    matrices, b = [A for A, _ in sides], np.concatenate([b for _, b in sides])
    if any(map(sparse.issparse, matrices)):
        A = sparse.vstack(list(map(sparse.csr_array, matrices)), "csr")
    else:
        A = np.vstack(matrices)
    norms = np.sqrt((A * A).sum(axis=1))
    used = norms > 0
    if (b[~used] != 0 if is_equality else b[~used] < 0).any():
        raise SolveError("The constraints are infeasible: a row of A is zero, and its b is not.")
    if not used.any():
        return None
    A = scale_rows(A[used], 1 / norms[used]) if sparse.issparse(A) else A[used] / norms[used, None]
    return Linear(A, b[used] / norms[used])


@dataclass(eq=False)
class Region:
    """The feasible set. The bounds have an entry for each of θ, infinite for the intercepts."""

    lower: Array
    upper: Array
    #: ``A @ slopes == b``. The rows may be dependent.
    equality: Linear | None = None
    #: ``A @ slopes <= b``.
    inequality: Linear | None = None
    #: Users' functions from the slopes' expression to a list of CVXPY constraints.
    functions: tuple[Callable[[Expression], list[Any]], ...] = ()

    @cached_property
    def is_box(self) -> bool:
        return self.equality is None and self.inequality is None and not self.functions

    @property
    def has_bounds(self) -> bool:
        return bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    def is_fixed(self, theta: Array) -> Array:
        """Which entries are exactly at zero or at a bound."""
        return (theta == 0) | (theta == self.lower) | (theta == self.upper)

    def contains(self, theta: Array, design: Design) -> Array:
        """Whether each point meets the constraints, to within rounding and solvers' tolerances."""
        inside: Any = ((theta >= self.lower) & (theta <= self.upper)).all(axis=1)
        if self.is_box:
            return inside
        slopes = theta[:, design.levels :]
        slack = 1e-7 * (design.spread + np.abs(slopes).max(axis=1, keepdims=True))
        if self.equality is not None:
            inside &= (np.abs(slopes @ self.equality.A.T - self.equality.b) <= slack).all(axis=1)
        if self.inequality is not None:
            inside &= (slopes @ self.inequality.A.T - self.inequality.b <= slack).all(axis=1)
        for function in self.functions:
            for member, point in enumerate(slopes):
                inside[member] &= _satisfies(function, point, slack[member, 0])
        return inside


def _satisfies(function: Callable[[Expression], list[Any]], point: Array, slack: float) -> bool:
    constraints = function(cp.Constant(point))
    if not any(constraint.variables() for constraint in constraints):
        sizes = [max(np.abs(side.value).max() for side in each.args) for each in constraints]
        pairs = zip(constraints, sizes, strict=True)
        return all(np.max(each.violation()) <= 1e-6 * size + 1e-9 for each, size in pairs)
    # The function has variables of its own, so look for the nearest point that it allows.
    move = cp.Variable(len(point))
    nearest = cp.Problem(cp.Minimize(cp.norm_inf(move)), function(point + 1e7 * slack * move))
    return nearest.solve(cp.CLARABEL) <= 1e-7


class Weights(NamedTuple):
    """The weights of a batch of subproblems. Nobody writes to these arrays.

    Each is C-ordered float64, with a row for each member or one row that all share. All but
    ``linear`` are non-negative. An infinite ``l1`` or block weight holds its entry at zero: that
    is also how a model without an intercept, or with a pairwise loss, is written. Row weights may
    be zero, and sum to about 1.
    """

    rows: Array
    l1: Array
    ridge: Array
    blocks: tuple[Array, ...] = ()
    linear: Array | None = None

    @property
    def size(self) -> int:
        """The number of members."""
        linear = () if self.linear is None else (self.linear,)
        return max(map(len, (self.rows, self.l1, self.ridge, *self.blocks, *linear)))

    def of(self, place: int) -> Array:
        """The weights of a block, or at place -1 of the loss."""
        return self.rows if place < 0 else self.blocks[place]

    def take(self, members: Any) -> Weights:
        """The batch of some members, given as a list, a mask or a slice."""
        if isinstance(members, slice) and members.indices(size := self.size) == (0, size, 1):
            return self

        def cut(weights: Array) -> Array:
            return weights if len(weights) == 1 else weights[members]

        linear = None if self.linear is None else cut(self.linear)
        blocks = tuple(map(cut, self.blocks))
        return Weights(cut(self.rows), cut(self.l1), cut(self.ridge), blocks, linear)


@dataclass(eq=False)
class Subproblem:
    """The part of a subproblem that every member of every batch shares."""

    design: Design
    loss: Atom
    blocks: tuple[Block, ...]
    region: Region
    #: Room for what is derived from this problem, and lives as long as it does.
    memory: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def constraints(self) -> tuple[Block, ...]:
        """The linear inequalities and equalities, as blocks."""
        pairs = (NonPositive(), self.region.inequality), (Zero(), self.region.equality)
        return tuple(Block(atom, *sides) for atom, sides in pairs if sides is not None)

    def argument(self, place: int, theta: Array) -> Array:
        """What a block's atom acts on at a batch of points, or at place -1 the loss."""
        if place < 0:
            return self.design.residuals(theta)
        return self.blocks[place].entries(theta[:, self.design.levels :])

    def objective(self, theta: Array, weights: Weights) -> Array:
        """Each member's objective at its point, regardless of the region and of held entries."""
        slopes = theta[:, self.design.levels :]
        residuals = self.design.residuals(theta)
        total = self.loss.loss(residuals, slopes, weights.rows)
        total = total + np.vecdot(np.abs(theta), finite(weights.l1))
        total += np.vecdot(theta * theta, weights.ridge) / 2
        if weights.linear is not None:
            total += np.vecdot(theta, weights.linear)
        for block, strengths in zip(self.blocks, weights.blocks, strict=True):
            total += block.atom.total(block.entries(slopes), finite(strengths))
        return total


def side_by_side(*parts: Array) -> Array:
    """Several weights of a batch as one: a row for each member, or one if all parts are shared."""
    members = max(map(len, parts))
    return np.hstack([np.broadcast_to(part, (members, part.shape[1])) for part in parts])


def finite(weights: Array) -> Array:
    """The weights with zero for each infinite one, whose entry is held and so costs nothing."""
    return np.where(np.isinf(weights), 0.0, weights)
