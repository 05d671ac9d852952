"""Minimise one program: solve it in better and better units, and explain a failure."""

from typing import NamedTuple

import numpy as np

from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.solvers.conic.backends import Answer, call
from convexreg.solvers.conic.program import Program
from convexreg.solvers.conic.scaling import Frame, Scaled, first_frame, term_cost

#: The gap and residuals, in scaled units, at which no other settings are tried.
ACCURATE = 1e-10
#: Those up to which a point counts as optimal.
OPTIMAL = 1e-8
FRAMES = 12


class Minimum(NamedTuple):
    point: Array
    #: The objective's derivative in each of the program's rows.
    duals: Array
    #: The units in which it was found, and its gap and residuals in them.
    frame: Frame
    error: float


class Minimiser(NamedTuple):
    back_end: str
    #: Whether Clarabel may stand in where the back end falls short.
    automatic: bool
    spread: float
    tol: float

    def on(self, program: Program, free: Array, point: Array) -> Minimum:
        """The minimum over the free entries of a point. Raises `SolveError` if none is found."""
        part = program.restrict(free, point)
        if free.any():
            found = self.minimise(part, point[free])
        else:
            # CVXPY needs an unknown, so give it one that changes nothing.
            part.matrix, part.linear = 0 * program.matrix[:, :1], np.zeros(1)
            found = self.minimise(part, np.zeros(1))
        point = point.copy()
        point[free] = found.point[: free.sum()]
        return found._replace(point=point)

    def minimise(self, program: Program, centre: Array) -> Minimum:
        frame = first = first_frame(program, centre, self.spread)
        found, is_feasible = None, False
        for _ in range(FRAMES):
            scaled = Scaled(program, frame)
            answer = self.answer(scaled)
            if answer.status == "solved":
                wider = scaled.wider_frame(answer.x)
                finer = None if wider else scaled.finer_frame(answer.x)
                error = np.inf if wider else answer.error
                if finer and frame.cost > first.cost:
                    error *= max(1, frame.cost / max(finer.cost, first.cost))
                if found is None or error <= max(found.error, OPTIMAL):
                    found = Minimum(
                        scaled.point(answer.x), scaled.duals(answer.duals), frame, error
                    )
                if (better := wider or finer) is None:
                    break
                frame = better
            elif not is_feasible:
                frame, is_feasible = self.feasible_frame(program, centre), True
            elif answer.status == "unbounded" and scaled.capped.any():
                frame = frame._replace(cost=1e3 * frame.cost)
            elif answer.status == "unbounded":
                raise SolveError("The objective is unbounded below.")
            else:
                break
        if found is None:
            raise SolveError(f"The back end {self.back_end!r} failed on a feasible problem.")
        if found.error > OPTIMAL and not is_feasible:
            self.feasible_frame(program, centre)
        return found

    def answer(self, scaled: Scaled) -> Answer:
        accuracy = max(ACCURATE, self.tol)
        if not self.automatic or self.back_end == "clarabel":
            return call(self.back_end, scaled, accuracy)
        answer = call(self.back_end, scaled, accuracy, tries=1)
        return answer if answer.error <= accuracy else call("clarabel", scaled, accuracy)

    def feasible_frame(self, program: Program, centre: Array) -> Frame:
        """The units at a feasible point. Only this search, free of the objective, finds none."""
        constraints = program.constraints_only()
        frame = first_frame(constraints, centre, self.spread)
        for _ in range(4 if constraints.terms else 0):
            scaled = Scaled(constraints, frame)
            answer = call("clarabel", scaled, ACCURATE)
            if answer.error <= OPTIMAL:
                centre = scaled.point(answer.x)
                break
            if not scaled.moved.any():
                raise SolveError(
                    "The constraints are infeasible: no coefficients satisfy them all."
                )
            frame = frame._replace(size=1e3 * frame.size)
        frame = first_frame(program, centre, self.spread)
        z = program.at(centre)
        penalty = sum(term_cost(term, z) for term in program.terms[program.losses :])
        return frame._replace(cost=frame.cost + penalty)
