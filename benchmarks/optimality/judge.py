"""What a verb returns on one case, held against that case's own objective.

The rival is plain CVXPY's answer or, where that is worse, the library's other route. Its objective
is computed here too, so a result that lies above it is no minimum, however the rival was found.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

import convexreg as cr
from benchmarks.optimality.cases import Case
from convexreg.core.errors import status_only
from convexreg.core.types import Array

#: Twice the library's tolerance: once for the solver, and once for rounding.
TOLERANCE = 2e-6
#: Objectives, of which the empty fit's is about 1, count as at least this large.
FLOOR = 1e-2
#: The findings that break the promise. Any other is an honest refusal to make it.
FALSE = (
    "above the minimum",
    "misreported",
    "infeasible",
    "predict differs",
    "verify accepts",
    "no end",
    "is a crash",
)


def findings(case: Case) -> list[str]:
    """A line for each result that was judged: "optimal", another status, or one of `FALSE`."""
    verb = case.rng.choice(["fit", "fit", "path", "tune"]) if case.penalty else "fit"
    with status_only():
        found = _fit(case) if verb == "fit" else _path(case, verb == "tune")
        return [f"{verb}: {finding}" for finding in found]


def _fit(case: Case) -> Iterator[str]:
    model, data = case.at(case.alpha), (case.given, case.y)
    solver, other = case.rng.permutation(["auto", "cvxpy"]).tolist()
    fit = cr.fit(model, *data, sample_weight=case.weights, solver=solver)
    finding, least = _judged(
        case, case.alpha, fit.coef, fit.intercept, fit.objective, fit.status, other
    )
    yield finding
    for is_spoiled, (coef, intercept) in enumerate(_claims(case, fit)):
        verdict = cr.verify(model, *data, coef, intercept, sample_weight=case.weights)
        if verdict.ok and _exceeds(case.value(coef, intercept, case.alpha), least):
            yield "verify accepts"
        elif not is_spoiled:
            yield f"verify says {verdict.status}"


def _claims(case: Case, fit: cr.Fit) -> Iterator[tuple[Array, float]]:
    """The fit; a point near it; and that point moved far along the columns' weakest direction."""
    yield fit.coef, fit.intercept
    units, centre = case.unit / case.scales, case.X.mean(axis=0) * case.model.fit_intercept
    nudge = -(10 ** case.rng.uniform(-4, -1)) * fit.coef * case.rng.random(len(units))
    yield fit.coef + nudge, fit.intercept - nudge @ centre
    first = case.tame[:, :3]
    weakest = np.linalg.svd(first - first.mean(axis=0) * case.model.fit_intercept)[2][-1]
    nudge[:3] += 10 ** case.rng.uniform(6, 16) * weakest * units[:3]
    yield fit.coef + nudge, fit.intercept - nudge @ centre


def _path(case: Case, tunes: bool) -> Iterator[str]:
    arguments, options = (case.model, case.given, case.y), {"sample_weight": case.weights}
    if tunes:
        tuning = cr.tune(
            *arguments, n_alphas=6, cv=3 if case.rng.random() < 0.3 else None, **options
        )
        path, best = tuning.path, tuning.best
        yield _judged(case, tuning.alpha, best.coef, best.intercept, best.objective, best.status)[0]
    else:
        path = cr.path(*arguments, n_alphas=6, **options)
    assert path.statuses is not None
    for k in (0, -1) if tunes else (0, case.rng.integers(1, 5), -1):
        point = path.coefs[k], path.intercepts[k], path.objectives[k], path.statuses[k]
        yield _judged(case, path.alphas[k], *point)[0]


def _rival(case: Case, alpha: float, solver: str | None = None) -> float:
    """The objective of a route's answer, or of plain CVXPY's; infinite if that failed."""
    answer = None if solver else case.reference(alpha)
    if solver:
        with suppress(cr.SolveError):
            fit = cr.fit(case.at(alpha), case.X, case.y, sample_weight=case.weights, solver=solver)
            answer = fit.coef, fit.intercept
    return case.value(*answer, alpha) if answer and case.violation(answer[0]) < 1e-10 else np.inf


def _exceeds(value: float, least: float, tolerance: float = TOLERANCE) -> bool:
    return value - least > tolerance * max(abs(least), FLOOR)


def _judged(
    case: Case,
    alpha: float,
    coef: Array,
    intercept: float,
    objective: float,
    status: str,
    other: str = "cvxpy",
) -> tuple[str, float]:
    """The finding on a result, and the least objective that is known."""
    value, reported = case.value(coef, intercept, alpha), objective / case.unit**case.loss.degree
    plain = _rival(case, alpha)
    is_matched = not _exceeds(plain, value)
    least = min(value, plain, np.inf if is_matched else _rival(case, alpha, other))
    if _exceeds(value, reported, 1e-7) or _exceeds(reported, value, 1e-7):
        return "misreported", least
    if status != "optimal":
        return status, least
    if case.violation(coef) > 1e-7:
        return "infeasible", least
    if _exceeds(value, least):
        return "above the minimum", least
    if _exceeds(case.value(coef, intercept, alpha, is_rounded=True), value, 1e-3):
        return "predict differs", least
    return "optimal" if is_matched else "lower than plain CVXPY, and optimal", least
