"""The points and objectives at which the members of a batch ended."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg.core.types import Array

#: The relative rounding error of an objective.
NOISE = 4e-15


@dataclass
class Run:
    """Where each member of a batch ended."""

    theta: Array
    value: Array
    loss: Array
    converged: Array
    #: For each member, its objective after every step; None if it took just one.
    histories: list[Array | None]

    def take(self, members: Any) -> Run:
        histories = [self.histories[member] for member in members]
        theta, value, loss, converged = (part[members] for part in self._arrays)
        return Run(theta, value, loss, converged, histories)

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.theta, self.value, self.loss, self.converged

    @property
    def lowest(self) -> int:
        """The lowest member; among equals, the first."""
        least = self.value.min()
        return int(np.argmax(self.value <= least + NOISE * abs(least)))

    def best(self) -> Run:
        return self.take([self.lowest])

    def put(self, members: Array, other: Run) -> None:
        self.theta[members], self.value[members] = other.theta, other.value
        self.loss[members], self.converged[members] = other.loss, other.converged
        for member, history in zip(members, other.histories, strict=True):
            self.histories[member] = history

    def improve(self, members: Array, other: Run) -> Array:
        """Adopt those of another run's points that are lower, and return whose they are."""
        lower = np.flatnonzero(other.value < self.value[members] - 1e-10 * np.abs(other.value))
        self.put(members[lower], other.take(lower))
        return members[lower]

    @staticmethod
    def blank(members: int, size: int) -> Run:
        value = np.full(members, np.inf)
        return Run(np.zeros((members, size)), value, value.copy(), value < 0, [None] * members)

    def __add__(self, other: Run) -> Run:
        theta, value, loss, converged = map(np.append, self._arrays, other._arrays, [0] * 4)
        return Run(theta, value, loss, converged, self.histories + other.histories)
