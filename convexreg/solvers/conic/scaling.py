"""A program rewritten in numbers of size 1, which are all that a back end can be trusted with.

The unknown is the step from a centre, in units of ``size``, and the objective is in units of
``cost``. Two kinds of number stay out of range in any units, and are cut:

- A row far from its kink or its bound, such as an outlier's, is moved to `HORIZON`. Only its side
  matters, so the answer stands if the row has stayed on that side.
- A weight of an absolute value above `CAP` is lowered to it. The answer stands if the entry is
  zero, since a greater weight would keep it there.

A frame is a guess: the answer found in it shows whether a wider or a finer one is needed.
"""

from typing import NamedTuple

import numpy as np

from convexreg.core.atoms import Abs, Check, Custom, CustomTotal, Huber, Power, Square
from convexreg.core.types import Array
from convexreg.solvers.conic.formulation import NonPositive, Quotient, Zero
from convexreg.solvers.conic.program import CONSTRAINTS, USERS, Program, Term, violation

HORIZON = 1e3
CAP = 1e3
#: An objective further than this factor from its unit is minimised again in a better one.
FALL = 3e-3
#: Atoms that are linear far from zero.
LINEAR_TAILS = (Abs, Check, Huber)


class Frame(NamedTuple):
    centre: Array
    size: float
    cost: float
    #: The least size worth refining to.
    least: float


def first_frame(program: Program, centre: Array, spread: float) -> Frame:
    """The units of the loss at a point, or of the step from it to the constraints."""
    z, size = program.at(centre), spread
    for term in program.terms[: min(program.losses, 1)]:
        residuals = np.abs(z[term.rows[: len(term.weights)]])
        if isinstance(term.atom, Square | Power | Quotient):
            size = max(size, np.sqrt(np.average(residuals**2, weights=term.weights)))
        elif len(residuals):
            size = max(size, np.median(residuals))
    for term in program.terms:
        if isinstance(term.atom, Zero | NonPositive):
            rows = term.rows[program.reach[term.rows] > 0]
            size = (violation(term.atom, z[rows]) / program.reach[rows]).max(initial=size)
    return Frame(centre, size, loss_at_size(program, z, size) or size, 1e-8 * spread)


def loss_at_size(program: Program, z: Array, size: float) -> float:
    """The loss if the residuals were ±size, and the other rows as in z."""
    total = 0.0
    for term in program.terms[: program.losses]:
        count = len(term.weights)
        trial = np.maximum(np.abs(z), size * program.reach)
        for sign in -1, 1:
            trial[term.rows[:count]] = sign * size
            total += term_cost(term, trial) / 2
    return total


def term_cost(term: Term, z: Array) -> float:
    """A term's value; for a user's, its distance from its value at zero, if that is a number."""
    entries = term.entries(z)
    if isinstance(term.atom, CONSTRAINTS):
        return 0.0
    if isinstance(term.atom, Quotient):
        residual, denominator = np.split(entries, 2)
        return term.weights @ (residual**2 / np.where(denominator > 0, 2 * denominator, np.inf))
    if isinstance(term.atom, Custom | CustomTotal):
        with np.errstate(all="ignore"):
            value, base = term.atom.total(np.stack([entries, 0 * entries]), term.weights[None])
            return abs(value - base) if np.isfinite(value - base) else 0.0
    return float(term.atom.total(entries, term.weights))


