"""Anderson's extrapolation, for a batch of slowly converging fixed-point iterations.

It only chooses where the next tangent is taken. The result is still a subproblem's exact
solution, and the loop keeps it only if the objective falls.
"""

import numpy as np

from convexreg.core.types import Array

DEPTH = 4
#: The longest leap, in plain steps.
REACH = 100.0


class Anderson:
    """Remembers the last few steps of each member, on the columns that have been in use."""

    def __init__(self, members: int, size: int, signed_from: int) -> None:
        self.live = np.zeros(size, bool)
        self.columns = np.zeros(0, int)
        #: Entries from here on are stopped at zero, where a penalty has its kink.
        self.signed_from = signed_from
        # The results of the last steps, then those steps, newest first.
        self.memory = np.zeros((2, members, DEPTH + 1, 0))
        self.known = np.zeros(members, int)

    def keep(self, members: Array) -> None:
        self.memory, self.known = self.memory[:, members], self.known[members]

    def extrapolate(self, at: Array, result: Array, taken: Array) -> tuple[Array, Array]:
        """The next points to step from, and which are leaps. A step not ``taken`` is forgotten."""
        self._widen(result)
        columns, memory = self.columns, self.memory
        newest = result[:, columns]
        step = newest - at[:, columns]
        memory[:, :, 1:] = memory[:, :, :-1]
        memory[0, :, 0], memory[1, :, 0] = newest, step
        self.known = np.where(taken, self.known + 1, 0)
        leaping = self.known > 1
        if not leaping.any():
            return result, leaping

        usable = np.arange(1, DEPTH + 1) < self.known[:, None]
        results, steps = (memory[:, :, :1] - memory[:, :, 1:]) * usable[:, :, None]
        gram = steps @ steps.mT
        diagonal = gram.reshape(len(gram), -1)[:, :: DEPTH + 1]
        diagonal += 1e-10 * diagonal + (diagonal == 0)
        mix = np.linalg.solve(gram, steps @ step[:, :, None])
        leap = -(mix.mT @ results)[:, 0]
        # Near a saddle the fixed point lies behind; going as far the other way leaves it faster.
        length = np.sqrt(np.vecdot(leap, leap)) + 1e-300
        limit = np.minimum(length, REACH * np.sqrt(np.vecdot(step, step)))
        ahead = newest + leap * np.copysign(limit / length, np.vecdot(leap, step))[:, None]
        ahead[(ahead * newest <= 0) & (columns >= self.signed_from)] = 0
        points = result.copy()
        points[:, columns] = ahead
        return points, leaping

    def _widen(self, result: Array) -> None:
        if len(self.columns) == len(self.live):
            return
        self.live |= result.any(axis=0)
        columns = np.flatnonzero(self.live)
        if len(columns) > len(self.columns):
            memory = np.zeros((*self.memory.shape[:3], len(columns)))
            memory[..., np.searchsorted(columns, self.columns)] = self.memory
            self.columns, self.memory = columns, memory
