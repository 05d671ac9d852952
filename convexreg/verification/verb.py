"""The verb that checks somebody else's answer."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from convexreg.core.arguments import check_number
from convexreg.core.errors import status_only
from convexreg.core.labels import column_labels
from convexreg.fitting.rounding import value_of
from convexreg.fitting.task import Settings, Task
from convexreg.model import Model, read_data
from convexreg.results import Fit
from convexreg.tuning.fitter import prepare
from convexreg.verification.claim import Claim, read_claim
from convexreg.verification.diagnosis import SADDLE, Diagnosis, diagnose
from convexreg.verification.judgement import judge
from convexreg.verification.verdict import Verdict


def verify(
    model: Model,
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float = 1e-6,
    decimals: int | None = None,
) -> Verdict:
    """Say whether some coefficients minimise a model's objective, and if not, why.

    Parameters
    ----------
    model, X, y, sample_weight, offset
        As for `fit`.
    coef
        A sequence, a `Fit`, or a mapping, Series or one-column table keyed by column names, in
        which a missing column or R's ``"."`` is zero and ``"(Intercept)"``, ``"intercept"`` or
        ``"const"`` is the intercept.
    intercept
        Without one, the best is taken.
    tol
        The largest relative gap that counts as optimal.
    decimals
        For rounded figures: asks whether some point that rounds to them is optimal.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[-1], [1]], [-1, 1]
    >>> model = cr.Model(cr.Squared(), cr.L1(0.25))
    >>> cr.verify(model, X, y, [0.75]).status
    'optimal'
    >>> cr.verify(model, X, y, [0.5])
    Improvable: the objective, 0.25, can fall to 0.21875, a relative gap of 0.14.
    It is the answer at alpha = 0.5, a factor of 2 from the declared strength.
    """
    check_number(tol, "tol", 0, 1)
    if decimals is not None:
        check_scalar(decimals, "decimals", Integral, min_val=-300, max_val=300)
    task = prepare(model, read_data(model, X, y, sample_weight, offset), Settings())
    objective, claim = task.objective, read_claim(task, coef, intercept, decimals)
    found = judge(task, claim, tol)
    intercept = claim.intercept if claim.is_exact else None
    value = value_of(objective, found.theta, task.strengths, intercept)

    better = None
    if found.better is not None:
        # It need only be better, and its status tells whether it is a minimum.
        with status_only():
            better = task.report(found.better, task.model)
    zero: tuple[Any, ...] = ()
    nonzero: tuple[Any, ...] = ()
    diagnosis: Any = SADDLE if found.is_saddle else Diagnosis()
    if better is not None and found.status == "improvable":
        zero, nonzero = _wrong_support(task, claim, better)
    if found.status in ("improvable", "infeasible") and not found.is_saddle:
        # The caller may change the arrays before the reason is read.
        # The formula is left out, as it would refuse the diagnosis's models without an intercept.
        data = replace(task.data.take(np.arange(task.data.n)), index=task.data.index, formula=None)
        diagnosis = partial(diagnose, task.model, data, claim, tol)
    return Verdict(
        found.status, value, found.gap, better, zero, nonzero, found.broken, task.model, diagnosis
    )


def _wrong_support(task: Task, claim: Claim, better: Fit) -> tuple[tuple[Any, ...], ...]:
    """The columns that are zero in only the claim, and in only the better fit."""
    noise = 1e-9 * task.objective.raw.spread / task.objective.scaling.scale
    is_zero, size = np.abs(claim.coef) <= noise, np.abs(better.coef).ravel()
    wrong = is_zero & (size > noise + claim.margin), ~is_zero & (size == 0)
    labels = column_labels(task.objective.entries.names, task.objective.entries.p)
    return tuple(tuple(labels[j] for j in np.flatnonzero(columns)) for columns in wrong)
