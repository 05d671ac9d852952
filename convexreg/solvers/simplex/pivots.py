"""The long-step simplex on a band of rows and a working set of coefficients.

A coefficient *rests* (at zero, at a bound, or where a start left it) or is *active*. There are
as many *tight* rows, whose residual is zero, as active coefficients. Each resting coefficient and
each tight row owns an edge: the direction that moves it by one and keeps all the others still.
A pivot takes the steepest falling edge, crosses kinks as long as the objective falls, and hands
the edge to the kink at which it stops.

Invariant: ``basis.gradient`` is the gradient under the present duals. A row that is not tight has
the dual of its side. A tight row keeps the dual that it came with, and its edge's price is the
correction to it.
"""

import numpy as np

from convexreg.solvers.simplex.products import move_sites, read_row, sweep_duals
from convexreg.solvers.simplex.state import (
    BLOCKED,
    CLOSE,
    LEAST,
    RIM,
    SHIFT,
    TIRED,
    Band,
    Basis,
    Costs,
    Nodes,
    Point,
    step,
)
from convexreg.solvers.simplex.vectors import combine, dot, select

#: Along an edge of length one, speeds and slopes below this may be rounding errors.
FLAT = 1e-11


@step
def penalty_slopes(costs: Costs, j: int, value: float) -> tuple[float, float]:
    """What the penalty and the bounds charge for raising a coefficient, and for lowering it."""
    l1 = costs.l1[j]
    forward = np.inf if value >= costs.upper[j] else l1 if value >= 0 else -l1
    backward = np.inf if value <= costs.lower[j] else l1 if value <= 0 else -l1
    return forward, backward


@step
def place_slot(basis: Basis, slot: int, place: int) -> None:
    """Swap a slot to a place in the order."""
    old = 0
    while basis.order[old] != slot:
        old += 1
    basis.order[old], basis.order[place] = basis.order[place], slot


@step
def update_edges(point: Point, basis: Basis) -> None:
    """Subtract ``direction × ratio`` from the tableau, and price and measure every edge."""
    active, working = point.now.active, point.now.working
    price, norm, ratio, order = basis.price, basis.norm, basis.ratio, basis.order
    for e in range(working):
        rests = basis.owner[e] < 0
        price[e] = basis.gradient[~basis.owner[e]] if rests else 0.0
        norm[e] = 1.0 if rests else 0.0
    for k in range(0, active - 1, 2):
        a, b = basis.tableau[order[k]], basis.tableau[order[k + 1]]
        da, db = basis.direction[k], basis.direction[k + 1]
        ga = basis.gradient[order[k]] + basis.slope[order[k]]
        gb = basis.gradient[order[k + 1]] + basis.slope[order[k + 1]]
        for e in range(working):
            ta, tb = a[e] - da * ratio[e], b[e] - db * ratio[e]
            a[e], b[e] = ta, tb
            price[e] += ga * ta + gb * tb
            norm[e] += ta * ta + tb * tb
    if active % 2:
        slot = order[active - 1]
        a, da = basis.tableau[slot], basis.direction[active - 1]
        ga = basis.gradient[slot] + basis.slope[slot]
        for e in range(working):
            a[e] -= da * ratio[e]
            price[e] += ga * a[e]
            norm[e] += a[e] * a[e]


@step
def choose_edge(point: Point, basis: Basis) -> int:
    """The edge along which the objective falls most steeply, or −1."""
    floor = 1e-14 * point.now.mass
    for e in range(point.now.working):
        fall = max(-basis.price[e] - basis.forward[e], basis.price[e] - basis.backward[e])
        basis.merit[e] = fall * fall / basis.norm[e] if fall > floor else 0.0
    edge, best = -1, (floor / 20) ** 2
    for e in range(point.now.working):
        if basis.merit[e] > best:
            edge, best = e, basis.merit[e]
    return edge


