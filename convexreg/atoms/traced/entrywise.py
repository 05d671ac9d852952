"""A user's entrywise function, with the derivatives, proximal map and gap that its tape gives."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial
from math import copysign, inf, nan
from typing import Any, Self

import cvxpy as cp
import numpy as np

from convexreg.atoms.base import ROUNDING
from convexreg.atoms.custom import Custom
from convexreg.atoms.envelope import TRACED, Compiled, Envelope
from convexreg.atoms.traced.affine import Affine, Reader, Untraceable
from convexreg.atoms.traced.recording import ANY, Operand, Recorder, interior
from convexreg.atoms.traced.tape import CHUNK, evaluate, forward
from convexreg.core.elementary import inlined, ordered
from convexreg.core.jit import floats
from convexreg.core.types import Array, Expression


class Traced(Custom):
    """The hand-written solvers run the tape, and CVXPY's route the function it was read from."""

    def __init__(self, recorder: Recorder, result: Operand, function: Any = None) -> None:
        super().__init__(function, None)
        self.tape = recorder.tape(result)
        self.is_piecewise_quadratic = result.degree < ANY
        self.is_piecewise_linear = result.degree <= 1
        #: Where pieces meet, with the slopes to the left and right, and each piece's curvature.
        self.knots = knots = recorder.knots()
        if self.is_piecewise_quadratic:
            points = interior(knots)
            slopes, self.curvatures = self.tape.run(points, (1, 2))
            rises = self.curvatures[:-1] * (knots - points[:-1])
            left, right = (
                slopes[:-1] + rises,
                slopes[1:] + self.curvatures[1:] * (knots - points[1:]),
            )
            sizes = np.abs(slopes[:-1]) + np.abs(slopes[1:])
        else:
            self.curvatures, apart = np.zeros((len(knots) + 1, knots.shape[1])), 1e-15 * abs(knots)
            left, right = (
                self.tape.run(knots + side * apart, (1,), side)[0] for side in (-1.0, 1.0)
            )
            left[1:] = np.where(np.diff(knots, axis=0) > 0, left[1:], right[1:])
            sizes = np.abs(left) + np.abs(right)
        self.left, self.right = left, np.where(right - left > 1e-13 * sizes, right, left)
        has_hidden_knots = any(switch.degree == ANY for switch in recorder.switches)
        self.is_smooth = not (has_hidden_knots or (self.right > left).any())
        if self.is_piecewise_linear and not knots[self.right > left].any():
            self.degree = 1.0
            self.is_norm = bool((left[0] < 0).all() and (self.right[-1] > 0).all())
        if self.is_piecewise_quadratic and not self.curvatures[[0, -1]].any():
            reach = np.abs(knots).max(axis=0)
            self.tails = reach if len(reach) > 1 else float(reach[0])

    def value(self, z: Array) -> Array:
        return self.tape.run(z, (0,))[0]

    def slope(self, z: Array) -> Array:
        return self.tape.run(z, (1,))[0]

    def curvature(self, z: Array) -> Array:
        return np.maximum(self.tape.run(z, (2,))[0], 0)

    def evaluator(self, z: Array, weights: Array, gradient: Array) -> Callable[[], float]:
        return partial(evaluate, *self.tape, z, floats(weights), np.empty(self.tape.room), gradient)

    @cached_property
    def kink(self) -> Array:
        """For each row, the largest multiple of |z| that leaves a minimum at 0 if taken off."""
        at = np.argmax(self.knots == 0, axis=0), np.arange(self.knots.shape[1])
        return np.maximum(np.minimum(-self.left[at], self.right[at]), 0)

    def dual_norm(self, u: Array) -> Array:
        return np.maximum(u / self.right[-1], u / self.left[0])

    def take(self, rows: Array) -> Self:
        taken = copy(self)
        taken.tape = self.tape.take(np.flatnonzero(rows) if rows.dtype == bool else rows)
        vars(taken).pop("kink", None)
        if self.knots.shape[1] > 1:
            for name in "knots", "left", "right", "curvatures":
                setattr(taken, name, getattr(self, name)[:, rows])
        return taken

    def _segments(self) -> Iterator[Array]:
        """For each piece and each knot in turn: a point of it, the slope there, and the curvature.

        A piece is measured from its end nearer to zero, and a kink has infinite curvature.
        """
        knots, left, right, last = self.knots, self.left, self.right, len(self.knots)
        for k, curvature in enumerate(self.curvatures):
            below, above = max(k - 1, 0), min(k, last - 1)
            is_from_below = k == last or (k > 0) & (knots[below] >= 0)
            yield np.where(is_from_below, knots[below], knots[above])
            yield np.where(is_from_below, right[below], left[above])
            yield curvature
            if k < last:
                is_kink = right[k] > left[k]
                yield from (knots[k], left[k] * ~is_kink, np.where(is_kink, inf, curvature))

    def compiled(self, size: int) -> Compiled:
        table = np.vstack([self.knots, self.left, self.right, *self._segments()])
        header = [*self.knots.shape, self.is_piecewise_quadratic, len(self.tape.numbers)]
        numbers = [self.tape.numbers, table.T.ravel(), np.zeros(self.tape.room)]
        return Compiled(TRACED, np.concatenate(numbers), np.append(header, self.tape.integers))

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        """The gap is the area between the slope and u, from z to where they meet: walk there."""
        held = np.isinf(weights)
        slip, u, weights = u[held] @ z[held], np.where(held, 0.0, u), np.where(held, 0.0, weights)
        side, sizes = np.sign(u - weights * self.slope(z)), np.abs(z)
        length = 1e-15 * (sizes + (np.median(sizes[sizes > 0]) if sizes.any() else 1e-60))
        point, area = z.copy(), -slip
        for _ in range(120):
            slope = weights * self.slope(point)
            height = side * (u - slope)
            side[~(height > ROUNDING * np.abs(slope))] = 0
            if not side.any():
                return float(area)
            area += height[side != 0] @ length[side != 0]
            point, length = point + side * length, 8 * length
        return np.inf


