"""Follows a batch under separable penalties: what `corrector` leaves to Python.

That is to evaluate the loss, which may be any smooth atom, and to supply its curvature.
"""

import numpy as np

from convexreg.core.jit import plain
from convexreg.core.types import Array
from convexreg.problem.subproblem import Subproblem, Weights
from convexreg.solvers.compiling import unchecked
from convexreg.solvers.kernels.active_set.columns import columns_of
from convexreg.solvers.prediction import extrapolation, log_strengths
from convexreg.solvers.proximal_newton import corrector
from convexreg.solvers.proximal_newton.corrector import BEGIN, EVALUATE, REFRESH, RESUME
from convexreg.solvers.proximal_newton.curvature import LEAST, model_rows, would_fill_in
from convexreg.solvers.proximal_newton.state import Batch, Data, empty_state

#: The most columns in the working set.
CAPACITY = 2000
#: The squared Newton decrement, relative to the objective, from which one more step ends a member:
#: along a path, and where a caller asks for that member's own point.
ON_PATH, FROM_START, ALONE = 2e-10, 1e-14, 1e-24


class Continuation:
    @staticmethod
    def suits(problem: Subproblem) -> bool:
        return problem.region.is_box and not (problem.blocks or would_fill_in(problem))

    def __init__(self, problem: Subproblem) -> None:
        self.problem, design, region = problem, problem.design, problem.region
        n, p = design.Z.shape
        y, lower, upper = map(plain, (design.y, region.lower, region.upper))
        spread, is_diagonal = float(design.spread), problem.loss.is_entrywise
        self.data = Data(columns_of(design.Z), y, lower, upper, spread, is_diagonal)
        self.state = empty_state(n, p, design.Z.size, min(p, 2 * n + 2, CAPACITY))
        self.rows: Array = np.zeros(0)
        #: The logarithms of the strengths of the last members, if they were solved in a row.
        self.past = np.zeros(0)
        #: Unless the loss is entrywise: the residuals and their gradient at the last refresh, and
        #: the working columns of a root of the Hessian there, a row each.
        self.reference, self.root = (self.rows, self.rows), np.empty((0, n))

    def move_to(self, theta: Array) -> None:
        self.state.point[:], self.past = theta, np.zeros(0)

    def follow(
        self, weights: Weights, starts: Array, first: int, tol: float, theta: Array, loss: Array
    ) -> int:
        """Solve members from ``first`` on, into ``theta`` and ``loss``. Returns the first left."""
        members, state, tally = len(theta), self.state, self.state.tally
        is_path = len(weights.rows) == 1 and np.array_equal(weights.rows[0], self.rows)
        logs = log_strengths(weights.l1, weights.ridge)
        logs = np.append(self.past if is_path else (), np.broadcast_to(logs, members)[first:])
        mixes = np.zeros((members, 3))
        if len(weights.rows) == 1:
            mixes[first:] = extrapolation(logs)[first - members :]
        accuracy = ALONE if members == 1 else FROM_START if len(starts) > 1 else ON_PATH
        linear = np.zeros((1, theta.shape[1])) if weights.linear is None else weights.linear
        l1, ridge, linear, starts = map(plain, (weights.l1, weights.ridge, linear, starts))
        batch = Batch(l1, ridge, linear, starts, mixes, theta, loss, float(max(tol / 10, accuracy)))
        self.past = logs[-3:]
        while first < members:
            if not np.array_equal(rows := weights.rows[first % len(weights.rows)], self.rows):
                self.rows, tally["is_stale"] = rows, True
                self.evaluate = self.problem.loss.evaluator(state.z, rows, state.scores)
            end = members if len(weights.rows) == 1 else first + 1
            tally["member"], tally["end"] = first, end
            self.run(batch)
            if (first := int(tally["member"][0])) < end:
                tally["is_stale"] = True
                break
        return first

    def run(self, batch: Batch) -> None:
        """Answer the kernel's requests until it stops."""
        data, state, evaluate, value = self.data, self.state, self.evaluate, 0.0
        request = corrector.advance(data, batch, state, BEGIN, value)
        advance = unchecked(corrector.advance)
        while request > RESUME:
            if request == EVALUATE:
                value = evaluate()
            elif data.is_diagonal:
                Z = self.problem.design.Z
                found = model_rows(self.problem, state.z, state.scores, self.rows, Z, LEAST)
                state.gram.curvature[:], request = found[1], RESUME
            else:
                self.multiply(request == REFRESH)
                request = RESUME
            request = advance(data, batch, state, request, value)

    def multiply(self, afresh: bool) -> None:
        """Fill in the Hessian of a loss that ties the rows, for the columns that lack it."""
        state, gram, Z = self.state, self.state.gram, self.problem.design.Z
        first, count = int(gram.tally["ready"][0]), int(gram.tally["count"][0])
        if afresh:
            self.reference = state.z.copy(), state.scores.copy()
        if len(self.root) < count:
            kept, room = self.root[:first], min(2 * count + 64, Z.shape[1])
            self.root = np.empty((room, Z.shape[0]))
            self.root[:first] = kept
        columns = Z[:, gram.columns[first:count]]
        rows, curvature = model_rows(self.problem, *self.reference, self.rows, columns, LEAST)
        new = np.multiply(rows.T, np.sqrt(curvature), out=self.root[first:count])
        gram.matrix[first:count, :count] = products = new @ self.root[:count].T
        gram.matrix[:first, first:count], gram.tally["ready"] = products[:, :first].T, count
