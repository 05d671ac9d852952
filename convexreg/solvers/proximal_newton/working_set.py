"""Which columns `corrector` works on: those in use, and those that the strong rule expects."""

from convexreg.core.jit import step
from convexreg.core.vectors import inner
from convexreg.solvers.kernels.active_set.columns import dot
from convexreg.solvers.kernels.active_set.gram import admit, complete
from convexreg.solvers.kernels.active_set.screen import estimate
from convexreg.solvers.prediction import of_member, threshold
from convexreg.solvers.proximal_newton.state import (
    GRADIENT,
    GRADIENTS,
    POINTS,
    THETA,
    WORK,
    Batch,
    Data,
    State,
)


@step
def join(state: State, j: int, gradient: float) -> bool:
    """Give a column a slot, if there is room."""
    slot = state.gram.tally[0].count
    if slot == len(state.picks):
        return False
    admit(state.gram, j)
    state.vectors[GRADIENT, slot], state.vectors[THETA, slot] = gradient, state.point[j]
    return True


@step
def price(data: Data, batch: Batch, state: State) -> bool:
    """Let the columns join that would move, or soon will. Returns whether there was room."""
    tally, screen, slots = state.tally[0], state.screen, state.gram.slots
    tally.is_priced = True
    if state.gram.tally[0].count == len(slots):
        return True
    l1, following = of_member(batch.l1, tally.member), of_member(batch.l1, tally.member + 1)
    linear = of_member(batch.linear, tally.member)
    error = estimate(screen, data.Z, state.scores, l1, slots)
    guess, norms = screen.products[-1], screen.norms
    for j in range(len(guess)):
        size = abs(linear[j] - guess[j])
        if (size + error * norms[j] <= l1[j]) & (size <= 0.75 * l1[j]) or slots[j] >= 0:
            continue
        least = threshold(l1[j], following[j])
        if size + error * norms[j] > l1[j] or size > least:
            gradient = -dot(data.Z, j, state.scores)
            slope = gradient + linear[j]
            has_room = data.upper[j] > 0 if slope < 0 else data.lower[j] < 0
            is_due = has_room and abs(slope) > least + 1e-14 * tally.total_slope
            if is_due and not join(state, j, gradient):
                return False
    return True


@step
def take_in(data: Data, state: State) -> None:
    """Multiply out the columns that have joined, and give them the model's past gradients."""
    tally, gram, vectors = state.tally[0], state.gram, state.vectors
    count, work = gram.tally[0].count, vectors[WORK, : tally.known]
    if gram.tally[0].ready < count:
        complete(gram, data.Z)
    for k in range(3 if tally.known < count else 0):
        for a in range(tally.known):
            work[a] = vectors[POINTS + k, a] - state.point[gram.columns[a]]
        for a in range(tally.known, count):
            vectors[POINTS + k, a] = state.point[gram.columns[a]]
            vectors[GRADIENTS + k, a] = vectors[GRADIENT, a] + inner(work, gram.matrix[a])
    tally.known = count


@step
def drop_idle(batch: Batch, state: State) -> None:
    """Free the slots of the columns at zero that are not expected. The Hessian is then void."""
    tally, gram, vectors = state.tally[0], state.gram, state.vectors
    l1, following = of_member(batch.l1, tally.member), of_member(batch.l1, tally.member + 1)
    count, known = gram.tally[0].count, tally.known
    gram.tally[0].count, gram.tally[0].ready, tally.known = 0, 0, 0
    for a in range(count):
        j = gram.columns[a]
        is_used = (state.point[j] != 0) | (vectors[THETA, a] != 0) | (state.factor.sides[j] != 0)
        gram.slots[j] = -1
        if is_used or abs(vectors[GRADIENT, a]) >= threshold(l1[j], following[j]):
            for row in range(len(vectors)):
                vectors[row, gram.tally[0].count] = vectors[row, a]
            admit(gram, j)
            tally.known += a < known