def entrywise(
    function: Callable[[Expression], Expression], z: Expression, expression: Expression
) -> Custom:
    """The atom of ``expression = function(z)``: traced, or with the reason why it cannot be."""
    try:
        recorder = Recorder(Reader([z]), Affine.identity(0, z.size))
        atom = Traced(recorder, recorder.record(expression), function)
        z.save_value(points := np.cos(np.arange(z.size) ** 2.0) * np.resize([0.3, 3], z.size))
        with np.errstate(all="ignore"):
            check_agreement(atom.value(points), expression)
    except Untraceable as reason:
        return Custom(function, str(reason))
    return atom


def check_agreement(values: Array, expression: cp.Expression) -> None:
    """Refuse a trace whose values are not CVXPY's own, where those are finite."""
    theirs = np.ravel(expression.value)
    known = np.isfinite(theirs) & (np.abs(theirs) < 1e200)
    errors = np.abs(np.ravel(values) - theirs)[known]
    if not (errors <= 1e-7 * np.abs(theirs[known]).max(initial=0) + 1e-14).all():
        raise Untraceable("a part whose trace does not have CVXPY's value")


@inlined
def _locate(table: Array, stride: int, count: int, weights: Array, out: Envelope) -> None:
    """Write the map as if it were piecewise quadratic, and in ``following`` each row's segment."""
    z, u, sigma, segments = out.z, out.u, out.sigma, out.following
    for i in range(len(z)):
        segments[i] = 0
    for k in range(count):
        knot, left, right = table[k], table[count + k], table[2 * count + k]
        for i in range(len(z)):
            if stride:
                own = table[stride * i + k :]
                knot, left, right = own[0], own[count], own[2 * count]
            free = u[i] + sigma[i] * (z[i] - knot)
            segments[i] += (free >= weights[i] * left) + (free > weights[i] * right)
    for i in range(len(z)):
        weight, at = weights[i], stride * i + 3 * (count + segments[i])
        if not 0 < weight < inf:
            out.gradient[i] = u[i] + sigma[i] * z[i] if weight else 0.0
            out.diagonal[i] = sigma[i] if weight else 0.0
            continue
        knot, slope = table[np.uint64(at)], weight * table[np.uint64(at + 1)]
        curvature = min(weight * table[np.uint64(at + 2)], 1e300)
        share = curvature / (curvature + sigma[i])
        out.gradient[i] = slope + share * (u[i] + sigma[i] * (z[i] - knot) - slope)
        out.diagonal[i] = sigma[i] * share


