"""The Newton matrix of the augmented Lagrangian on the working set, and its factor.

The loss's share is a Gram matrix that is kept between steps. Few rows change their weight in a
step, and few columns enter along a path, so it is updated wherever that is cheaper.
"""

from math import inf, sqrt

import numpy as np

from convexreg.atoms.envelope import INTERPRETED, Envelope
from convexreg.core import blas
from convexreg.core.elementary import inlined
from convexreg.core.jit import step
from convexreg.core.types import Array
from convexreg.core.vectors import add_scaled, fill, inner, span
from convexreg.solvers.lagrangian.rows import HESSIAN, add_column, adjoint, ask
from convexreg.solvers.lagrangian.state import BAND, KIND, ROW, Compressed, State, Terms


@inlined
def add_row(
    terms: Terms, row: int, scale: float, members: Array, places: Array, out: Array
) -> None:
    """Add a multiple of a loss's row, on the coordinates ``members``, which have these places."""
    matrix, n, levels = terms.Z, terms.Z.height, terms.levels
    shift, level, row = levels - 1, row // n, row % n
    if matrix.is_dense:
        out[level] += scale * matrix.values[row]
        for k in span(levels, len(members)):
            out[k] += scale * matrix.values[np.uint64(n * (members[k] - shift) + row)]
        return
    for k in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        j = matrix.columns[k]
        if (place := level if j == 0 else places[j + shift]) >= 0:
            out[place] += scale * matrix.row_values[k]


@inlined
def add_sparse_square(
    matrix: Compressed, row: int, weight: float, first: int, places: Array, lead: int, out: Array
) -> None:
    """Add a row's weighted outer product. Column 0 has the place ``first``."""
    begin, end = matrix.row_starts[row], matrix.row_starts[row + 1]
    for k in range(begin, end):
        a = places[matrix.columns[k]] if matrix.columns[k] else first
        for m in range(begin, end if a >= 0 else 0):
            b = places[matrix.columns[m]] if matrix.columns[m] else first
            if b >= a:
                out[a * lead + b] += weight * matrix.row_values[k] * matrix.row_values[m]


