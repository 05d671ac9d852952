"""A program rewritten in numbers of size 1, which are all that a back end can be trusted with.

The unknown is the step from a centre, in units of ``size``, and the objective is in units of
``cost``. Two kinds of number stay out of range in any units, and are cut:

- A row far from its kink or its bound, such as an outlier's, is moved to `HORIZON`. Only its side
  matters, so the answer stands if the row has stayed on that side.
- A weight of an absolute value above `STEEPEST` is lowered to it. The answer stands if the entry
  is zero, since a greater weight would keep it there.

A frame is a guess: the answer found in it shows whether a wider or a finer one is needed.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from convexreg.atoms import Atom
from convexreg.core.types import Array
from convexreg.solvers.cvxpy.program import Program, Term

HORIZON = 1e3
CAP = 1e3
STEEPEST = 1e6
#: An objective further than this factor from its unit is minimised again in a better one.
FALL = 3e-3
#: The most steps by which one frame is finer than the last.
MAX_STEPS = 100


class Frame(NamedTuple):
    """An origin for the unknowns, their unit, and the objective's."""

    centre: Array
    size: float
    cost: float
    #: The least size worth refining to.
    least: float
    #: Whether ``size`` has been lowered to that of small residuals.
    is_refined: bool = False
    #: No weight is lowered below this, in the program's units of cost, since that was too low.
    least_cap: float = 0.0


def first_frame(program: Program, centre: Array, spread: float) -> Frame:
    """The units of the loss at a point, or of the step from it to the constraints."""
    z, size = program.at(centre), spread
    for term in (term for term in program.loss[:1] if term.weights.any()):
        residuals = np.abs(z[term.rows[: len(term.weights)]])
        if term.atom.is_opaque:
            size = max(size, np.median(residuals))
        elif term.atom.tails is None:
            size = max(size, np.sqrt(np.average(residuals**2, weights=term.weights)))
        else:
            size = max(size, np.median(residuals), np.minimum(residuals, term.atom.tails).mean())
    for term in program.terms:
        if term.atom.is_constraint and term.is_divisible:
            rows = term.rows[program.reach[term.rows] > 0]
            size = (term.violation(z[rows]) / program.reach[rows]).max(initial=size)
    # A user's loss may be a difference of numbers near 1, whose rounding errors come early.
    least = 1e-3 if any(term.atom.is_opaque for term in program.loss) else 1e-8
    return Frame(centre, size, loss_at_size(program, z, size) or size, least * spread)


def loss_at_size(program: Program, z: Array, size: float) -> float:
    """The loss if the residuals were ±size, and the other rows as in z."""
    total = 0.0
    for term in program.loss:
        count = len(term.weights)
        trial = np.maximum(np.abs(z), size * program.reach)
        for sign in -1, 1:
            trial[term.rows[:count]] = sign * size
            total += term.magnitude(trial) / 2
    return total


def shrinking_step(program: Program, z: Array, size: float) -> float:
    """A factor of 10 in the residuals, or less if that changes the loss over a hundredfold."""
    with np.errstate(all="ignore"):
        growth = np.divide(loss_at_size(program, z, size), loss_at_size(program, z, size / 1.1))
    return 100 ** (np.log(1.1) / np.log(growth)) if 1.25 < growth < np.inf else 10.0


def has_linear_tails(term: Term) -> bool:
    return term.is_divisible and term.atom.tails is not None and term.groups is None


def along_linear_tails(atom: Atom, z: Array, edge: float) -> Array:
    """z, with entries beyond the edge moved to it where a user's function is linear that far."""
    far = np.abs(z) > edge
    if not far.any():
        return z
    near = np.clip(z, -edge, edge)
    with np.errstate(all="ignore"):
        inner, middle, outer = atom.value(np.stack([near / 2, near, 2 * z]))
        first, second = (middle - inner) / (near / 2), (outer - middle) / (2 * z - near)
        # A convex function whose two secants agree is linear under both.
        return np.where(far & (np.abs(second - first) <= 1e-11 * np.abs(first)), near, z)


