"""The verb that gives standard errors and confidence intervals."""

from functools import partial
from typing import Any

import numpy as np

from convexreg.core.arguments import check_choice, check_fraction
from convexreg.core.data import Data
from convexreg.core.errors import status_only
from convexreg.core.flattened import Flattened
from convexreg.core.labels import entry_labels, in_any_output
from convexreg.core.types import Array
from convexreg.fitting.dispatch import objective_of
from convexreg.fitting.objective import Objective
from convexreg.inference.analysis import Analysis, OfClasses
from convexreg.inference.outputs import (
    by_output,
    check_separable,
    interleaved,
)
from convexreg.inference.result import Inference
from convexreg.inference.sandwich import COV_TYPES, Unidentified
from convexreg.inference.scope import check_interior, check_model_scope, check_sparse
from convexreg.model import Model
from convexreg.results import Fit
from convexreg.terms.base import Shrinkage
from convexreg.terms.constraints import Equality
from convexreg.terms.free_parameters import column_weights
from convexreg.terms.penalties import L1
from convexreg.terms.robust import SScale, Tukey
from convexreg.verbs.procedure import Procedure, converged
from convexreg.verbs.solving import fit

METHODS = "auto", "sandwich", "one_step", "oracle", "split"
#: The most entries of X. Several dense matrices of its shape are held, of 400 MB each.
MAX_ENTRIES = 50_000_000