@step
def update_gram(terms: Terms, state: State, out: Envelope) -> float:
    """Bring the Gram matrix to the loss's present weights, up to the factor that is returned."""
    s, n, levels = state.scalars[0], terms.Z.height, terms.levels
    rows, lead, weights, change = n * levels, s.capacity, state.gram_weights, state.work[0]
    count, changed, used, missing, least, most = 0, 0, 0, 0, inf, 1e-300
    for i in range(rows):
        state.listed[np.uint64(count)] = i
        count += (out.diagonal[i] > 0) | (weights[i] != 0)
    listed = state.listed[:count]
    for i in listed:
        ratio = out.diagonal[i] / max(terms.metric[i], 1e-300)
        least, most = min(least, ratio if ratio > 0 else inf), max(most, ratio)
    # Where only some rows are in kinks, the others then keep their weights as σ grows.
    top = min(max(least, 1e-8 * most), most)
    for i in listed:
        wanted = out.diagonal[i] / top
        change[i] = (wanted - weights[i]) * (abs(wanted - weights[i]) > 1e-4 * wanted)
        changed, used = changed + (change[i] != 0), used + (wanted > 0)
    for j in state.working[: s.count]:
        missing += state.slots[j] < 0
    cost = changed * (s.cached + missing) ** 2 + 8 * missing * rows * s.count
    if cost >= 0.7 * used * s.count**2 or s.cached + missing > lead or not s.cached:
        for j in state.members[: s.cached]:
            state.slots[j] = -1
        s.cached = 0
        for i in listed:
            weights[i], change[i] = 0.0, out.diagonal[i] / top
    is_new = s.cached == 0
    for j in state.working[: s.count]:
        if state.slots[j] >= 0:
            continue
        slot, column = s.cached, state.work[1, :rows]
        state.slots[j], state.members[slot], s.cached = slot, j, slot + 1
        if not is_new:
            fill(column, 0.0)
            for level in range(levels):
                add_column(terms.Z, j - levels + 1, -1.0, column[n * level : n * (level + 1)])
            for i in range(rows):
                column[i] *= weights[i]
            adjoint(terms, column, state.members[: s.cached], state.work[2], state.direction)
        for k in range(s.cached):
            state.gram[k * lead + slot] = 0.0 if is_new else state.direction[state.members[k]]
    size, members = s.cached, state.members[: s.cached]
    for sign in (1.0, -1.0):
        filled = 0
        for i in listed:
            if sign * change[i] > 0:
                weights[i] += change[i]
                if not terms.Z.is_dense:
                    places = state.slots[levels - 1 :]
                    add_sparse_square(terms.Z, i % n, change[i], i // n, places, lead, state.gram)
                    continue
                row = state.band[filled * size : (filled + 1) * size]
                fill(row, 0.0)
                add_row(terms, i, sqrt(sign * change[i]), members, state.slots, row)
                filled += 1
            if filled == BAND or (filled and i == listed[-1]):
                blas.add_squares(state.blas, state.gram, lead, sign, state.band, (filled, size))
                filled = 0
    # In the order of the Gram matrix, the working set reads only its upper triangle.
    count = 0
    for j in members:
        if state.position[j] >= 0:
            state.position[j], state.working[count], count = count, j, count + 1
    return top


@step
def add_outer(state: State, scale: float) -> None:
    """Add a multiple of the outer product of the vector in ``band``, which is then cleared."""
    size = state.scalars[0].count
    vector = state.band[:size]
    for a in range(size):
        if vector[a] != 0:
            add_scaled(state.factor[a * size + a : (a + 1) * size], scale * vector[a], vector[a:])
    fill(state.band[: 2 * size], 0.0)


@inlined
def gather(terms: Terms, state: State, row: int, scale: float, count: int) -> int:
    """Add a multiple of a penalty's row to that vector, and extend the list of its places."""
    matrix, size = terms.matrix, state.scalars[0].count
    vector, is_listed = state.band[:size], state.band[size:]
    for k in span(matrix.row_starts[row], matrix.row_starts[row + 1]):
        place = state.position[matrix.columns[k]]
        if place >= 0:
            vector[place] += scale * matrix.row_values[k]
            state.listed[count] = place
            count += is_listed[place] == 0
            is_listed[place] = 1.0
    return count


@inlined
def add_gathered(state: State, scale: float, count: int) -> None:
    """As `add_outer`, by the list where that is short."""
    size, vector, listed = state.scalars[0].count, state.band, state.listed
    if 4 * count > size + 32:
        add_outer(state, scale)
        return
    for done in range(count):
        a = listed[done]
        factor = scale * vector[a]
        for b in listed[done:count]:
            state.factor[np.uint64(min(a, b) * size + max(a, b))] += factor * vector[np.uint64(b)]
        vector[a] = vector[size + a] = 0.0


@step
def assemble(terms: Terms, state: State, out: Envelope, top: float) -> None:
    """Write the upper triangle of the Newton matrix."""
    s, matrix, position = state.scalars[0], state.factor, state.position
    size, base, slots = s.count, terms.places[1, ROW], state.listed
    working, vector = state.working[:size], state.band[:size]
    for a in range(size):
        slots[a] = state.slots[working[a]]
    for a in range(size):
        source, target = state.gram[slots[a] * s.capacity :], matrix[a * size :]
        for b in span(a, size):
            target[b] = top * source[np.uint64(slots[b])]
        target[a] += terms.ridge[working[a]]
    fill(state.band[: 2 * size], 0.0)
    for head in range(base):
        if out.scale[head] != 0:
            row = head
            while row >= 0:
                add_row(terms, row, out.vector[row], working, position, vector)
                row = out.following[row]
            add_outer(state, out.scale[head])
    for term in range(len(terms.places) - 1):
        first = terms.places[term, ROW]
        if terms.places[term, KIND] == INTERPRETED:
            ask(terms.key, HESSIAN, term)
        for i in range(first, terms.places[term + 1, ROW] if term else 0):
            if out.diagonal[i] > 0:
                add_gathered(state, out.diagonal[i], gather(terms, state, i - base, 1.0, 0))
            if out.scale[i] != 0:
                link, count = i - first, 0
                while link >= 0:
                    member = first + link
                    count = gather(terms, state, member - base, out.vector[member], count)
                    link = out.following[member]
                add_gathered(state, out.scale[i], count)


@step
def factorise(terms: Terms, state: State, out: Envelope, damping: float) -> bool:
    """Factor the Newton matrix plus damping, which is raised as rounding requires."""
    size, top = state.scalars[0].count, update_gram(terms, state, out)
    for own, shared in (1e-15, 0.0), (1e-12, 1e-15), (1e-9, 1e-12), (1e-6, 1e-8), (1.0, 1.0):
        assemble(terms, state, out, top)
        largest = 0.0
        for a in range(size):
            largest = max(largest, state.factor[a * (size + 1)])
        for a in range(size):
            entry = max(state.factor[a * (size + 1)], 0.0)
            state.factor[a * (size + 1)] = entry * (1 + own) + shared * largest + damping
        if blas.factor_flat(state.blas, state.factor, size):
            return True
    return False


@step
def apply_hessian(terms: Terms, out: Envelope, vector: Array, product: Array) -> None:
    """The Hessian of the last maps times a vector of the rows."""
    for i in range(len(product)):
        product[i] = out.diagonal[i] * vector[i]
    for term in range(len(terms.places) - 1):
        first = terms.places[term, ROW]
        for head in range(first, terms.places[term + 1, ROW]):
            row, along = head - first if out.scale[head] else -1, 0.0
            while row >= 0:
                along += out.vector[first + row] * vector[first + row]
                row = out.following[first + row]
            row = head - first if along else -1
            while row >= 0:
                product[first + row] += out.scale[head] * along * out.vector[first + row]
                row = out.following[first + row]


@step
def newton_direction(state: State) -> float:
    """Solve for the direction with the factor, and return the rate at which the value falls."""
    size, R, descent = state.scalars[0].count, state.factor, 0.0
    x = state.band[:size]
    for a in range(size):
        x[a] = -state.gradient[state.working[a]]
    for a in range(size):
        x[a] /= R[a * (size + 1)]
        descent += x[a] * x[a]
        add_scaled(x[a + 1 :], -x[a], R[a * (size + 1) + 1 :])
    fill(state.direction, 0.0)
    for a in range(size - 1, -1, -1):
        x[a] = (x[a] - inner(x[a + 1 :], R[a * (size + 1) + 1 :])) / R[a * (size + 1)]
        state.direction[state.working[a]] = x[a]
    return descent