@step
def trace_edge(point: Point, basis: Basis, edge: int, way: float) -> int:
    """Set the direction of an edge, and return how many slots, first in the order, it moves."""
    moving = point.now.active
    for k in range(moving):
        basis.direction[k] = way * basis.tableau[basis.order[k], edge]
    if basis.owner[edge] < 0:
        place_slot(basis, ~basis.owner[edge], moving)
        basis.direction[moving] = way
        moving += 1
    return moving


@step
def list_kinks(
    costs: Costs, point: Point, basis: Basis, band: Band, moving: int, reach: float, least: float
) -> tuple[int, float]:
    """List the kinks within a step of ``reach``; return their number and their total jump in slope.

    Those that are approached more slowly than ``least`` would make a singular basis.
    """
    key, jump, label = point.key, point.jump, point.label
    count, total, soon = 0, 0.0, 1 / reach
    for i in range(point.now.band):
        if band.urgency[i] > soon and abs(band.speed[i]) > least:
            key[count], label[count] = 1 / band.urgency[i], i
            jump[count] = band.weight[i] * abs(band.speed[i])
            total += jump[count]
            count += 1
    for k in range(moving):
        slot, speed = basis.order[k], abs(basis.direction[k])
        j, value, rising = basis.column[slot], basis.value[slot], basis.direction[k] > 0
        to_bound = costs.upper[j] - value if rising else value - costs.lower[j]
        to_zero = -value if rising else value
        if to_bound < reach * speed and speed > least:
            key[count], jump[count], label[count] = max(to_bound, 0.0) / speed, np.inf, ~k
            total = np.inf
            count += 1
        nears_zero = (basis.slope[slot] * basis.direction[k] < 0) & (to_zero < reach * speed)
        if nears_zero and to_zero < to_bound and speed > least:
            key[count], label[count] = max(to_zero, 0.0) / speed, ~k
            jump[count] = 2 * costs.l1[j] * speed
            total += jump[count]
            count += 1
    return count, total


@step
def trace_rows(nodes: Nodes, point: Point, basis: Basis, band: Band, moving: int) -> None:
    """Set the speed of the band's rows along the direction."""
    now, flow = point.now, band.flow if band.paired else band.speed
    move_sites(
        nodes, basis, band, now.sites if band.paired else now.band, basis.order, moving, flow
    )
    for i in range(now.band if band.paired else 0):
        band.speed[i] = flow[band.first[i]] - flow[band.second[i]]


@step
def line_search(
    costs: Costs, point: Point, basis: Basis, band: Band, moving: int, fall: float, length: float
) -> tuple[int, bool]:
    """The listed kink to stop at, or −1, and whether the objective stops falling there."""
    now, speed = point.now, band.speed
    for i in range(now.band):
        band.urgency[i] = band.side[i] * speed[i] / max(band.side[i] * band.residual[i], 1e-290)
    typical = np.sqrt(dot(speed, speed, now.band) / max(now.band, 1))
    least = FLAT * length * (0.1 if typical > FLAT * length else 10.0)
    typical = max(typical, least)
    # Few kinks are crossed as a rule, so a short look ahead saves sorting the others.
    need = fall - min(fall / 2, 1e-15 * now.mass * length)
    limit, reach = now.width / typical, 3 * now.stride / typical
    for attempt in range(5):
        reach = limit if attempt == 4 else min(reach, limit)
        count, total = list_kinks(costs, point, basis, band, moving, reach, least)
        if total >= need or reach == limit:
            break
        reach *= 6
    if count == 0:
        return -1, False
    stop = select(point, count, need if total >= need else 0.9 * total)
    now.stride = 0.7 * now.stride + 0.3 * min(point.key[stop] * typical, 100 * now.stride + 1e-290)
    now.stride = max(now.stride, 0.1 * point.key[stop] * typical, now.noise)
    return stop, total >= need


@step
def shift_dual(nodes: Nodes, point: Point, basis: Basis, band: Band, i: int, change: float) -> None:
    point.dual[band.row[i]] += change
    read_row(nodes, basis, band, point.now.working, i)
    for k in range(point.now.working):
        basis.gradient[basis.order[k]] -= change * basis.line[basis.order[k]]


