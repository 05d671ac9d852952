"""The method of multipliers for one member, and the certificate that ends it.

A round minimises the augmented Lagrangian by Newton steps, takes the responses as the new
multipliers u, and raises σ. Each u is a subgradient at a point ẑ near the rows, so at any θ, with
rows z and subgradients s there, convexity gives

    objective(θ) − minimum  ≤  Σ mass · (s − u)(z − ẑ)  +  ‖gradient at u‖ · ‖θ − minimiser‖.

The θ that is judged, and returned, has its resting coordinates exactly at zero or at their bounds.
The distance is taken to be its size. A violated constraint has an enormous s, so it never passes.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from convexreg.core.atoms import Pairwise
from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.solvers.admm import penalty_rows
from convexreg.solvers.admm.lagrangian import Lagrangian
from convexreg.solvers.admm.proximal import respond
from convexreg.solvers.admm.splitting import Splitting, degree

#: The relative error in a row that is put down to rounding.
ROUNDING = 1e-14
#: The stiffness at which a response is a subgradient at the row itself.
RIGID = 1e40
ROUNDS = 80
ADMM_STEPS = 30
STIFF = 100.0
GROWTH = 10.0
INEXACT = 0.03


class Scales(NamedTuple):
    """Typical sizes at the present point. No outlier of a Lipschitz loss moves them."""

    point: float
    objective: float
    #: The gradient that rounding alone can leave.
    noise: float


class Multipliers:
    """Solves the splitting's members one after another, each from where the last one ended."""

    def __init__(self, splitting: Splitting) -> None:
        self.splitting = splitting
        self.state = Lagrangian(splitting)
        self.subgradient = splitting.new_response()
        self.is_warm = False
        self.steps = self.rounds = 0

    def solve(self, start: Array | None, tol: float) -> bool:
        """Move the state to the loaded member's minimum, and say whether that is certified."""
        state, splitting = self.state, self.splitting
        state.gram = None
        if not self.is_warm:
            state.theta[:], state.u[:] = 0, 0
        state.theta[:] = np.clip(
            state.theta if start is None else start, splitting.lower, splitting.upper
        )
        self.sleep(0.0)
        if not self.is_warm:
            self.warm_up()
        self.is_warm = False
        scales = self.scales()
        state.sigma = STIFF * scales.objective / scales.point**2
        converged = self.iterate(tol)
        if converged and self.sleep(1e-8 * scales.point):
            converged = self.iterate(tol)
        self.is_warm = converged
        return converged

    def sleep(self, dust: float) -> bool:
        """Put to sleep what is within ``dust`` of a kink, and say whether that moved anything."""
        state, splitting = self.state, self.splitting
        state.z = state.rows_at(state.theta)
        before, pinned = state.theta.copy(), np.zeros(len(state.theta), bool)
        no_gain = np.zeros(len(state.z))
        penalty_rows.snap(
            splitting.rows, splitting.terms, state.z, no_gain, dust, state.theta, pinned
        )
        moved = not np.array_equal(before, state.theta)
        if moved or dust == 0:
            state.set_awake(~pinned)
        return moved

    def warm_up(self) -> None:
        """Find rough multipliers, and the likely coordinates, by ADMM."""
        state = self.state
        state.sigma = 1.0
        for _ in range(3):
            state.alternate(ADMM_STEPS)
            self.wake(self.full_gradient(), 0.0)

    def scales(self) -> Scales:
        state, splitting = self.state, self.splitting
        theta, base = state.theta, splitting.base
        point = max(1.0, sqrt(theta @ theta))
        force = splitting.terms.mass * np.abs(state.response.dual)
        smooth = np.abs(splitting.ridge * theta) + np.abs(splitting.linear)
        objective = force @ np.minimum(np.abs(state.z), point) + smooth @ np.abs(theta)
        # At a perfect fit there is no objective to be relative to.
        objective += max(1e-7 ** degree(splitting.problem.loss), 1e-20)
        noise = force[:base].sum() + force[base:].max() + smooth.max()
        if isinstance(splitting.problem.loss, Pairwise):
            # Its kinks are at differences of rows, which do not keep their digits.
            noise += 0.01 * state.sigma * point
        return Scales(point, objective, ROUNDING * noise * sqrt(len(theta)))

    def iterate(self, tol: float) -> bool:
        state = self.state
        state.z = state.rows_at(state.theta)
        state.respond()
        self.wake(self.full_gradient(), 1e-6 * self.scales().objective)
        ceiling = 1e18 * state.sigma
        for _ in range(ROUNDS):
            self.rounds += 1
            state.respond()
            steps = self.minimise(tol)
            scales = self.scales()
            residual = (state.response.dual - state.u) / state.sigma
            state.u[:] = state.response.dual
            gradient = self.full_gradient()
            allowed = max(tol * scales.objective / scales.point, scales.noise)
            if sqrt(gradient @ gradient) <= allowed and self.certify(residual, scales, tol):
                return True
            self.check_feasible(residual, scales)
            woken = self.wake(gradient, allowed / sqrt(4 * len(gradient)))
            if not woken and steps >= 0:
                state.sigma = min(state.sigma * (GROWTH if steps > 2 else GROWTH**2), ceiling)
            state.z = state.rows_at(state.theta)
        return False

    def minimise(self, tol: float) -> int:
        """Take Newton steps until the gradient is small beside the multipliers' move.

        Returns their number, or −1 if that was not reached.
        """
        state, mass = self.state, self.splitting.terms.mass
        for step in range(50 + 2 * len(state.awake)):
            if step % 4 == 0:
                scales = self.scales()
                allowed = max(tol * scales.objective / scales.point, scales.noise) / 2
                if scales.point > 1e14 and self.splitting.linear.any():
                    raise SolveError("The objective is unbounded below.")
            gradient = state.gradient(state.response.dual)
            move = state.response.dual - state.u
            norm = sqrt(gradient @ gradient)
            if norm <= allowed or (
                step
                and norm
                <= INEXACT
                * sqrt((mass * move) @ move)
                * min(1, 1e3 * scales.objective / scales.point**2 / state.sigma)
            ):
                return step
            self.steps += 1
            state.newton_step(gradient, scales.point)
        return -1

    def full_gradient(self) -> Array:
        """The gradient in all coordinates, after the sleepers' kinks have taken up their part."""
        state, splitting = self.state, self.splitting
        gradient = state.gradient(state.u, everywhere=True)
        if len(state.awake) < len(gradient):
            penalty_rows.absorb(
                splitting.rows, splitting.terms, state.z, state.position, state.u, gradient
            )
        return gradient

    def wake(self, gradient: Array, threshold: float) -> bool:
        """Wake the sleepers with the largest gradients, at most doubling the awake set."""
        state = self.state
        awake = state.position >= 0
        pull = np.where(awake, 0.0, np.abs(gradient))
        restless = (pull > threshold).nonzero()[0]
        if not len(restless):
            return False
        awake[restless[np.argsort(-pull[restless])[: max(len(state.awake), 50)]]] = True
        state.set_awake(awake)
        return True

    def certify(self, residual: Array, scales: Scales, tol: float) -> bool:
        """Whether the gap is small once resting coordinates are pinned; if so, move there."""
        state, splitting = self.state, self.splitting
        terms, base = splitting.terms, splitting.base
        theta, pinned = state.theta.copy(), np.zeros(len(state.theta), bool)
        penalty_rows.snap(splitting.rows, terms, state.z, state.response.gain, 0.0, theta, pinned)
        np.clip(theta, splitting.lower, splitting.upper, out=theta)
        z = state.rows_at(theta)
        respond(terms, z, state.u, RIGID, self.subgradient)
        slopes = theta[splitting.problem.design.levels :]
        distance = np.abs(z - state.z + residual)
        distance[:base] -= ROUNDING * scales.point / 10
        distance[base:] -= ROUNDING * max(sqrt(slopes @ slopes), 1e-6)
        gap = (terms.mass * np.abs(self.subgradient.dual - state.u)) @ np.maximum(distance, 0)
        gap += splitting.ridge @ (theta - state.theta) ** 2
        if not gap <= tol * scales.objective:
            return False
        state.theta = theta
        return True

    def check_feasible(self, residual: Array, scales: Scales) -> None:
        """Raise if the constraints' multipliers have become a ray in the sense of Farkas."""
        state, splitting = self.state, self.splitting
        base = splitting.base
        strongest = np.abs(state.u[base:]).max()
        if strongest * scales.point < 1e6:
            return
        terms = splitting.terms
        hard = np.isinf(terms.high) & (terms.compliance == 0)
        for e in np.flatnonzero(np.isinf(terms.weight)):
            hard[terms.first[e] : terms.last[e]] = True
        ray = np.where(hard, state.u, 0.0)
        leak = np.zeros(len(state.theta))
        penalty_rows.add_adjoint(splitting.rows, ray, leak)
        # Any feasible point is at least (ray · z) / ‖leak‖ away.
        reach = 1e6 * sqrt(leak @ leak) + 1e3 * ROUNDING * np.abs(ray).sum()
        if ray @ state.z > reach * scales.point:
            raise SolveError("The constraints are infeasible: no coefficients satisfy them all.")