class Scaled:
    """Minimise ``linear @ x`` plus terms of v, where ``matrix @ x + offset == shrink * v``.

    A user's atom acts on ``units * v``, and is divided by ``cost``.
    """

    def __init__(self, program: Program, frame: Frame) -> None:
        self.program, self.frame, self.cost = program, frame, frame.cost
        self.linear = program.linear * (frame.size / frame.cost)
        self.z = program.at(frame.centre)
        #: The size of each of the program's rows, and of its v.
        self.sizes, self.units = np.ones((2, len(self.z)))
        self.moved, self.capped = np.zeros((2, len(self.z)), bool)
        terms = [
            self.scale(term, index < program.losses) for index, term in enumerate(program.terms)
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
            size[: len(term.weights)] = self.frame.size
        if isinstance(atom, (*LINEAR_TAILS, NonPositive)) and term.groups is None:
            size = np.where(size > 0, size, np.abs(self.z[rows]))
            edge = HORIZON * size + (atom.delta if isinstance(atom, Huber) else 0.0)
            self.moved[rows] = np.abs(self.z[rows]) > edge
            self.z[rows] = np.clip(self.z[rows], -edge, edge)
        else:
            size = np.maximum(size, np.abs(term.entries(self.z)))
        size[size == 0] = self.frame.size
        self.sizes[rows] = self.units[rows] = term.per_row(size)

        weights = term.weights
        match atom:
            case Abs():
                self.capped[rows] = term.per_row(weights * size / cost > CAP)
                weights = np.minimum(weights * size / cost, CAP)
            case Check():
                weights = weights * size / cost
            case Huber():
                weights = weights * size**2 / cost
                # Beyond this knot the entry would cost a thousand times the whole objective.
                atom = Huber(np.minimum(atom.delta / size, np.sqrt(2 * CAP / weights)))
            case Square() | Power():
                degree = atom.q if isinstance(atom, Power) else 2
                unit = np.minimum(size, (cost / weights) ** (1 / degree))
                self.units[rows] = term.per_row(unit)
                weights = weights * unit**degree / cost
            case Quotient():
                residual, denominator = np.split(size, 2)
                weights = weights * residual**2 / denominator / cost
        return Term(atom, rows, weights, term.groups)

    def point(self, x: Array) -> Array:
        return self.frame.centre + self.frame.size * x

    def duals(self, duals: Array) -> Array:
        """The derivative of the program's objective in each of its rows."""
        found = np.zeros(len(self.z))
        found[self.rows] = duals * self.cost / self.sizes
        return found

    def objective(self, x: Array) -> float:
        v = (self.matrix @ x + self.offset) / self.shrink
        total = float(self.linear @ x)
        for term in self.terms:
            if isinstance(term.atom, Custom | CustomTotal):
                entries = term.entries(v * self.units)[None]
                with np.errstate(all="ignore"):
                    total += term.atom.total(entries, term.weights[None])[0] / self.cost
            else:
                total += term_cost(term, v)
        return total

    def measure(self, x: Array) -> float:
        """The scaled objective at x, to which far rows add as little as near ones."""
        v = (self.matrix @ x + self.offset) / self.shrink
        total = abs(float(self.linear @ x))
        for term in self.terms:
            if isinstance(term.atom, USERS):
                total += term_cost(term, v * self.units) / self.cost
            else:
                near = isinstance(term.atom, LINEAR_TAILS) and term.groups is None
                total += term_cost(term, np.clip(v, -10, 10) if near else v)
        return total

    def wider_frame(self, x: Array) -> Frame | None:
        """None if the numbers that were cut made no difference to the answer."""
        step, (_, size, cost, least) = self.matrix @ x, self.frame
        if np.abs(step[self.moved[self.rows]]).max(initial=0) > HORIZON / 2:
            size *= HORIZON
            cost = max(cost, loss_at_size(self.program, self.z, size))
            # A frame that was refined too far must not be refined that far again.
            return Frame(self.point(x), size, cost, least * HORIZON)
        if np.abs((step + self.offset)[self.capped[self.rows]]).max(initial=0) > 1e-8:
            return Frame(self.point(x), size, cost * CAP, least)
        return None

    def finer_frame(self, x: Array) -> Frame | None:
        """None if the objective is near enough to its unit for the gap to be a relative one."""
        program, point, (_, size, cost, least) = self.program, self.point(x), self.frame
        measured = self.measure(x)
        if FALL < measured < 1 / FALL:
            return None
        if measured > 1:
            return Frame(point, first_frame(program, point, size).size, cost * measured, least)
        z, floor = program.at(point), max(least, 1e-12 * np.abs(point).max(initial=0))
        if cost * measured <= loss_at_size(program, z, 1e-4 * floor):
            return None  # A perfect fit.
        while size > 10 * floor and loss_at_size(program, z, size / 10) > cost * measured:
            size /= 10
        lower = max(cost * measured, loss_at_size(program, z, size) / 100)
        return Frame(point, size, lower, least) if 0 < lower < 10 * FALL * cost else None