def infer(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    level: float = 0.95,
    method: str = "auto",
    cov_type: str | None = None,
    groups: Any = None,
    random_state: Any = 0,
    **options: Any,
) -> Inference:
    """Fit or tune a model, and give each coefficient a standard error and a confidence interval.

    Parameters
    ----------
    model, X, y, sample_weight, offset, random_state
        As in `fit`.
    level
        The confidence level.
    method
        ``"auto"`` is ``"sandwich"`` without a penalty, and ``"one_step"`` with one: the debiased
        estimate, for selected columns and others alike. ``"oracle"`` takes the selection as known.
        ``"split"`` selects on half of the rows, and estimates on the rest.
    cov_type
        ``"HC0"``, ``"HC1"`` and ``"HC3"`` allow for unequal variances, and ``"classical"`` does
        not: under a likelihood it is the inverse information, with weights as counts. The default
        is ``"HC1"`` with ``groups``, ``"classical"`` for unweighted labels or survival times, and
        ``"HC3"`` for other smooth losses. For the rest it is ``"HC0"``, or ``"HC1"`` under a
        penalty. The unpenalised MM fit has robustbase's ``"HC0"``.
    groups
        A label for each row. Rows with one label may depend on each other, and share a fold.
    **options
        For `tune`, which runs if a strength is unset or an option of its own is given; otherwise
        for `fit`.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> cr.infer(cr.methods.lasso(), X, y).table.loc[["age", "bmi"]].round(2)
         coef  std_error  lower  upper  p_value
    age -0.04       0.21  -0.45   0.38     0.86
    bmi  5.60       0.75   4.13   7.07     0.00
    """
    check_choice(method, "method", METHODS)
    check_choice(cov_type, "cov_type", (None, *COV_TYPES))
    level = check_fraction(level, "level")
    procedure = Procedure.of(
        model, X, y, sample_weight, offset, groups, random_state=random_state, **options
    )
    model, data = procedure.model, procedure.data
    check_model_scope(model)
    check_separable(model, data)
    entries = model.entries(data)
    # Each level of a composite loss, and each class, has a copy of the rows.
    copies = model.loss.levels * (entries.p // data.p if model.loss.is_multiclass else 1)
    if copies * data.n * entries.p > MAX_ENTRIES:
        raise ValueError(f"infer takes an X of at most {MAX_ENTRIES:,} entries, zeros included.")
    penalties = [part for part in model.penalties if isinstance(part, Shrinkage)]
    is_penalised = _is_penalised(procedure)
    if method == "auto":
        method = "one_step" if is_penalised else "sandwich"
    if method == "sandwich" and is_penalised:
        raise ValueError('The sandwich ignores a penalty: use method="one_step" or "oracle".')
    if groups is not None and cov_type not in (None, "HC0", "HC1"):
        raise ValueError(f'With groups, cov_type must be "HC0" or "HC1", not {cov_type!r}.')

    first, second = procedure.halves(0) if method == "split" else (None, None)
    chosen = procedure.run(first)[0]
    allowed = np.ones(entries.p, bool)
    for part in penalties:
        allowed &= column_weights(part, entries) < np.inf
    analyse = partial(_analyse, procedure, method, second, groups is not None)
    if isinstance(entries, Flattened) and not model.loss.is_multiclass:
        each = zip(by_output(model, entries, chosen), allowed.reshape(entries.shape).T, strict=True)
        analyses = [analyse(*own, columns, cov_type) for own, columns in each]
    else:
        analyses = [analyse(model, data, chosen, allowed, cov_type)]
    if sample_weight is not None:
        given = procedure.data.row_numbers(sample_weight, "sample_weight")
        given = given if second is None else given[second]
        for analysis in analyses:
            analysis.count = float(given[given > 0].mean())
    cov_type = cov_type or analyses[0].default_cov_type(is_penalised)
    try:
        found = [each.solve(cov_type, is_penalised, len(analyses) > 1) for each in analyses]
    except Unidentified as fault:
        raise ValueError(_unidentified(fault, analyses[0].objective)) from None
    count = None if (clusters := analyses[0].clusters) is None else int(clusters.max()) + 1
    return Inference(chosen, method, cov_type, level, count, *interleaved(found))


def _analyse(
    procedure: Procedure,
    method: str,
    second: Array | None,
    is_clustered: bool,
    model: Model,
    data: Data,
    chosen: Fit,
    allowed: Array,
    cov_type: str | None,
) -> Analysis:
    """What the intervals of one output, or of all classes, stand on, given the selecting fit."""
    base, count = chosen, chosen.coef.size // data.p
    # A column that is selected for one class changes the odds of all.
    selected = in_any_output(chosen.coef).repeat(count)
    kept = allowed if method == "sandwich" else allowed & selected
    columns = allowed if method == "one_step" else kept
    check_interior(chosen, data, columns)

    seed, clusters = procedure.options["random_state"], procedure.clusters
    if second is not None:
        (model, data), clusters = model.resample(data, second), clusters[second]
        base = fit(_restricted(model, kept), data, None, random_state=seed)
        check_interior(base, data, columns)
    elif method == "one_step":
        n = int(np.count_nonzero(chosen.weights))
        check_sparse(selected[::count], allowed[::count], n, model.loss.levels)
        base = _refitted(chosen, data, kept)

    objective = objective_of(*_restricted(base.model, np.ones_like(kept)).counted(data)[:2])
    analysis = (Analysis if count == 1 else OfClasses)(
        base, objective, kept, columns, clusters if is_clustered else None, method == "one_step"
    )
    is_plain = cov_type == "HC0" or (cov_type is None and not _is_penalised(procedure))
    if method in ("sandwich", "split") and _is_mm(model) and not is_clustered and is_plain:
        initial = _restricted(model.unchecked(loss=SScale()), kept)
        analysis.s_residuals = fit(initial, data, None, random_state=seed).residuals
    return analysis


def _is_penalised(procedure: Procedure) -> bool:
    return procedure.tuned or any(getattr(part, "alpha", 0) for part in procedure.model.penalties)


def _refitted(chosen: Fit, data: Data, kept: Array) -> Fit:
    """The selected columns without shrinkage, which would bias the residuals and every interval."""
    equalities = [each for each in chosen.model.constraints if isinstance(each, Equality)]
    free = _restricted(chosen.model.unchecked(constraints=tuple(equalities)), kept)
    with status_only():
        refit = fit(free, data, None, start=chosen)
    # Where those columns separate the classes, only the penalty keeps the fit finite.
    return chosen if refit.status == "no_minimum" else converged(refit)


def _restricted(model: Model, kept: Array) -> Model:
    """The model on some columns, with its priors and no other penalty."""
    priors = [part for part in model.penalties if not isinstance(part, Shrinkage)]
    removal = [] if kept.all() else [L1(0.0, weights=np.where(kept, 0.0, np.inf))]
    return model.with_penalties([*priors, *removal])


def _is_mm(model: Model) -> bool:
    is_plain = all(isinstance(part, Shrinkage) for part in model.penalties)
    return is_plain and isinstance(model.loss, Tukey) and model.loss.scale == "auto"


def _unidentified(fault: Unidentified, objective: Objective) -> str:
    columns = entry_labels(objective.data.names, objective.data.p, objective.outputs)
    labels = ["intercept"] * objective.levels + columns
    return (
        f"The data do not determine {[labels[k] for k in fault.entries]}: columns are linearly "
        "dependent, or the loss sets aside so many rows that it is flat or concave in them. Drop "
        "or merge columns, or use a convex loss such as Huber."
    )
