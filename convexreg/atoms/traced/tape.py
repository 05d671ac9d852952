"""An entrywise function as a list of instructions, and the forward pass that differentiates it.

Register 0 holds z. Instruction k writes register k + 1 from ``a·x + b`` and ``c·y + d``, for
earlier registers x and y. Each holds a value, a slope and a curvature for a chunk of entries, so
one compiled interpreter runs any function in vectorised loops. A user's term needs no compiling.

Outside the domain of a logarithm or a root, the value is infinite and the slope a huge number that
points back into it.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from convexreg.core.elementary import exp, log, log1p, ordered
from convexreg.core.jit import floats, kernel
from convexreg.core.types import Array

DATA, ADD, MULTIPLY, MAXIMUM, SQUARE, EXP, LOG, LOGISTIC, POWER = range(9)
#: An instruction's integers: its code, x, y, and whether a slope depends on its value.
#: Its numbers are a, b, c and d. A function of x alone has its parameter in d, and `DATA` in x the
#: place in the numbers at which an entry a row begins.
WIDTH = 4
CHUNK = 256
TINY = 1e-140


class Tape(NamedTuple):
    numbers: Array
    integers: Array

    @property
    def room(self) -> int:
        """The floats that the registers take."""
        return 3 * CHUNK * (len(self.integers) // WIDTH + 1)

    def take(self, rows: Array) -> Tape:
        """The tape of the rows with these indices."""
        instructions = self.integers.reshape(-1, WIDTH).copy()
        with_data = np.flatnonzero(instructions[:, 0] == DATA)
        data = [self.numbers[first:][rows] for first in instructions[with_data, 1]]
        instructions[with_data, 1] = instructions.size + len(rows) * np.arange(len(data))
        return Tape(
            np.concatenate([self.numbers[: instructions.size], *data]), instructions.ravel()
        )

    def run(self, z: Array, orders: tuple[int, ...], side: float = 0.0) -> Array:
        """Derivatives of some rising orders at z, whose last axis runs over the rows.

        At a kink the slope is the right, the left or the middle one, by the sign of ``side``.
        """
        points = floats(z).reshape(-1, np.shape(z)[-1] if np.ndim(z) else 1)
        out = np.empty((len(orders), *points.shape))
        _run(*self, points, np.array(orders), side, np.empty(self.room), out)
        return out.reshape(len(orders), *np.shape(z))


@ordered
def register(memory: Array, index: int, size: int) -> tuple[Array, Array, Array]:
    first = 3 * CHUNK * index
    second, third = first + CHUNK, first + 2 * CHUNK
    return (
        memory[first : first + size],
        memory[second : second + size],
        memory[third : third + size],
    )


@ordered
def _function(
    code: int, x: Array, a: float, b: float, p: float, has_value: bool, out: tuple[Array, ...]
) -> None:
    """A function of ``t = a·x + b`` with the parameter p, and its derivatives in t."""
    value, slope, curvature = out
    if code == SQUARE:
        # Beyond ±p it goes on along its tangents, as Huber's function does.
        for i in range(len(x)):
            t = a * x[i] + b
            inner = min(max(t, -p), p)
            value[i], slope[i], curvature[i] = (
                inner * (2 * t - inner),
                2 * inner,
                2.0 * (t == inner),
            )
    elif code == EXP:
        for i in range(len(x)):
            t = a * x[i] + b
            slope[i] = curvature[i] = exp(min(t, 600.0))
            value[i] = slope[i] if t <= 600 else inf
    elif code == LOGISTIC:
        for i in range(len(x)):
            t = a * x[i] + b
            value[i] = small = exp(-abs(t))
            share = 1 / (1 + small)
            slope[i], curvature[i] = share if t > 0 else small * share, small * share * share
        for i in range(len(x) if has_value else 0):
            value[i] = max(a * x[i] + b, 0.0) + log1p(value[i])
    else:
        for i in range(len(x)):
            t = max(a * x[i] + b, TINY)
            value[i], slope[i] = log(t), 1 / t
        for i in range(len(x) if code == LOG else 0):
            value[i] = value[i] if a * x[i] + b >= 0 else -inf
            curvature[i] = -slope[i] * slope[i]
        for i in range(len(x) if code == POWER else 0):
            t, lower = a * x[i] + b, exp((p - 1) * value[i]) * ((a * x[i] + b > 0) | (p < 1))
            outside = inf if p < 0 else -inf if t < 0 and p < 1 else 0.0
            value[i] = lower * t if t > 0 else outside
            slope[i], curvature[i] = p * lower, p * (p - 1) * lower * slope[i]


@ordered
def forward(
    numbers: Array, integers: Array, row: int, size: int, side: float, values: bool, memory: Array
) -> tuple[Array, Array, Array]:
    """Run the tape on the points in register 0, which are those of the rows from ``row`` on."""
    v, dv, ddv = register(memory, 0, size)
    for i in range(size):
        dv[i], ddv[i] = 1.0, 0.0
    for k in range(len(integers) // WIDTH):
        at = WIDTH * k
        code, has_value = integers[at], values or integers[at + 3] > 0
        a, b, c, d = numbers[at], numbers[at + 1], numbers[at + 2], numbers[at + 3]
        v, dv, ddv = register(memory, k + 1, size)
        if code == DATA:
            data = numbers[integers[at + 1] + row :]
            for i in range(size):
                v[i], dv[i], ddv[i] = data[i], 0.0, 0.0
            continue
        x, dx, ddx = register(memory, integers[at + 1], size)
        y, dy, ddy = register(memory, integers[at + 2], size)
        if code == ADD:
            for i in range(size if has_value else 0):
                v[i] = (a * x[i] + b) + (c * y[i] + d)
            for i in range(size):
                dv[i] = a * dx[i] + c * dy[i]
            for i in range(size):
                ddv[i] = a * ddx[i] + c * ddy[i]
        elif code == MULTIPLY:
            for i in range(size):
                s, t = a * x[i] + b, c * y[i] + d
                # A constant's zero derivative must stay zero beside an infinite value.
                v[i] = s * t if (s != 0) & (t != 0) else 0.0
                s, t = min(max(s, -1e300), 1e300), min(max(t, -1e300), 1e300)
                dv[i] = a * dx[i] * t + c * dy[i] * s
                ddv[i] = a * ddx[i] * t + 2 * a * c * dx[i] * dy[i] + c * ddy[i] * s
        elif code == MAXIMUM:
            for i in range(size):
                s, t, ds, dt = a * x[i] + b, c * y[i] + d, a * dx[i], c * dy[i]
                lead = s - t if s != t else side * (ds - dt)
                v[i], dv[i] = max(s, t), ds if lead > 0 else dt if lead < 0 else (ds + dt) / 2
                ddv[i] = a * ddx[i] if lead > 0 else c * ddy[i]
        else:
            _function(code, x, a, b, d, has_value, (v, dv, ddv))
            for i in range(size):
                inner = a * dx[i]
                dv[i], ddv[i] = dv[i] * inner, ddv[i] * inner * inner + dv[i] * (a * ddx[i])
    return v, dv, ddv


@kernel
def evaluate(
    numbers: Array, integers: Array, z: Array, weights: Array, memory: Array, gradient: Array
) -> float:
    """The weighted sum at z, and its gradient."""
    total = 0.0
    for row in range(0, len(z), CHUNK):
        points, shares, target = z[row : row + CHUNK], weights[row:], gradient[row:]
        for i in range(len(points)):
            memory[i] = points[i]
        values, slopes, _ = forward(numbers, integers, row, len(points), 0.0, True, memory)
        for i in range(len(points)):
            total += shares[i] * values[i]
            target[i] = shares[i] * slopes[i]
    return total


@kernel
def _run(
    numbers: Array, integers: Array, z: Array, orders: Array, side: float, memory: Array, out: Array
) -> None:
    for member in range(z.shape[0]):
        for row in range(0, z.shape[1], CHUNK):
            points = z[member, row : row + CHUNK]
            for i in range(len(points)):
                memory[i] = points[i]
            found = forward(numbers, integers, row, len(points), side, orders[0] == 0, memory)
            for k in range(len(orders)):
                source, target = found[orders[k]], out[k, member, row:]
                for i in range(len(points)):
                    target[i] = source[i]