@step
def advance(point: Point, basis: Basis, band: Band, moving: int, stop: int) -> float:
    """Move to a listed kink. Return the mean squared shift of the band in this round."""
    distance, shift = point.key[stop], 0.0
    for k in range(moving):
        basis.value[basis.order[k]] += distance * basis.direction[k]
    for i in range(point.now.band):
        band.residual[i] -= distance * band.speed[i]
        shift += (band.residual[i] - band.origin[i]) ** 2
    return shift / max(point.now.band, 1)


@step
def cross(nodes: Nodes, point: Point, basis: Basis, band: Band, stop: int) -> None:
    """Change the sides of the kinks that are listed before the stop."""
    now, flow = point.now, band.flow
    # Many changes of duals are cheaper in one sweep over the sites than one by one.
    sweep = 16 * stop > (now.sites if len(nodes.dense) else 32)
    for site in range(now.sites if sweep else 0):
        flow[site] = 0.0
    for kink in range(stop):
        i = point.label[kink]
        if i < 0:
            slot = basis.order[~i]
            basis.slope[slot] *= -1
            point.sign[basis.column[slot]] *= -1
            continue
        band.side[i] = -band.side[i]
        change = band.side[i] * band.weight[i]
        if sweep:
            flow[band.first[i]] += change
            flow[band.second[i]] -= change
            point.dual[band.row[i]] += change
        else:
            shift_dual(nodes, point, basis, band, i, change)
    if sweep:
        sweep_duals(nodes, basis, band, now.working, now.sites)


@step
def aim_slope(costs: Costs, basis: Basis, slot: int, way: float) -> float:
    """Give a resting coefficient the slope that it has once it moves, and return its sign."""
    value = basis.value[slot]
    sign = way if value == 0 else 1.0 if value > 0 else -1.0
    basis.slope[slot] = sign * costs.l1[basis.column[slot]]
    return sign


@step
def activate(point: Point, basis: Basis, edge: int, sign: float) -> None:
    """Make an edge's resting coefficient active. `trace_edge` has put it next in the order."""
    slot = ~basis.owner[edge]
    for e in range(point.now.working):
        basis.tableau[slot, e] = 0.0
    basis.tableau[slot, edge] = 1.0
    basis.owner[edge] = 0  # any row will do until the edge is handed on
    point.sign[basis.column[slot]] = sign
    point.now.active += 1


@step
def row_speeds(nodes: Nodes, point: Point, basis: Basis, band: Band, i: int) -> None:
    """Set ``ratio`` to the speed of a row along each edge."""
    active, working = point.now.active, point.now.working
    read_row(nodes, basis, band, working, i)
    for e in range(working):
        basis.ratio[e] = basis.line[~basis.owner[e]] if basis.owner[e] < 0 else 0.0
    for k in range(active):
        basis.factor[k] = basis.line[basis.order[k]]
    combine(basis.ratio, basis.tableau, basis.order, basis.factor, active, working)


@step
def tighten(basis: Basis, band: Band, edge: int, i: int) -> None:
    """Hand an edge to a row."""
    basis.owner[edge] = i
    basis.forward[edge] = band.weight[i] if band.side[i] > 0 else 0.0
    basis.backward[edge] = band.weight[i] - basis.forward[edge]
    band.side[i] = 0.0


@step
def rest(costs: Costs, point: Point, basis: Basis, edge: int, k: int, at_bound: bool) -> None:
    """Hand an edge to the k-th active coefficient, and set ``ratio`` to its speed along each."""
    slot, last = basis.order[k], point.now.active - 1
    j = basis.column[slot]
    bound = costs.upper[j] if basis.direction[k] > 0 else costs.lower[j]
    basis.value[slot] = bound if at_bound else 0.0
    basis.owner[edge], point.sign[j] = ~slot, 0.0
    basis.forward[edge], basis.backward[edge] = penalty_slopes(costs, j, basis.value[slot])
    for e in range(point.now.working):
        basis.ratio[e] = basis.tableau[slot, e]
    basis.order[k], basis.order[last] = basis.order[last], slot
    basis.direction[k] = basis.direction[last]
    point.now.active = last


