"""Products with the working columns."""

import numpy as np

from convexreg.core.jit import pasted, step
from convexreg.core.types import Array
from convexreg.core.vectors import copy
from convexreg.solvers.kernels.active_set.columns import (
    add_columns,
    dot,
    dot_columns,
    weighted_norm,
)
from convexreg.solvers.quasi_newton.state import (
    DIAGONAL,
    GRADIENT,
    INVERSE,
    LINEAR,
    POINT,
    RIDGE,
    TARGET,
    UNIT,
    WORK,
    Data,
    State,
)

#: A group's diagonal entries are given their mean, which spares its proximal map a search, if they
#: differ by less than this factor.
EVEN = 4.0


@pasted
def of_output(data: Data, values: Array, output: int) -> Array:
    height = len(values) // data.output_count
    return values[output * height : (output + 1) * height]


@step
def locate(data: Data, state: State) -> None:
    """The residuals at the point."""
    x, unit, amounts = state.vectors[POINT], state.vectors[UNIT], state.vectors[WORK]
    is_stacked = data.output_count > 1
    copy(state.z, data.y)
    for output in range(data.output_count):
        used = 0
        # Backwards, so that this pass and the gradient's each begin with what is in the cache.
        for a in range(state.tally[0].slots - 1, -1, -1):
            j = state.columns[a]
            k, entry = np.uint64(used), np.uint64(j)
            state.picks[k], amounts[k] = data.sources[entry] if is_stacked else j, -x[a] * unit[a]
            used += (x[a] != 0) & (not is_stacked or data.outputs[entry] == output)
        add_columns(of_output(data, state.z, output), amounts, data.Z, state.picks[:used])


@step
def own_loss(data: Data, state: State) -> float:
    """The squared or Huber loss, with its gradient in ``scores``."""
    z, value = state.z, data.total
    if data.total:
        for a, j in enumerate(state.columns[: state.tally[0].slots]):
            value -= state.vectors[POINT, a] * state.vectors[UNIT, a] * (data.y[j] + z[j])
        return value / 2
    for i in range(len(z)):
        slope = min(max(z[i], -data.delta[i]), data.delta[i])
        state.scores[i] = state.rows[i] * slope
        value += state.scores[i] * (z[i] - slope / 2)
    return value


@step
def product(data: Data, state: State, j: int) -> float:
    """Minus the loss's derivative in one entry of θ."""
    if data.total:
        return state.z[j]
    return dot(data.Z, data.sources[j], of_output(data, state.scores, data.outputs[j]))


@step
def correlate(data: Data, state: State, columns: Array, out: Array) -> None:
    """`product` for many entries. Four dense columns of an output share a pass."""
    if data.total:
        for a, j in enumerate(columns):
            out[a] = state.z[j]
        return
    if data.output_count == 1:
        dot_columns(out, data.Z, columns, state.scores)
        return
    found = state.vectors[TARGET]
    for output in range(data.output_count):
        used = 0
        for j in columns:
            state.picks[used] = data.sources[j]
            used += data.outputs[j] == output
        dot_columns(found, data.Z, state.picks[:used], of_output(data, state.scores, output))
        used = 0
        for a, j in enumerate(columns):
            if data.outputs[j] == output:
                out[a], used = found[used], used + 1


@step
def differentiate(data: Data, state: State) -> float:
    """Write the gradient of the smooth terms, and return the sum of those beside the loss."""
    vectors, columns, total = state.vectors, state.columns[: state.tally[0].slots], 0.0
    x, gradient, found = vectors[POINT], vectors[GRADIENT], vectors[WORK]
    correlate(data, state, columns, found)
    unit, ridge, linear = vectors[UNIT], vectors[RIDGE], vectors[LINEAR]
    for a in range(len(columns)):
        gradient[a] = ridge[a] * x[a] + linear[a] - unit[a] * found[a]
        total += (ridge[a] * x[a] / 2 + linear[a]) * x[a]
    return total


@step
def precondition(data: Data, state: State, first: int) -> None:
    """The Hessian's diagonal, for the working groups from this one on."""
    vectors, ends = state.vectors, state.ends
    for g in range(first, state.tally[0].groups):
        own, least, most, total = range(ends[g], ends[g + 1]), np.inf, 0.0, 0.0
        for a in own:
            j = state.columns[a]
            if data.total:
                entry = data.Z.values[data.Z.starts[j] + j]
            else:
                curvature = of_output(data, state.curvature, data.outputs[j])
                entry = weighted_norm(data.Z, data.sources[j], curvature) ** 2
            # A column of zeros may have any.
            entry = entry * vectors[UNIT, a] ** 2 + vectors[RIDGE, a] or vectors[UNIT, a] ** 2
            least, most, total = min(least, entry), max(most, entry), total + entry
            vectors[DIAGONAL, a] = entry
        for a in own:
            if most < EVEN * least:
                vectors[DIAGONAL, a] = total / (ends[g + 1] - ends[g])
            vectors[INVERSE, a] = 1 / vectors[DIAGONAL, a]
