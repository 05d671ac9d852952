"""Why an answer is wrong: the search for a nearby problem to which it is right."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.data import Data
from convexreg.core.errors import SolveError
from convexreg.core.types import Array
from convexreg.fitting.task import Settings, Task
from convexreg.model import Model
from convexreg.verification.claim import Claim
from convexreg.verification.feasibility import stray_intercept, violations
from convexreg.verification.gauge import Gauge
from convexreg.verification.judgement import stated, tidied
from convexreg.verification.variants import Variant, variants

#: The gap at which the search for a strength has found it.
EXACT = 1e-13


class Diagnosis(NamedTuple):
    causes: tuple[str, ...] = ()
    reason: str | None = None
    implied_alpha: Any = None
    factor: str | None = None


SADDLE = Diagnosis(
    ("saddle",), "It is a saddle point: the slopes balance, but the objective curves downwards."
)
STOPPED = Diagnosis(
    ("early stopping",),
    "No other strength, intercept, scaling or level explains it, so the solver probably stopped "
    "early or stalled.",
)


class Trial(NamedTuple):
    """The claim's gap with all strengths times ``multiple``, and its derivative in that."""

    multiple: float
    gap: float
    slope: float


class Hypothesis:
    """A variant, to be tried at multiples of its strengths."""

    def __init__(self, variant: Variant, tol: float) -> None:
        self.variant, self.claim = variant, variant.claim
        self.task = task = Task(variant.model, variant.data, Settings())
        objective = task.objective
        theta = None if self.claim.is_exact else self.claim.best_point(objective, task.strengths)
        self.is_feasible = not stray_intercept(objective, self.claim, tol) and (
            theta is not None or not violations(objective, self.claim, tol)
        )
        self.theta = tidied(task, stated(task, self.claim)) if theta is None else theta

    def trial(self, multiple: float) -> Trial:
        """One tangent step from the claim; for a convex model, that is the minimum."""
        objective, strengths = self.task.objective, multiple * self.task.strengths
        theta = self.theta
        if multiple != 1 and not self.claim.is_exact:
            within = self.claim.best_point(objective, strengths)
            theta = theta if within is None else within
        best = self.task.loop.tangent(theta, theta, strengths).theta
        gauge = Gauge(objective, strengths, best)
        # The loss is the same in both, and so is left out.
        points, rows = np.concatenate([theta, best]), 0 * objective.rows
        tangents = (objective.tangent(theta, step * strengths, rows) for step in (1, 1.001))
        here, above = (-np.diff(objective.problem.objective(points, w))[0] for w in tangents)
        slope = (above - here) / (1e-3 * multiple) / gauge.scale
        if objective.model.convex:
            return Trial(multiple, gauge.excess(theta) - gauge.resolution(), slope)
        return Trial(multiple, (gauge.loss_change(theta) + here) / gauge.scale, slope)

    def search(self, first: Trial) -> Trial:
        """The multiple of least gap. For a convex model the gap is convex in it."""
        best = latest = first
        below = above = None
        for count in range(40):
            if latest.gap <= EXACT or latest.slope == 0:
                break
            below, above = (latest, above) if latest.slope < 0 else (below, latest)
            leap = 2.0 ** min(count + 1, 4)
            if above is None:
                multiple, floor = latest.multiple * leap, 0.0
            elif below is None:
                multiple = latest.multiple / leap
                floor = latest.gap - latest.slope * latest.multiple
            else:
                multiple, floor = _between(below, above, by_slopes=count % 2 == 0)
            # Only a convex model's tangents lie below its gap.
            is_hopeless = floor > 0.9 * best.gap and (self.variant.model.convex or count > 8)
            if is_hopeless or not 1e-15 < multiple < 1e15:
                break
            latest = self.trial(multiple)
            best = min(best, latest, key=lambda trial: trial.gap)
        return best


def _between(below: Trial, above: Trial, by_slopes: bool) -> tuple[float, float]:
    """The next multiple to try, and the least gap that the two tangents leave possible.

    The tangents cross at the answer if the gap is piecewise linear; if it is quadratic, the line
    through the two slopes finds it.
    """
    span, turn = above.multiple - below.multiple, above.slope - below.slope
    crossing = (below.gap - above.gap + above.slope * span) / turn
    step = -below.slope * span / turn if by_slopes else crossing
    step = step if 0 < step < span else span / 2
    return below.multiple + step, below.gap + below.slope * crossing


