"""The linear part of an expression's tree, as a map of the variables and of its other nodes."""

from array import array
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from convexreg.core.matrices import dense
from convexreg.core.types import Array, Expression, Matrix

#: The most entries of a map.
MAX_ENTRIES = 30_000_000
#: CVXPY's atoms that only pick, repeat and arrange entries.
ARRANGING = {
    *("index", "special_index", "reshape", "transpose", "Promote", "broadcast_to", "conj"),
    *("Hstack", "Vstack", "Concatenate", "diag_vec", "diag_mat", "upper_tri"),
    *("nonneg_wrap", "nonpos_wrap"),
}


class Untraceable(Exception):
    """An expression has a part that only CVXPY can minimise. The message names it."""


class Affine(NamedTuple):
    """Entry i is ``values[i] @ x[columns[i]] + offset[i]``, with the entries in C order.

    Rows of one width make the small maps that a tree is full of far cheaper than sparse matrices.
    """

    columns: Array
    values: Array
    offset: Array

    @classmethod
    def constant(cls, offset: Array) -> Affine:
        return cls(np.zeros((offset.size, 0), np.intp), np.zeros((offset.size, 0)), offset.ravel())

    @classmethod
    def identity(cls, first: int, size: int) -> Affine:
        return cls(np.arange(first, first + size)[:, None], np.ones((size, 1)), np.zeros(size))

    @classmethod
    def stack(cls, parts: list[Affine]) -> Affine:
        offset = np.concatenate([part.offset for part in parts])
        shape = _checked(len(offset), max(part.columns.shape[1] for part in parts))
        columns, values, end = np.zeros(shape, np.intp), np.zeros(shape), 0
        for part in parts:
            place = slice(end, end := end + len(part.offset)), slice(part.columns.shape[1])
            columns[place], values[place] = part.columns, part.values
        return cls(columns, values, offset)

    def take(self, rows: Array) -> Affine:
        _checked(len(rows), self.columns.shape[1])
        return Affine(self.columns[rows], self.values[rows], self.offset[rows])

    def scaled(self, factors: Any) -> Affine:
        values = self.values * np.reshape(factors, (-1, 1))
        return Affine(self.columns, values, self.offset * factors)

    def plus(self, other: Affine) -> Affine:
        offset = self.offset + other.offset
        if np.array_equal(self.columns, other.columns):
            return Affine(self.columns, self.values + other.values, offset)
        return Affine(
            np.hstack([self.columns, other.columns]), np.hstack([self.values, other.values]), offset
        )

    def sums(self, members: Array) -> Affine:
        """The sum of the entries that each row of ``members`` lists."""
        columns, values, offset = (part[members].reshape(len(members), -1) for part in self)
        return Affine(columns, values, offset.sum(axis=1))

    def matrix(self, width: int) -> Matrix:
        starts = np.arange(len(self.offset) + 1) * self.columns.shape[1]
        parts = self.values.flatten(), self.columns.flatten(), starts
        matrix = sparse.csr_array(parts, shape=(len(self.offset), width))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def through(self, matrix: Matrix) -> Affine:
        """``matrix @ self``."""
        product = sparse.csr_array(matrix) @ self.matrix(self.columns.max(initial=0) + 1)
        counts = np.diff(product.indptr)
        filled = np.arange(_checked(len(counts), counts.max())[1]) < counts[:, None]
        columns, values = np.zeros(filled.shape, np.intp), np.zeros(filled.shape)
        columns[filled], values[filled] = product.indices, product.data
        return Affine(columns, values, matrix @ self.offset)


def _checked(rows: int, width: int) -> tuple[int, int]:
    if rows * width > MAX_ENTRIES:
        raise Untraceable(f"a linear map of more than {MAX_ENTRIES:,} entries")
    return rows, width


def kind_of(node: Expression) -> str:
    return type(node).__name__.removesuffix("Approx")


def numbers_of(node: Expression, shape: tuple[int, ...]) -> Array:
    """A constant node's entries, broadcast to a shape and flattened."""
    return np.broadcast_to(np.asarray(dense(node.value), float), shape).ravel()


def members_of(node: Expression) -> Array:
    """For each entry of a reduction, a row of the entries of its argument that it reduces."""
    entries, axis = np.arange(node.args[0].size), getattr(node, "axis", None)
    if axis is not None:
        axes = np.atleast_1d(axis)
        entries = np.moveaxis(entries.reshape(node.args[0].shape), axes, range(-len(axes), 0))
    return entries.reshape(node.size, -1)