@step
def scale_ratios(point: Point, basis: Basis, edge: int, way: float) -> None:
    """Turn the new owner's speeds into the multiples of the direction that the edges shed."""
    inverse = way / basis.ratio[edge]
    for e in range(point.now.working):
        basis.ratio[e] *= inverse
    basis.ratio[edge] = 0.0
    for k in range(point.now.active):
        basis.tableau[basis.order[k], edge] = basis.direction[k] * inverse


@step
def crash(nodes: Nodes, costs: Costs, point: Point, basis: Basis, band: Band) -> None:
    """Rebuild the basis of a start: its zero residuals take the edges of its loose coefficients."""
    now = point.now
    attempts = 2 * now.working
    for i in range(now.band):
        if attempts == 0 or abs(band.origin[i]) > 100 * now.noise:
            continue
        attempts -= 1
        row_speeds(nodes, point, basis, band, i)
        edge, best = -1, 1e-12
        for e in range(now.working):
            loose = basis.owner[e] < 0 and basis.forward[e] + basis.backward[e] == 0
            loose = loose and basis.value[~basis.owner[e]] != 0
            if loose and basis.ratio[e] ** 2 > best * basis.norm[e]:
                edge, best = e, basis.ratio[e] ** 2 / basis.norm[e]
        if edge >= 0:
            trace_edge(point, basis, edge, 1.0)
            activate(point, basis, edge, aim_slope(costs, basis, ~basis.owner[edge], 1.0))
            tighten(basis, band, edge, i)
            band.residual[i] = 0.0
            scale_ratios(point, basis, edge, 1.0)
            update_edges(point, basis)


@step
def descend(nodes: Nodes, costs: Costs, point: Point, basis: Basis, band: Band) -> int:
    """Pivot while the band can be trusted, and return how that ended."""
    now = point.now
    for pivots in range(100 + 50 * now.working):
        edge = choose_edge(point, basis)
        if edge < 0:
            return LEAST
        owner, price, length = basis.owner[edge], basis.price[edge], np.sqrt(basis.norm[edge])
        way = 1.0 if -price > basis.forward[edge] else -1.0
        charge = basis.forward[edge] if way > 0 else basis.backward[edge]
        fall = -way * price - charge
        moving = trace_edge(point, basis, edge, way)
        sign = aim_slope(costs, basis, ~owner, way) if owner < 0 else 0.0
        trace_rows(nodes, point, basis, band, moving)
        stop, complete = line_search(costs, point, basis, band, moving, fall, length)
        if stop < 0:
            if fall > FLAT * now.mass * length:
                return RIM if pivots else BLOCKED
            basis.price[edge] = -way * charge
            continue

        if owner < 0:
            activate(point, basis, edge, sign)
        else:
            band.side[owner] = -way
            shift_dual(nodes, point, basis, band, owner, -way * charge)
        shift = advance(point, basis, band, moving, stop)
        cross(nodes, point, basis, band, stop)
        label = point.label[stop]
        if label >= 0:
            row_speeds(nodes, point, basis, band, label)
            tighten(basis, band, edge, label)
        else:
            rest(costs, point, basis, edge, ~label, point.jump[stop] == np.inf)
        scale_ratios(point, basis, edge, way)
        update_edges(point, basis)

        now.pivots += 1
        now.work += moving * (now.band + 3 * now.working) + 20 * (now.band + now.sites)
        if shift > now.width**2 or not (complete or now.width == np.inf) or now.work > 2 * SHIFT:
            return RIM
        # Once the pivots have cost as much as a round, one more round is worth a narrower band.
        costly = now.band > 4096 and 3 * pivots * now.band > len(point.side) * 4
        if costly and 200 * now.stride < now.width < np.inf:
            return CLOSE
    return TIRED
