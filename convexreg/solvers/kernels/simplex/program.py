"""A sum of check functions with an L1 penalty, and the memory in which the kernel solves it."""

from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.errors import SolveError
from convexreg.core.types import Array, Matrix
from convexreg.problem.subproblem import finite, side_by_side
from convexreg.solvers.kernels.simplex import state
from convexreg.solvers.kernels.simplex.rounds import run
from convexreg.solvers.kernels.simplex.state import Batch, CheckRows, Nodes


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


def make_rows(nodes: Nodes, tau: Array, first: Array, second: Array, extra: Array) -> CheckRows:
    """The rows of a loss, then one on each of the last nodes, at the levels in ``extra``."""
    foldable, end = len(tau), len(nodes.y)
    if len(extra):
        tau = np.concatenate([tau, extra])
        if first is not NO_NODES:
            first = np.concatenate([first, np.arange(end - len(extra), end)])
            second = np.concatenate([second, np.full(len(extra), end + nodes.levels)])
    return CheckRows(tau, np.asarray(first, np.uint32), np.asarray(second, np.uint32), foldable)


def join(weight: Array, extra: Array) -> Array:
    """The weights of a loss's rows and of the extra rows, for a batch."""
    return side_by_side(weight, extra) if extra.size else weight


class LinearProgram:
    """Minimises ``Σ weight·check(residual) + l1·|θ| + linear·θ`` in a box, from where it stood."""

    def __init__(self, nodes: Nodes, rows: CheckRows, lower: Array, upper: Array) -> None:
        self.nodes, self.rows, self.bounds = nodes, rows, (frozen(lower), frozen(upper))
        #: The row weights under which the point was last evaluated.
        self.weight: Array | None = None
        size, count = len(lower), len(rows.tau)
        self.point = state.new_point(size, len(nodes.y) + nodes.levels + 1, rows)
        slots = min(size, 2 * count + 32, 384 if count < 4096 else 64)
        self.basis = state.new_basis(slots)
        self.band = state.new_band(slots, min(count, 4096), nodes, rows)

    def solve(
        self, weight: Array, l1: Array, linear: Array | None, start: Array | None, members: int
    ) -> tuple[Array, Array, Array]:
        """Return each member's point, whether it is optimal, and its sum of check functions."""
        size, now = len(self.point.theta), self.point.now
        answers = np.empty((members, size)), np.empty(members, bool), np.empty(members)
        batch = Batch(
            frozen(weight),
            frozen(l1),
            frozen(np.zeros((1, size)) if linear is None else linear),
            NO_MATRIX if start is None else frozen(start.reshape(-1, size)),
            *self.bounds,
            *answers,
        )
        now["member"], now["rounds"] = 0, -1
        if weight is not self.weight:
            self.weight, now["evaluated"] = weight, 0
        while status := run(self.nodes, self.rows, batch, self.point, self.basis, self.band):
            if status == state.NO_ROOM:
                self.enlarge()
            elif status == state.UNBOUNDED and linear is None:
                # A sum of check functions has a minimum, so the direction is all rounding.
                answers[0][now["member"] :] = np.inf
                break
            elif status != state.PAUSED:
                now["working"] = 0  # the kernel then forgets its basis
                fault = "unbounded" if status == state.UNBOUNDED else "infeasible"
                raise SolveError(f"The problem is {fault}.")
            elif self.is_singular(self.point.theta):
                answers[0][now["member"] :] = self.point.theta
                break
        if np.count_nonzero(lost := self.is_singular(answers[0])):
            answers[0][lost], answers[1][lost] = np.clip(0, *self.bounds), False
            self.point.theta[:] = now["working"] = 0
        return answers

    def is_singular(self, theta: Array) -> Any:
        """Whether points are so far beyond the data that only a singular basis leads to them.

        The basis of a long operator is ill-conditioned, so a direction that changes no row can seem
        to descend. The kernel's tolerances grow with the point, and would accept where it ends.
        """
        if self.rows.foldable == len(self.rows.tau):
            return np.isinf(theta).any(axis=-1)
        data = np.abs(finite(np.concatenate([self.nodes.y, *self.bounds]))).max()
        return np.abs(theta).max(axis=-1) > 1e7 * max(data, self.nodes.spread)

    def net_duals(self) -> Array:
        """The dual on each node, where rows are differences of nodes."""
        rows, size = self.rows, len(self.point.node)
        dual = self.point.dual[: len(rows.first)]
        return np.bincount(rows.first, dual, size) - np.bincount(rows.second, dual, size)

    def multipliers(self) -> list[Array] | None:
        """The duals of the rows that follow the loss's, if there are any."""
        duals = self.point.dual[self.rows.foldable : len(self.rows.tau)]
        return [duals.copy()] if len(duals) else None

    def vertex(self, node: Array) -> Array:
        """The point at which the tight rows would be zero if the nodes now had other values."""
        now, basis, theta = self.point.now, self.basis, self.point.theta.copy()
        slots, edges = basis.order[: now["active"]], basis.owner[: now["working"]] >= 0
        tight, node = basis.owner[: now["working"]][edges], np.append(node, 0.0)
        residual = node[self.rows.first[tight]] - node[self.rows.second[tight]]
        columns = basis.column[slots]
        theta[columns] += basis.tableau[slots, : now["working"]][:, edges] @ residual
        for kink in np.zeros_like(theta), *self.bounds:
            reached = columns[np.abs(theta - kink)[columns] <= now["noise"]]
            theta[reached] = kink[reached]
        return theta.clip(*self.bounds)

    def enlarge(self) -> None:
        """Make room for the band or the working set that did not fit."""
        now, slots, places = self.point.now, len(self.basis.order), len(self.band.row)
        if now["working"] > slots:
            slots = min(int(1.5 * now["working"]), len(self.point.theta))
            self.basis, now["working"] = state.new_basis(slots), 0
        if now["band"] > places:
            places = min(int(1.25 * now["band"]), len(self.rows.tau))
        del self.band
        self.band = state.new_band(slots, places, self.nodes, self.rows)