@ordered
def _newton(i: int, slope: float, curvature: float, out: Envelope) -> bool:
    """One safeguarded Newton step on a row's x − z. Returns whether it has arrived."""
    move, low, high, last = out.vector[i], out.first_work[i], out.second_work[i], out.third_work[i]
    sigma, target = out.sigma[i], out.u[i] - out.sigma[i] * move
    miss, curvature = slope - target, max(curvature, 0.0)
    # Outside the domain, the slope tells only which way to go.
    step = -miss / (curvature + sigma) if abs(slope) < 1e100 else nan
    if abs(miss) <= 1e-9 * abs(slope) or abs(step) <= 1e-17 * abs(out.z[i]):
        out.gradient[i] = slope + curvature * step
        out.diagonal[i] = sigma / (1 + sigma / curvature)
        return True
    low, high = (low, move) if miss > 0 else (move, high)
    if high - low <= 1e-16 * (abs(out.z[i]) + abs(move)):
        # The slope jumps here.
        out.gradient[i], out.diagonal[i] = target, sigma
        return True
    if not (low < move + step < high and 2 * abs(step) <= abs(last)):
        far = 2 * abs(last) if abs(last) < inf else abs(out.z[i] + move) + 1
        step = (low + high) / 2 - move if high - low < inf else copysign(far, -miss)
    out.vector[i], out.first_work[i], out.second_work[i] = move + step, low, high
    out.third_work[i], out.gradient[i] = step, target
    return False


@ordered
def envelope(numbers: Array, integers: Array, weights: Array, out: Envelope) -> None:
    count, columns, is_quadratic, start = integers[0], integers[1], integers[2], integers[3]
    width, size = 9 * count + 3, len(out.z)
    memory, instructions, searching = (
        numbers[start + width * columns :],
        integers[4:],
        out.following,
    )
    # With a stride that is known to be 0, the loops vectorise.
    if columns == 1:
        _locate(numbers[start:], 0, count, weights, out)
    else:
        _locate(numbers[start:], width, count, weights, out)
    if is_quadratic:
        return
    for i in range(size):
        table, segment = numbers[start + (width * i if columns > 1 else 0) :], out.following[i]
        rests = table[3 * (count + segment) + 2] == inf or not 0 < weights[i] < inf
        piece = segment // 2
        low = 0.0 if rests else table[piece - 1] - out.z[i] if piece else -inf
        high = 0.0 if rests else table[piece] - out.z[i] if piece < count else inf
        out.first_work[i], out.second_work[i], out.third_work[i] = low, high, inf
        # A point on a knot would have the slope of neither piece.
        margin = min(1e-3 * abs(out.z[i]) + 1e-100, (high - low) / 2)
        out.vector[i] = 0.0 if low < 0 < high else low + margin if low >= 0 else high - margin
        searching[i] = low < high
    for row in range(0, size, CHUNK):
        end = min(row + CHUNK, size)
        for _ in range(200):
            for i in range(row, end):
                memory[i - row] = out.z[i] + out.vector[i]
            _, slopes, curves = forward(numbers, instructions, row, end - row, 0.0, False, memory)
            left = 0
            for i in range(row, end):
                if searching[i]:
                    weight = weights[i]
                    searching[i] = not _newton(
                        i, weight * slopes[i - row], weight * curves[i - row], out
                    )
                    left += searching[i]
            if not left:
                break
    for i in range(size):
        out.vector[i] = 0.0
