"""A subproblem's loss, penalties and constraints as the rows of one matrix.

A point is θ, followed by the fitted values where the loss would otherwise repeat the rows of Z.
The first rows are then those that tie the fitted values to θ, and otherwise the residuals.
"""

import numpy as np
from scipy import sparse

from convexreg.atoms import Abs, Atom, NonPositive, Square, Zero
from convexreg.core.matrices import dense
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.cvxpy.formulation import Satisfies
from convexreg.solvers.cvxpy.program import Program, Term
from convexreg.solvers.cvxpy.scaling import HORIZON


class Stack:
    """The matrix of a subproblem for given row weights, from which each member's program is cut."""

    def __init__(self, problem: Subproblem, rows: Array) -> None:
        self.problem, self.rows = problem, rows
        design, region = problem.design, problem.region
        #: The data's rows that the loss acts on.
        self.kept = np.flatnonzero((rows > 0) | problem.loss.is_opaque)
        self.summands = problem.loss.summands(self.kept, rows[self.kept])
        repeats = problem.loss.count(len(rows)) != len(rows)
        self.width = design.size + repeats * len(self.kept)
        #: The entries of θ whose column of Z is zero in every row that counts.
        self.unseen = np.append(np.zeros(design.levels, bool), (rows @ abs(design.Z))[1:] == 0)
        self.height = 0
        self.units: Array | float = 1.0
        self.parts: list[tuple[Array, Array, Array, Array]] = []
        self.constraints: list[Term] = []
        self.loss = self.add_repeated_loss() if repeats else self.add_loss()

        identity = sparse.eye_array(design.size, format="coo")
        self.l1, self.ridge = self.add(identity, 0.0), self.add(identity, 0.0)
        self.blocks = [self.add(b.matrix, -b.offset, design.levels) for b in problem.blocks]
        for sign, bound in (-1, region.lower), (1, region.upper):
            if (bounded := np.isfinite(bound)).any():
                picks = identity.tocsr()[bounded]
                self.require(NonPositive(), self.add(sign * picks, -sign * bound[bounded]))
        self.sides = [self.add(b.matrix, -b.offset, design.levels) for b in problem.constraints]
        for block, own in zip(problem.constraints, self.sides, strict=True):
            self.require(block.atom, own)
        for function in region.functions:
            slopes = sparse.eye_array(design.size - design.levels)
            self.require(Satisfies(function), self.add(slopes, 0.0, design.levels))

        values, down, across, self.offset = map(np.concatenate, zip(*self.parts, strict=True))
        self.matrix = sparse.csc_array((values, (down, across)), shape=(self.height, self.width))
        self.parts.clear()

    def add(self, matrix: Matrix, offset: Array | float, first: int = 0) -> Array:
        """Append the rows of a matrix that begins at column ``first``, and return their numbers."""
        matrix = sparse.coo_array(matrix)
        rows = self.height + np.arange(matrix.shape[0])
        offset = np.broadcast_to(np.asarray(offset, float), len(rows))
        self.parts.append((matrix.data, self.height + matrix.row, first + matrix.col, offset))
        self.height += len(rows)
        return rows

    def require(self, atom: Atom, rows: Array) -> None:
        self.constraints.append(Term(atom, rows, np.ones(len(rows))))

    def add_loss(self) -> list[Term]:
        design, loss, kept = self.problem.design, self.problem.loss, self.kept
        Z, y, weights = design.Z[kept], design.y[kept], self.rows[kept]
        if loss.is_quadratic and not sparse.issparse(Z) and len(y) > design.size + 1:
            # The triangular factor has the same sum of squares at every point.
            count = design.size + 1
            weighted = np.sqrt(count * weights)[:, None] * np.column_stack([Z, y])
            factor = np.asarray(np.linalg.qr(weighted, "r"))
            return [Term(loss, self.add(-factor[:, :-1], factor[:, -1]), np.full(count, 1 / count))]
        if loss.has("lifted"):
            atom, matrix, offset = loss.lifted()
            rows = np.append(self.add(-Z, y), self.add(matrix[kept], offset[kept], 1))
            return [Term(atom, rows, weights)]
        if loss.is_opaque:
            # The function may hold a number for each row, so those without weight stay, as zeros.
            Z, y = Z * (weights > 0)[:, None], y * (weights > 0)
        return self.add_summands(-Z, y)

    def add_summands(self, matrix: Matrix, offset: Array) -> list[Term]:
        """The loss, given its residuals as rows."""
        return [
            Term(atom, self.add(picks @ matrix, picks @ offset), weights)
            for atom, picks, weights in self.summands
        ]

    def add_repeated_loss(self) -> list[Term]:
        design, kept = self.problem.design, self.kept
        # A row far out in X has its fitted value in larger units.
        reach = dense(abs(design.Z[kept]).max(axis=1)).ravel()
        self.units = np.maximum(reach / HORIZON, 1)
        fitted = sparse.diags_array(self.units, format="csr")
        link = sparse.hstack([sparse.coo_array(-design.Z[kept][:, 1:]), fitted])
        self.require(Zero(), self.add(link, 0.0, design.levels))
        levels, ones = np.ones((design.levels, 1)), np.ones((len(kept), 1))
        shifts = sparse.kron(sparse.eye_array(design.levels, design.size), ones)
        matrix = sparse.hstack([shifts, sparse.kron(levels, fitted)], format="csr")
        return self.add_summands(-matrix, np.tile(design.y[kept], design.levels))

    def program(self, weights: Weights) -> Program:
        """The program of a batch of one."""
        penalties = [
            Term(Abs(), self.l1, weights.l1[0]),
            Term(Square(), self.ridge, weights.ridge[0]),
        ]
        for block, rows, (strengths,) in zip(
            self.problem.blocks, self.blocks, weights.blocks, strict=True
        ):
            if block.atom.is_quadratic and block.groups is not None:
                penalties.append(Term(block.atom, rows, block.per_row(strengths)))
            else:
                penalties.append(Term(block.atom, rows, strengths, block.groups))
        terms = []
        for term in penalties:
            held = np.isinf(term.weights)
            if held.any():
                rows = term.rows[np.broadcast_to(term.per_row(held), len(term.rows))]
                terms.append(Term(Zero(), rows, np.ones(len(rows))))
                term = term._replace(weights=np.where(held, 0.0, term.weights))
            if term.weights.any():
                terms.append(term.only(term.weights > 0) if term.is_divisible else term)
        linear = np.zeros(self.width)
        if weights.linear is not None:
            linear[: self.problem.design.size] = weights.linear[0]
        return Program(self.matrix, self.offset, linear, self.loss, terms + self.constraints)

    def complete(self, theta: Array) -> Array:
        """The point of θ."""
        point = np.zeros(self.width)
        point[: len(theta)] = theta
        point[len(theta) :] = -(self.matrix @ point)[: self.width - len(theta)] / self.units
        return point

    def multipliers(self, duals: Array) -> list[Array]:
        """The part of the program's duals that belongs to each block and linear constraint."""
        return [duals[rows] for rows in (*self.blocks, *self.sides)]

    def loss_duals(self, theta: Array, duals: Array) -> Array:
        """The weighted loss's derivative in each residual, given the program's in each row."""
        design, loss = self.problem.design, self.problem.loss
        if loss.is_quadratic:
            return self.rows * design.residuals(theta[None])[0]
        found = np.zeros((design.levels, len(self.rows)))
        pairs = zip(self.loss, self.summands, strict=True)
        each = [duals[term.rows[: picks.shape[0]]] @ picks for term, (_, picks, _) in pairs]
        found[:, self.kept] = np.sum(each, axis=0).reshape(design.levels, -1)
        return found if design.levels > 1 else found[0]
