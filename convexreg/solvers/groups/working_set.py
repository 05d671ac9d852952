"""The groups that descent works on, and their Gram matrix in rotated coordinates."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.subproblem import Design
from convexreg.core.types import Array, Matrix
from convexreg.core.vectors import aligned
from convexreg.solvers.groups.descent import descend
from convexreg.solvers.groups.partition import Partition
from convexreg.solvers.groups.rotation import find_bases, rotated
from convexreg.solvers.groups.screen import Screen
from convexreg.solvers.groups.state import new_state

#: Entries of Z that are copied at a time.
CHUNK = 1 << 18


class Frame(NamedTuple):
    """The weights that a Gram matrix depends on. The last two are ordered as the partition."""

    rows: Array
    held: Array
    #: What a coordinate's ridge has beyond the least in its group.
    uneven: Array


class WorkingSet:
    """A growing set of groups, for the members that share a frame."""

    def __init__(self, design: Design, partition: Partition, frame: Frame) -> None:
        self.design, self.partition, self.frame = design, partition, frame
        #: From a scaled coordinate to its entry of θ.
        self.reciprocal = np.where(frame.held, 0.0, 1 / partition.factor)
        self.groups, self.places = np.zeros((2, 0), np.intp)
        self.outside = np.ones(len(partition.ends) - 1, bool)
        self.screen = Screen(design.Z, partition, self.reciprocal)
        self.bases = np.zeros(0)
        self.weighted_y = frame.rows * design.y
        total = float(self.weighted_y @ design.y)
        self.state = new_state(np.zeros((0, 0)), np.zeros(0), np.zeros(0), total, np.zeros(1, int))

    def admit(self, groups: Array) -> None:
        old, before = self.state, len(self.places)
        places, ends = self.partition.places(groups)
        self.groups = np.concatenate([self.groups, groups])
        self.places = np.concatenate([self.places, places])
        self.outside[groups] = False
        self.columns = self.partition.columns[self.places]
        reciprocal, size = self.reciprocal[self.places], len(self.places)
        border, target = self.products(before)
        border *= reciprocal[before:, None] * reciprocal
        corner = border[:, before:] + np.diag(self.frame.uneven[places])
        bases, magnitude = np.empty(np.sum(np.diff(ends) ** 2)), np.empty(len(places))
        find_bases(corner, ends, bases, magnitude)
        # The Gram matrix, and the target below it. Rows of whole cache lines are faster to sweep.
        padded = aligned(size + 1, size + -size % 8)
        padded[:, size:] = 0
        gram, targets = padded[:-1, :size], padded[-1, :size]
        gram[:before, :before], targets[:before] = old.gram[:, :before], old.target[:before]
        gram[before:, before:] = rotated(rotated(corner, ends, bases).T, ends, bases)
        if before:
            side = rotated(border[:, :before], ends, bases).T
            gram[:before, before:] = rotated(side, old.ends, self.bases)
            gram[before:, :before] = gram[:before, before:].T
        targets[before:] = rotated((target * reciprocal[before:])[:, None], ends, bases)[:, 0]
        self.bases = np.concatenate([self.bases, bases])
        ends = np.concatenate([old.ends, before + ends[1:]])
        magnitude = np.concatenate([old.magnitude, magnitude])
        self.state = new_state(padded[:-1], magnitude, padded[-1], old.total, ends)

    def products(self, first: int) -> tuple[Array, Array]:
        """The weighted products of the columns from ``first`` on with all columns, and with y."""
        Z, rows, columns = self.design.Z, self.frame.rows, self.columns
        if sparse.issparse(Z):
            Z = Z[:, columns]
            new = Z[:, first:].T
            return (new @ (Z * rows[:, None])).toarray(order="C"), new @ self.weighted_y
        is_even = rows.min() == rows.max()
        if is_even and first == 0 and len(columns) == Z.shape[1]:
            return (Z.T @ Z)[columns][:, columns] * rows[0], (self.weighted_y @ Z)[columns]
        border, target = np.zeros((len(columns) - first, len(columns))), 0.0
        step = max(CHUNK // len(columns), 512)
        for row in range(0, len(rows), step):
            band = slice(row, row + step)
            part = Z.T[columns, band]
            target = target + part[first:] @ self.weighted_y[band]
            part *= np.sqrt(rows[band])
            border += part[first:] @ part.T
        return border, np.asarray(target)

    def solve(
        self, weights: Array, ridges: Array, starts: Array, tol: float
    ) -> tuple[Array, Array, Array]:
        """Each member's point in ``columns``, convergence and loss, with the other groups at zero.

        The members beyond the starts follow one another. A loss that is not known is −1.
        """
        state, size = self.state, len(weights)
        scaled = starts[:, self.columns] * self.partition.factor[self.places]
        points = np.empty((size, len(self.columns)))
        points[: len(starts)] = rotated(scaled.T, state.ends, self.bases).T
        weights, ridges = weights.take(self.groups, axis=1), ridges.take(self.groups, axis=1)
        converged, losses, member = np.zeros(size, bool), np.zeros(size), 0
        while member < size:
            member = descend(
                state, weights, ridges, points, len(starts), member, tol, converged, losses
            )
        scaled = rotated(points.T, state.ends, self.bases, back=True).T
        if self.frame.uneven.any():
            losses[:] = -1
        return scaled * self.reciprocal[self.places] + 0.0, converged, losses

    def pulls(self, points: Array, strengths: Array) -> Array:
        """At points in ``columns``, the least weight that holds each group outside at zero.

        It is only an estimate where it is sure to be below the group's strength.
        """
        Z: Matrix = self.design.Z
        live = np.flatnonzero(points.any(axis=0))
        residuals = (self.design.y - points[:, live] @ Z[:, self.columns[live]].T) * self.frame.rows
        return self.screen.pulls(residuals, strengths, self.outside)
