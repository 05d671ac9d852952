"""Products with the rows, and the terms' proximal maps on them."""

from collections.abc import Callable
from weakref import WeakValueDictionary

from numba import njit, objmode

from convexreg.atoms import proximal
from convexreg.atoms.envelope import INTERPRETED, Envelope
from convexreg.core.elementary import inlined
from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, copy, fill, inner, span
from convexreg.solvers.lagrangian.state import (
    INTEGER,
    KIND,
    NUMBER,
    ROW,
    WEIGHT,
    Compressed,
    Terms,
)

#: What Python can be asked: nothing, so that it hears Ctrl-C, or a part of an interpreted term.
LISTEN, MAP, HESSIAN, GAP = range(4)
INTERPRETERS: WeakValueDictionary[int, Callable[[int, int], float]] = WeakValueDictionary()


def _answer(key: int, request: int, term: int) -> float:
    return INTERPRETERS[key](request, term)


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def ask(key: int, request: int, term: int) -> float:
    with objmode(answer="float64"):
        answer = _answer(key, request, term)
    return answer


@inlined
def add_column(matrix: Compressed, j: int, scale: float, out: Array) -> None:
    first, last = matrix.starts[j], matrix.starts[j + 1]
    if matrix.is_dense:
        add_scaled(out, scale, matrix.values[first:last])
    else:
        for k in span(first, last):
            out[matrix.rows[k]] += scale * matrix.values[k]


@inlined
def column_product(matrix: Compressed, j: int, vector: Array) -> float:
    first, last, total = matrix.starts[j], matrix.starts[j + 1], 0.0
    if matrix.is_dense:
        return inner(vector, matrix.values[first:last])
    for k in span(first, last):
        total += vector[matrix.rows[k]] * matrix.values[k]
    return total


@inlined
def four_columns(terms: Terms, four: Array) -> tuple[Array, Array, Array, Array]:
    """Those of a dense Z for some coordinates. Four share one pass over a vector."""
    values, n, shift = terms.Z.values, terms.Z.height, terms.levels - 1
    return (
        values[n * max(four[0] - shift, 0) :],
        values[n * max(four[1] - shift, 0) :],
        values[n * max(four[2] - shift, 0) :],
        values[n * max(four[3] - shift, 0) :],
    )


@step
def image(terms: Terms, theta: Array, listed: Array, out: Array) -> None:
    """The rows' linear part at θ. ``listed`` is room."""
    n, levels, count = terms.Z.height, terms.levels, 0
    first, others = out[:n], out[n * levels :]
    fill(out, 0.0)
    for j in range(len(theta)):
        if theta[j] != 0:
            add_column(terms.matrix, j, theta[j], others)
            listed[count], count = j, count + (j >= levels)
    rest = count - count % 4 if terms.Z.is_dense else 0
    for k in range(0, rest, 4):
        a, b, c, d = four_columns(terms, listed[k:])
        s, t, v, w = (
            theta[listed[k]],
            theta[listed[k + 1]],
            theta[listed[k + 2]],
            theta[listed[k + 3]],
        )
        for i in range(len(first)):
            first[i] -= s * a[i] + t * b[i] + v * c[i] + w * d[i]
    for j in listed[rest:count]:
        add_column(terms.Z, j - levels + 1, -theta[j], first)
    for level in range(levels - 1, -1, -1):
        if level:
            copy(out[n * level : n * (level + 1)], first)
        add_column(terms.Z, 0, -theta[level], out[n * level : n * (level + 1)])


@step
def adjoint(terms: Terms, u: Array, columns: Array, summed: Array, out: Array) -> None:
    """Some columns' products with a vector of the loss's rows, or of all. ``summed`` is room."""
    n, levels = terms.Z.height, terms.levels
    shared, others = u[:n], u[n * levels :]
    if levels > 1:
        shared = summed[:n]
        fill(shared, 0.0)
        for level in range(levels):
            add_scaled(shared, 1.0, u[n * level :])
    rest = len(columns) - len(columns) % 4 if terms.Z.is_dense else 0
    for k in range(0, rest, 4):
        a, b, c, d = four_columns(terms, columns[k:])
        s = t = v = w = 0.0
        for i in range(len(shared)):
            x = shared[i]
            s, t, v, w = s - x * a[i], t - x * b[i], v - x * c[i], w - x * d[i]
        out[columns[k]], out[columns[k + 1]], out[columns[k + 2]], out[columns[k + 3]] = s, t, v, w
    for k in range(len(columns)):
        j = columns[k]
        if k >= rest or j < levels:
            own = u[n * j : n * (j + 1)] if j < levels else shared
            out[j] = -column_product(terms.Z, max(j - levels + 1, 0), own)
        if len(others):
            out[j] += column_product(terms.matrix, j, others)


@step
def envelope(terms: Terms, first_term: int, last_term: int, out: Envelope) -> None:
    """Run the maps of some terms."""
    for term in range(first_term, last_term):
        here, end = terms.places[term], terms.places[term + 1]
        a, b = here[ROW], end[ROW]
        if a == b:
            continue
        if here[KIND] == INTERPRETED:
            ask(terms.key, MAP, term)
            continue
        proximal.run(
            here[KIND],
            terms.numbers[here[NUMBER] : end[NUMBER]],
            terms.integers[here[INTEGER] : end[INTEGER]],
            terms.weights[here[WEIGHT] : end[WEIGHT]],
            Envelope(
                out.z[a:b], out.u[a:b], out.sigma[a:b], out.gradient[a:b], out.diagonal[a:b],
                out.vector[a:b], out.scale[a:b], out.following[a:b], out.order[a:b],
                out.first_work[a:b], out.second_work[a:b], out.third_work[a:b],
            ),
        )  # fmt: skip
