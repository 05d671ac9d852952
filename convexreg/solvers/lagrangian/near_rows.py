"""A check loss of many rows, solved on the rows near the fit (Portnoy and Koenker 1997).

The other rows are merged into their weighted means: one for those above the fit, one for those
below it, and one between each two levels. By Jensen's inequality that can only lower the objective,
and it changes nothing while every merged row keeps its side. So a minimum at which they all do is
one of the whole problem.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from convexreg.atoms import Check
from convexreg.core.types import Array
from convexreg.solvers.lagrangian import batches, multipliers
from convexreg.solvers.lagrangian.splitting import Splitting, Term
from convexreg.solvers.lagrangian.state import GO_ON, Batch

#: How often the rows are chosen again before all are used.
ATTEMPTS = 3
#: The rows that are kept, over the root of the number of entries in Z.
WIDTH = 0.7
#: With fewer rows, choosing among them costs more than it saves.
LEAST_ROWS = 2000


def count_near(whole: Splitting) -> int:
    """The number of rows to keep, or 0 if that would not pay."""
    design = whole.design
    count = int(WIDTH * np.sqrt(design.levels * len(design.y) * design.size))
    suits = isinstance(whole.atoms[0], Check) and not sparse.issparse(design.Z)
    return count if suits and len(design.y) >= max(3 * count, LEAST_ROWS) else 0


class NearRows:
    """A small splitting, whose rows are overwritten for each member of a path."""

    def __init__(self, whole: Splitting) -> None:
        self.whole, self.count, design = whole, count_near(whole), whole.design
        height = self.count + design.levels + 1
        part = replace(design, Z=design.Z[:height].copy(order="F"), y=design.y[:height])
        loss = Term(whole.atoms[0], np.zeros(design.levels * height), design.levels * height)
        bounds = whole.terms.lower, whole.terms.upper
        self.part = Splitting(part, [loss, *whole.listed[1:]], whole.matrix, *bounds)

    def follow(self, rows: Array, batch: Batch, tol: float) -> Array:
        """As `batches.follow`."""
        whole, converged = self.whole, np.ones(len(batch.starts), bool)
        for member in range(len(converged)):
            if whole.is_warm:
                multipliers.begin(whole.terms, whole.state, batch, member)
                batch.starts[member] = GO_ON
                # Under a linear term, fewer rows could leave the problem unbounded.
                if not whole.terms.linear.any() and self.solve(rows, tol):
                    batches.store(whole, batch, member)
                    continue
            else:
                batch.ratios[member : member + 2] = 0
            converged[member] = batches.follow(whole, batch.take(slice(member, member + 1)), tol)[0]
        return converged

    def solve(self, rows: Array, tol: float) -> bool:
        """Move the whole splitting's state to the minimum if a few attempts find it."""
        whole, part, design = self.whole, self.part, self.whole.design
        u = whole.state.u[: whole.base].reshape(design.levels, -1)
        part.terms.penalties[:] = whole.terms.penalties
        part.state.theta[:], part.state.u[part.base :] = (
            whole.state.theta,
            whole.state.u[whole.base :],
        )
        residuals = design.residuals(part.state.theta[None]).reshape(u.shape)
        distances = np.where(rows > 0, np.abs(residuals).min(axis=0), np.inf)
        for _ in range(ATTEMPTS):
            near, is_above = np.argpartition(distances, self.count)[: self.count], residuals > 0
            self.load_rows(rows, near, is_above.sum(axis=0), u)
            if not batches.run(part, multipliers.WARM, tol):
                return False
            residuals = design.residuals(part.state.theta[None]).reshape(u.shape)
            has_crossed = ((residuals > 0) != is_above).any(axis=0) & (rows > 0)
            has_crossed[near] = False
            if not has_crossed.any():
                u[:] = whole.atoms[0].gradient(residuals, rows)
                u[:, near] = part.state.u[: part.base].reshape(len(u), -1)[:, : self.count]
                whole.state.theta[:] = part.state.theta
                whole.state.u[whole.base :] = part.state.u[part.base :]
                return True
            distances = np.minimum(distances, np.abs(residuals).min(axis=0))
            distances[has_crossed] = 0
        return False

    def load_rows(self, rows: Array, near: Array, sides: Array, u: Array) -> None:
        """Write the near rows, and then the means of those on each side."""
        part, design = self.part, self.whole.design
        members = (sides == np.arange(design.levels + 1)[:, None]) * 1.0
        members[:, near] = 0
        shares = members * rows
        masses = shares.sum(axis=1)
        shares /= np.where(masses > 0, masses, 1)[:, None]
        columns = part.terms.Z.values.reshape(design.Z.shape[1], -1)
        columns[:, : self.count] = design.Z.T.take(near, axis=1)
        columns[:, self.count :] = (shares @ design.Z).T
        y = np.append(design.y[near], shares @ design.y)
        part.terms.offset[: part.base] = np.tile(y, design.levels)
        part.state.u[: part.base] = np.hstack([u[:, near], u @ members.T]).ravel()
        part.state.scalars["cached"], part.state.slots[:] = 0, -1
        part.load_rows(np.append(rows[near], masses))