def _factors(n: int) -> dict[str, float]:
    """What libraries' strengths differ by: a half in the square, and a sum for a mean."""
    factors = {"2": 2.0, "n": n, "2n": 2.0 * n, "n/2": n / 2}
    inverses = {"1/2": 0.5, "1/n": 1 / n, "1/(2n)": 0.5 / n, "2/n": 2 / n}
    return factors | inverses


def _explanations(
    hypotheses: list[Hypothesis], n: int, enough: float
) -> Iterator[tuple[Hypothesis, Trial, str | None]]:
    """Hypotheses with their gaps, the simplest first: one mistake, then two."""
    firsts = [hypothesis.trial(1.0) for hypothesis in hypotheses]
    unnamed = []
    for hypothesis, first in zip(hypotheses, firsts, strict=True):
        if hypothesis.variant.cause:
            yield hypothesis, first, None
    for hypothesis, first in zip(hypotheses, firsts, strict=True):
        if not hypothesis.task.strengths.any():
            continue
        best = hypothesis.search(first)
        if best.gap > enough:
            continue
        # A kinked loss has the same answer over a range of strengths. Try the names on each side.
        factors = _factors(n)
        apart = {name: np.log(factor / best.multiple) for name, factor in factors.items()}
        lower = max((name for name in apart if apart[name] <= 0), key=apart.get, default=None)  # type: ignore[arg-type]
        upper = min((name for name in apart if apart[name] > 0), key=apart.get, default=None)  # type: ignore[arg-type]
        for name in sorted(filter(None, (lower, upper)), key=lambda k: abs(np.log(factors[k]))):
            yield hypothesis, hypothesis.trial(factors[name]), name
        # With a free strength, some variant or other fits one or two coefficients by chance.
        if not hypothesis.variant.cause or np.count_nonzero(hypothesis.claim.coef) > 2:
            unnamed.append((hypothesis, best, None))
    yield from unnamed


def diagnose(model: Model, data: Data, claim: Claim, gap: float, tol: float) -> Diagnosis:
    """For a bound model on its counted data, and a claim whose gap is too large."""
    declared = Hypothesis(Variant(model, data, claim), tol)
    try:
        if declared.is_feasible and not model.convex:
            gap = min(gap, declared.trial(1.0).gap)
            if gap <= 1e-4 * tol:
                return SADDLE
        # The other solver was not exact either, but a reason must remove nearly all of the gap.
        enough = min(max(tol, min(1e-3 * gap, 1e-4)), 1e-2 * gap)
        if declared.is_feasible and claim.intercept is not None and model.fit_intercept:
            slopes = Hypothesis(Variant(model, data, replace(claim, intercept=None)), tol)
            is_intercept = slopes.trial(1.0).gap <= enough
        else:
            is_intercept = False
        others = (Hypothesis(v, tol) for v in variants(declared.task.objective, claim))
        hypotheses = [each for each in (declared, *others) if each.is_feasible]
        found = None
        for explanation in _explanations(hypotheses, data.n, enough):
            # A later, less simple one must be much closer to count.
            if (closeness := explanation[1].gap) <= enough:
                found, enough = explanation, 1e-3 * closeness
                if closeness <= 1e-3 * tol:
                    break
    except SolveError:
        return Diagnosis(reason="The search for a reason failed on a nearby problem.")
    if found is not None and (found[1].multiple == 1 or found[2] or not is_intercept):
        return _worded(*found, declared.task.strengths[0], data.n)
    if is_intercept:
        assert claim.intercept is not None
        if claim.intercept.any():
            return Diagnosis(
                ("wrong intercept",), "The slopes are right, but the intercept is not."
            )
        return Diagnosis(("missing intercept",), "The slopes are right; the intercept is missing.")
    return STOPPED if declared.is_feasible else Diagnosis()


def _worded(
    hypothesis: Hypothesis, trial: Trial, factor: str | None, alphas: Array, n: int
) -> Diagnosis:
    variant = hypothesis.variant
    causes, words = ([variant.cause], [variant.words]) if variant.cause else ([], [])
    implied: Any = None
    if trial.multiple != 1:
        implied = tuple((trial.multiple * alphas).tolist())
        shown = ", ".join(f"{alpha:.6g}" for alpha in implied)
        implied = implied[0] if len(implied) == 1 else implied
        times = factor or f"{trial.multiple:.4g}"
        rows = f" (n = {n})" if "n" in (factor or "") else ""
        causes.append("strength")
        words.append(f"at alpha = {shown}, a factor of {times} from the declared strength{rows}")
    return Diagnosis(tuple(causes), f"It is the answer {' and '.join(words)}.", implied, factor)
