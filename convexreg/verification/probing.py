"""Looking for descent from a point at which the majorize-minimize step rests.

Such a point is a saddle if the step, started a little to one side, moves further out. So the
directions worth trying are the leading eigenvectors of the step's Jacobian, which Arnoldi's
iteration finds from a few steps, and any jump that a tie allows. The true objective then decides.
"""

import numpy as np

from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.fitting.run import NOISE

#: The size of a nudge, in spreads of y.
NUDGE = 1e-5
MAX_NUDGES = 20
#: The distances at which a direction is probed, in spreads of y.
DISTANCES = np.geomspace(1e-9, 1, 19)


def descent(loop: Loop, theta: Array, strengths: Array) -> Array | None:
    """A lower point that a straight path reaches without rising, if one is found."""
    objective = loop.objective
    if not len(directions := _directions(loop, theta, strengths)):
        return None
    level = objective.value(theta, strengths)[0]
    noise, least, lowest = 100 * NOISE * abs(level), level, None
    for direction in (*directions, *-directions):
        points = theta + objective.raw.spread * DISTANCES[:, None] * direction
        values = objective.value(points, strengths)
        reached = np.logical_and.accumulate(values <= level + noise)
        if reached.any():
            reached &= objective.feasible(points)
        if reached.any() and values[reached].min() < least - noise:
            least = values[reached].min()
            lowest = points[reached][values[reached].argmin()][None]
    return lowest


def _directions(loop: Loop, theta: Array, strengths: Array) -> Array:
    objective = loop.objective
    nudge = NUDGE * objective.raw.spread
    rest = loop.tangent(theta, theta, strengths).theta[0]

    def response(direction: Array) -> Array:
        moved = loop.tangent(theta + nudge * direction, theta, strengths).theta[0]
        return (moved - rest) / nudge

    # The seed is fixed so that a verdict can be repeated. Both sides count at a tie.
    start = np.array(np.random.default_rng(0).normal(size=theta.shape[1]))
    start[objective.held] = 0
    start /= np.linalg.norm(start) or 1.0
    found = [response(start), response(-start)]
    basis: list[Array] = []
    images: list[Array] = []
    vector = max(found, key=np.linalg.norm)
    for _ in range(MAX_NUDGES):
        for known in basis * 2:
            vector = vector - (vector @ known) * known
        if (norm := np.linalg.norm(vector)) < 1e-4:
            break
        basis.append(vector / norm)
        vector = response(basis[-1])
        images.append(vector)
    found = [move for move in found + images if np.linalg.norm(move) > 1][:4]
    if basis:
        gains, vectors = np.linalg.eig(np.array(basis) @ np.array(images).T)
        leading = np.argsort(-gains.real)[: min(2, np.count_nonzero(gains.real > 0.9))]
        found += list(vectors[:, leading].real.T @ np.array(basis))
    moves = np.array(found).reshape(-1, len(start))
    return moves / np.linalg.norm(moves, axis=1, keepdims=True)