class Reader:
    """Reads nodes as maps of some variables. Each nonlinear node becomes further columns."""

    def __init__(self, variables: list[Expression]) -> None:
        self.width = 0
        #: Each variable and nonlinear node, with its first column, by its identity.
        self.leaves: dict[int, tuple[Expression, int]] = {}
        self.firsts = array("q")
        for variable in variables:
            self.leaf(variable)
        #: The number of columns that are variables'.
        self.free = self.width

    def leaf(self, node: Expression) -> Affine:
        if id(node) not in self.leaves:
            self.leaves[id(node)] = node, self.width
            self.firsts.append(self.width)
            self.width += node.size
        return Affine.identity(self.leaves[id(node)][1], node.size)

    def nonlinear(self, read: Affine) -> list[tuple[Expression, int]]:
        """The nonlinear nodes on which a map depends, each with its first column."""
        columns = read.columns[(read.values != 0) & (read.columns >= self.free)]
        owners = np.unique(np.searchsorted(self.firsts, columns, "right")) - 1
        found = list(self.leaves.values())
        return [found[k] for k in owners]

    def read(self, node: Expression, shape: tuple[int, ...] | None = None) -> Affine:
        """A node, broadcast to a shape if one is given."""
        if shape is not None and shape != node.shape:
            entries = np.arange(node.size).reshape(node.shape)
            return self.read(node).take(np.broadcast_to(entries, shape).ravel())
        if isinstance(node, cp.Variable):
            return self.leaf(node)
        if node.is_constant():
            return Affine.constant(numbers_of(node, node.shape))
        if (plainer := rewritten(node)) is not None:
            return self.read(plainer)
        kind, args = kind_of(node), node.args
        if kind in ARRANGING:
            return self._arranged(node)
        match kind:
            case "AddExpression":
                parts = [self.read(arg, node.shape) for arg in args]
                if sum(not arg.is_constant() for arg in args) <= 2:
                    return reduce(Affine.plus, parts)
                return Affine.stack(parts).sums(
                    np.arange(len(parts) * node.size).reshape(-1, node.size).T
                )
            case "NegExpression":
                return self.read(args[0]).scaled(-1.0)
            case "Sum":
                return self.read(args[0]).sums(members_of(node))
            case "multiply":
                factor, other = args if args[0].is_constant() else args[::-1]
                return self.read(other, node.shape).scaled(numbers_of(factor, node.shape))
            case "DivExpression" if args[1].is_constant():
                return self.read(args[0], node.shape).scaled(1 / numbers_of(args[1], node.shape))
            case "MulExpression" if args[0].ndim == args[1].ndim == 1:
                return self.read(cp.sum(cp.multiply(*args)))
            case "MulExpression" if args[1].ndim == 1 and args[0].is_constant():
                return self.read(args[1]).through(args[0].value)
        is_linear = isinstance(node, cp.atoms.affine.affine_atom.AffAtom)
        return self._differentiated(node) if is_linear else self.leaf(node)

    def _arranged(self, node: Expression) -> Affine:
        """Let the node arrange the numbers of its arguments' entries. Number 0 is a zero."""
        ends = np.cumsum([1, *(arg.size for arg in node.args)])
        pairs = zip(node.args, ends, strict=False)
        numbers = [first + np.arange(arg.size).reshape(arg.shape) for arg, first in pairs]
        places = np.ravel(dense(node.numeric(numbers))).astype(np.intp)
        parts = [Affine.constant(np.zeros(1)), *map(self.read, node.args)]
        return Affine.stack(parts).take(places)

    def _differentiated(self, node: Expression) -> Affine:
        """Any other linear atom, from CVXPY's own Jacobian of it, which is in Fortran's order."""
        args = [
            arg if arg.is_constant() else cp.Variable(arg.shape, value=np.zeros(arg.shape))
            for arg in node.args
        ]
        copy = node.copy(args)
        total, jacobians = Affine.constant(numbers_of(copy, node.shape)), copy.grad
        rows = np.arange(node.size).reshape(node.shape, order="F").ravel()
        for arg, variable in zip(node.args, args, strict=True):
            if variable is not arg:
                entries = np.arange(arg.size).reshape(arg.shape).ravel("F")
                jacobian = sparse.csr_array(jacobians[variable].reshape(arg.size, node.size)).T
                total = total.plus(self.read(arg).take(entries).through(jacobian).take(rows))
        return total


def rewritten(node: Expression) -> Expression | None:
    """The same node in fewer kinds of atom, if it has such a form."""
    args = node.args
    along = {name: getattr(node, name, None) for name in ("axis", "keepdims")}
    match kind_of(node):
        case "abs" if args[0].is_nonneg():
            return args[0]
        case "abs" if args[0].is_nonpos():
            return -args[0]
        case "norm1":
            return cp.sum(cp.abs(args[0]), **along)
        case "norm_inf":
            return cp.max(cp.abs(args[0]), **along)
        case "min":
            return -cp.max(-args[0], **along)
        case "minimum":
            return -cp.maximum(*(-arg for arg in args))
        case "quad_over_lin" if args[1].is_constant():
            return cp.sum(cp.square(args[0]), **along) / args[1].value
        case "QuadForm" if args[1].is_constant():
            sign = np.sign(np.trace(matrix := dense(args[1].value)))
            factor, pivots, rank, _ = linalg.lapack.dpstrf(sign * matrix)
            root = sparse.csr_array(np.triu(factor[: max(rank, 1)]))
            return sign * cp.sum(cp.square(root @ cp.vec(args[0], order="C")[pivots - 1]))
    return None