class Scaled:
    """Minimise ``linear @ x`` plus terms of v, where ``matrix @ x + offset == shrink * v``.

    A user's atom acts on ``units * v``, and is divided by ``cost``.
    """

    def __init__(self, program: Program, frame: Frame) -> None:
        self.program, self.frame = program, frame
        self.linear = program.linear * (frame.size / frame.cost)
        self.z = program.at(frame.centre)
        self.cap = max(STEEPEST, frame.least_cap / frame.cost)
        #: The size of each of the program's rows, and of its v.
        self.sizes, self.units = np.ones((2, len(self.z)))
        self.moved, self.capped = np.zeros((2, len(self.z)), bool)
        terms = [
            self.scale(term, index < len(program.loss)) for index, term in enumerate(program.terms)
        ]

        self.rows = np.concatenate([term.rows for term in terms] or [np.zeros(0, int)])
        ends = np.cumsum([len(term.rows) for term in terms])
        self.terms = [
            term._replace(rows=np.arange(end - len(term.rows), end))
            for term, end in zip(terms, ends, strict=True)
        ]
        self.sizes, self.units = self.sizes[self.rows], self.units[self.rows]
        self.matrix = program.matrix[self.rows]
        self.matrix.data *= (frame.size / self.sizes)[self.matrix.indices]
        self.offset = self.z[self.rows] / self.sizes
        self.shrink = self.units / self.sizes

    def scale(self, term: Term, is_loss: bool) -> Term:
        """Choose the sizes of a term's rows, and return the term in those units."""
        atom, rows, cost = term.atom, term.rows, self.frame.cost
        size = self.frame.size * term.largest(self.program.reach)
        if is_loss:
            # Only a row far out in X is larger than the others.
            residuals = size[: len(term.weights)]
            residuals[:] = np.maximum(residuals / HORIZON, self.frame.size)
        if has_linear_tails(term):
            size = np.where(size > 0, size, np.abs(self.z[rows]))
            edge = HORIZON * size + atom.tails
            self.move(rows, np.clip(self.z[rows], -edge, edge))
        else:
            if atom.is_opaque and atom.is_entrywise and is_loss:
                self.move(rows, along_linear_tails(atom, self.z[rows], HORIZON * self.frame.size))
            size = np.maximum(size, np.abs(term.entries(self.z)))
        size[size == 0] = self.frame.size
        self.sizes[rows] = self.units[rows] = term.per_row(size)

        weights = term.weights
        if not (atom.is_opaque or atom.is_constraint):
            atom, weights, unit = atom.rescaled(size, weights / cost, CAP)
            self.units[rows] = term.per_row(unit)
            if atom.is_norm:
                self.capped[rows] = term.per_row(weights > self.cap)
                weights = np.minimum(weights, self.cap)
        return Term(atom, rows, weights, term.groups)

    @cached_property
    def gains(self) -> Array:
        """For each row, the weight of its absolute value where that exceeds 1, and otherwise 1."""
        gains = np.ones(len(self.offset))
        for term in self.terms:
            if term.atom.is_norm and not term.atom.is_opaque:
                gains[term.rows] = term.per_row(np.maximum(term.weights, 1))
        return gains

    def move(self, rows: Array, z: Array) -> None:
        self.moved[rows], self.z[rows] = z != self.z[rows], z

    def point(self, x: Array) -> Array:
        return self.frame.centre + self.frame.size * x

    def duals(self, duals: Array) -> Array:
        """The derivative of the program's objective in each of its rows."""
        found = np.zeros(len(self.z))
        found[self.rows] = duals * self.frame.cost / self.sizes
        return found

    def values(self, x: Array, limit: float = np.inf) -> Array:
        """Each part of the scaled objective at x, with entries on linear tails cut at a limit."""
        v = (self.matrix @ x + self.offset) / self.shrink
        values = [float(self.linear @ x)]
        for term in self.terms:
            if term.atom.is_opaque:
                values.append(term.value(v * self.units) / self.frame.cost)
            else:
                values.append(
                    term.value(np.clip(v, -limit, limit) if has_linear_tails(term) else v)
                )
        return np.array(values)

    def objective(self, x: Array) -> float:
        return self.values(x).sum()

    def wider_frame(self, x: Array) -> Frame | None:
        """None if the numbers that were cut made no difference to the answer."""
        step, (_, size, cost, least, is_refined, cap) = self.matrix @ x, self.frame
        if np.abs(step[self.moved[self.rows]]).max(initial=0) > HORIZON / 2:
            if is_refined:
                # The cost was measured and stays. This size was too small, so it must not return.
                return Frame(self.point(x), 30 * size, cost, 30 * size, True, cap)
            size *= HORIZON
            cost = max(cost, loss_at_size(self.program, self.z, size))
            return Frame(self.point(x), size, cost, least, False, cap)
        if np.abs((step + self.offset)[self.capped[self.rows]]).max(initial=0) > 1e-12:
            return Frame(self.point(x), size, cost * CAP, least, False, self.cap * cost * CAP)
        return None

    def finer_frame(self, x: Array) -> Frame | None:
        """None if the objective is near enough to its unit for the gap to be a relative one."""
        program, point, (_, size, cost, least, _, cap) = self.program, self.point(x), self.frame
        measured = np.abs(self.values(x, limit=10)).sum()
        if measured > 1 / FALL:
            size = first_frame(program, point, size).size
            return Frame(point, size, cost * measured, least, False, cap)
        if measured > FALL:
            return None
        z, floor = program.at(point), max(least, 1e-12 * np.abs(point).max(initial=0))
        if cost * measured <= loss_at_size(program, z, 1e-4 * floor):
            return None  # A perfect fit.
        step = shrinking_step(program, z, size)
        for _ in range(MAX_STEPS):
            if size <= step * floor or loss_at_size(program, z, size / step) <= cost * measured:
                break
            size /= step
        lower = max(cost * measured, loss_at_size(program, z, size) / 100)
        return (
            Frame(point, size, lower, least, size < self.frame.size or self.frame.is_refined, cap)
            if 0 < lower < 10 * FALL * cost
            else None
        )
