"""A path on wide data, solved on few columns at a time.

The method of multipliers passes over all of a penalty's rows at every step, though few are in use.
So several members are solved on the columns that they are likely to need. A member is optimal for
the whole problem if the kinks of the other columns can cancel their gradient.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from convexreg.atoms import Sorted
from convexreg.atoms.envelope import INTERPRETED, Envelope
from convexreg.atoms.grouped import Grouped
from convexreg.core.errors import SolveError
from convexreg.core.jit import kernel
from convexreg.core.types import Array
from convexreg.core.vectors import copy, fill, span
from convexreg.solvers.lagrangian import batches, working_set
from convexreg.solvers.lagrangian.multipliers import RIGID, begin, set_sigma
from convexreg.solvers.lagrangian.splitting import Splitting, Term
from convexreg.solvers.lagrangian.state import AT_BOTH, FOLLOW, KIND, ROW, Batch, State, Terms

#: The fewest columns for which this pays, and the spare columns that a part may always have.
WIDE, SPARE = 300, 100
#: The largest share of the columns for which a part pays.
FEW = 0.25
#: The most members that share their columns, and how many members ahead it looks for these.
TOGETHER, HORIZONS = 32, np.array([1, 3, 7, 14, 28])


def suits(whole: Splitting, batch: Batch) -> bool:
    """Whether it is a path of many columns, whose maps are compiled."""
    is_path = len(batch.starts) >= 4 and (batch.starts[1:] == FOLLOW).all()
    is_compiled = (whole.terms.places[:, KIND] != INTERPRETED).all()
    return bool(whole.design.size >= WIDE and is_path and is_compiled)


def follow(whole: Splitting, batch: Batch, tol: float) -> Array:
    """As `batches.follow`."""
    converged = np.ones(len(batch.starts), bool)
    converged[0], first = batches.follow(whole, batch.take(slice(1)), tol)[0], 1
    count = TOGETHER // 2
    while first < len(converged) and converged[first - 1]:
        kept, end = _forecast(whole, batch, first), min(first + count, len(converged))
        count = min(2 * count, TOGETHER)
        while first < end and FEW * len(kept) > kept.sum():
            solved, missing = _solve_part(whole, batch, first, end, kept, tol)
            first += solved
            if not (missing & ~kept).any():
                break
            kept, count = kept | missing, max(count // 3, 4)
        _rest_at(whole, batch, first - 1)
        if first < end:
            converged[first:end] = batches.follow(whole, batch.take(slice(first, end)), tol)
        first = end
    converged[first:] = batches.follow(whole, batch.take(slice(first, None)), tol)
    return converged


def _rest_at(
    splitting: Splitting,
    batch: Batch,
    member: int,
    columns: Array | slice = slice(None),
    rows: Array | slice = slice(None),
) -> None:
    """Put the state where a member of the whole problem has left it."""
    state, older = splitting.state, max(member - 1, 0)
    state.theta[:], state.older_theta[:] = batch.theta[member, columns], batch.theta[older, columns]
    state.u[:], state.older_u[:] = batch.u[member, rows], batch.u[older, rows]
    splitting.is_warm = True


def _forecast(whole: Splitting, batch: Batch, first: int) -> Array:
    """Columns for the next members.

    They are the columns that would enter a little later if the loss's gradient stayed as it is.
    """
    later = np.minimum(first + HORIZONS, len(batch.starts) - 1)
    ahead = Batch.of(batch.places, batch.values[later], whole.state, AT_BOTH)
    ahead.allowed[:] = batch.allowed[first - 1]
    needed = batch.theta[first - 1] != 0
    needed[: whole.design.levels] = True
    entering = np.logical_or.accumulate(_missing(whole, ahead))
    reach = np.count_nonzero(entering[1:].sum(axis=1) <= max(SPARE, needed.sum()))
    return needed | entering[reach]


def _solve_part(
    whole: Splitting, batch: Batch, first: int, end: int, kept: Array, tol: float
) -> tuple[int, Array]:
    """Returns how many members these columns have solved, and the columns that the others miss."""
    part, rows, penalties = _restricted(whole, kept)
    _rest_at(part, batch, first - 1, kept, rows)
    run, varying = batch.take(slice(first, end)), penalties[batch.places]
    places = (np.cumsum(penalties) - 1)[batch.places[varying]]
    small = Batch.of(places, run.values.compress(varying, axis=1), part.state)
    small.starts[:], small.ratios[:] = run.starts, run.ratios
    if run.starts[0] == AT_BOTH:
        small.theta[:], small.u[:] = run.theta[:, kept], run.u[:, rows]
    try:
        if not batches.follow(part, small, tol).all():
            return 0, kept
    except SolveError:
        return 0, kept
    run.theta[:], run.u[:], run.starts[:] = 0, batch.u[first - 1], AT_BOTH
    run.theta[:, kept], run.u[:, rows], run.allowed[:] = small.theta, small.u, small.allowed
    missing = _missing(whole, run)
    return int(np.append(missing.any(axis=1), True).argmax()), missing.any(axis=0)


def _restricted(whole: Splitting, kept: Array) -> tuple[Splitting, Array, Array]:
    """The splitting where other coordinates are zero, with masks of its rows and its penalties."""
    terms, design, matrix = whole.terms, whole.design, whole.matrix[:, kept]
    rows = np.append(np.ones(whole.base, bool), np.diff(matrix.indptr) > 0) | (terms.offset != 0)
    listed, penalties = whole.listed[:1], []
    for (atom, offset, width), place in zip(whole.listed[1:], whole.rows[1:], strict=True):
        used, owners = np.zeros(width, bool), atom.per_row(np.arange(width))
        if isinstance(atom, Grouped) or atom.is_entrywise:
            used[owners[rows[place]]] = True
        else:
            used[:] = rows[place] = True
        if isinstance(atom, Sorted) and not atom.is_norm:
            # Its zeros would take their ranks among the other entries.
            rows[place] = used[owners]
        penalties.append(used)
        if used.any():
            atom = atom if rows[place].all() else atom.take(rows[place])
            listed.append(Term(atom, offset[rows[place]], int(used.sum())))
    Z = design.Z[:, kept[design.levels - 1 :]]
    design = replace(design, Z=Z if sparse.issparse(Z) else np.asfortranarray(Z), offsets=None)
    part = Splitting(
        design, listed, matrix[rows[whole.base :]], terms.lower[kept], terms.upper[kept]
    )
    mask = np.concatenate([*penalties, kept, kept])
    part.terms.penalties[:] = terms.penalties[mask]
    part.terms.weights[part.weights[0]] = terms.weights[whole.weights[0]]
    part.terms.metric[:], part.terms.lengths[:] = terms.metric[rows], terms.lengths[rows]
    for name in "spread", "typical", "floor":
        part.state.scalars[name] = whole.state.scalars[name]
    return part, rows, mask


def _missing(whole: Splitting, batch: Batch) -> Array:
    """For each member, the coordinates that cannot stay at zero."""
    design = whole.design
    duals = batch.u[:, : whole.base].reshape(len(batch.u), design.levels, -1).sum(axis=1)
    gradients = np.zeros(batch.theta.shape)
    gradients[:, design.levels - 1 :] -= duals @ design.Z
    _price(whole.terms, whole.state, whole.out, batch, gradients)
    return gradients != 0


@kernel
def _price(terms: Terms, state: State, out: Envelope, batch: Batch, gradients: Array) -> None:
    """Overwrite the loss's gradients with a mask of the entries that the kinks cannot cancel."""
    s, base, size = state.scalars[0], terms.places[1, ROW], len(state.theta)
    set_sigma(terms, state, RIGID * s.objective / s.point**2, 1, out)
    for member in range(len(gradients)):
        begin(terms, state, batch, member)
        gradient, z, matrix = gradients[member], state.z[base:], terms.matrix
        for j in range(size):
            state.is_fixed[j], state.gradient[j] = (
                state.theta[j] == 0,
                gradient[j] + terms.linear[j],
            )
        copy(z, terms.offset[base:])
        for k in range(len(terms.owners)):
            i, column = np.uint64(terms.owners[k]), np.uint64(matrix.columns[k])
            state.z[i] += matrix.row_values[k] * state.theta[column]
            state.gradient[column] += matrix.row_values[k] * state.u[i]
        for row in span(base, len(state.z)):
            state.inactive[row] = state.z[row] == 0
        working_set.restart(terms.levels, state)
        working_set.list_outside(state)
        outside, allowed = state.working[s.count :], 2 * batch.allowed[member]
        fill(gradient, 0.0)
        if not working_set.cancel(terms, state, out, allowed, True) <= allowed:
            for entry in outside:
                gradient[entry] = not abs(state.gradient[entry]) <= allowed / size**0.5
        copy(batch.u[member], state.u)
