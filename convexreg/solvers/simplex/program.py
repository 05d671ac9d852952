"""A sum of check functions with an L1 penalty, and the memory in which the kernel solves it."""

import numpy as np
from scipy import sparse

from convexreg.core.errors import SolveError
from convexreg.core.subproblem import Solution
from convexreg.core.types import Array, Matrix
from convexreg.solvers.simplex import state
from convexreg.solvers.simplex.rounds import run
from convexreg.solvers.simplex.state import Batch, Nodes, Rows


def frozen(array: Array, dtype: type = np.float64) -> Array:
    """A read-only, C-ordered view, so that the kernel is compiled for one type alone."""
    view: Array = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


NO_MATRIX = frozen(np.empty((0, 0)))
NO_ENTRIES = frozen(np.empty(0)), frozen(np.empty(0), np.int32), frozen(np.empty(0), np.int64)
NO_NODES = np.empty(0, np.uint32)


def make_nodes(Z: Matrix, y: Array, spread: float, levels: int = 1) -> Nodes:
    if sparse.issparse(Z):
        matrix = NO_MATRIX, frozen(Z.data), frozen(Z.indices, np.int32), frozen(Z.indptr, np.int64)
    else:
        matrix = frozen(Z.T), *NO_ENTRIES
    return Nodes(frozen(y), *matrix, levels if levels > 1 else 0, float(spread))


class Program:
    """Minimises ``Σ weight·check(residual) + l1·|θ| + linear·θ`` in a box, from where it stood."""

    def __init__(self, nodes: Nodes, rows: Rows, lower: Array, upper: Array) -> None:
        self.nodes, self.rows, self.bounds = nodes, rows, (frozen(lower), frozen(upper))
        size, count = len(lower), len(rows.tau)
        self.point = state.new_point(size, len(nodes.y) + nodes.levels + 1, rows)
        slots = min(size, 2 * count + 32, 384 if count < 4096 else 64)
        self.basis = state.new_basis(slots)
        self.band = state.new_band(slots, min(count, 4096))

    def solve(
        self, weight: Array, l1: Array, linear: Array | None, start: Array | None, members: int
    ) -> Solution:
        """Solve a batch. The duals are those of the rows."""
        size, now = len(self.point.theta), self.point.now
        answers = np.empty((members, size)), np.empty(members), np.empty(members, bool)
        batch = Batch(
            frozen(weight),
            frozen(l1),
            frozen(np.zeros((1, size)) if linear is None else linear),
            NO_MATRIX if start is None else frozen(start.reshape(-1, size)),
            *self.bounds,
            *answers,
        )
        now["member"], now["rounds"] = 0, -1
        while status := run(self.nodes, self.rows, batch, self.point, self.basis, self.band):
            if status == state.CRAMPED:
                self.enlarge()
            elif status != state.PAUSED:
                now["working"] = 0
                fault = "unbounded" if status == state.UNBOUNDED else "infeasible"
                raise SolveError(f"The problem is {fault}.")
        theta, loss, converged = answers
        return Solution(theta, converged, loss, self.point.dual.copy())

    def enlarge(self) -> None:
        """Make room for the band or the working set that did not fit."""
        now, slots, places = self.point.now, len(self.basis.order), len(self.band.row)
        if now["working"] > slots:
            slots = min(int(1.5 * now["working"]), len(self.point.theta))
            self.basis, now["working"] = state.new_basis(slots), 0
        if now["band"] > places:
            places = min(int(1.25 * now["band"]), len(self.rows.tau))
        del self.band
        self.band = state.new_band(slots, places)
