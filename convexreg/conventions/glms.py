"""The objectives of scikit-learn's linear classifiers and of glum's estimator."""

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils.class_weight import compute_class_weight

from convexreg.conventions.arguments import (
    added,
    choose,
    entry_for,
    fitted,
    library_of,
    row_weights,
)
from convexreg.core.data import check_data
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.model import Model
from convexreg.terms.base import Loss
from convexreg.terms.constraints import Bounds, Inequality
from convexreg.terms.likelihoods import Gamma, Hinge, Logistic, NegativeBinomial, Poisson, Tweedie
from convexreg.terms.losses import Squared
from convexreg.terms.multinomial import Multinomial
from convexreg.terms.penalties import L1, Ridge

CLASSIFIERS = "LogisticRegression", "LogisticRegressionCV", "LinearSVC"


def tweedie(power: float, link: str) -> Loss:
    """The loss of a variance that grows as this power of the mean, under a link."""
    if power == 0 and link == "identity":
        return Squared()
    if not (1 <= power <= 2 and link == "log"):
        raise ValueError(
            f"The power {power:g} with the {link} link has no convex counterpart here. These have: "
            "0 with the identity link, and 1 to 2 with the log link."
        )
    return {1: Poisson(), 2: Gamma()}.get(power) or Tweedie(power)  # type: ignore[call-overload]


def constant_of(estimator: Any) -> float | None:
    """The value of the column by which liblinear fits, and so penalises, an intercept."""
    is_liblinear = type(estimator).__name__ == "LinearSVC" or "liblinear" in (
        getattr(estimator, "solver", None),
        getattr(estimator, "solver_", None),
    )
    if not (library_of(estimator) == "sklearn" and is_liblinear and estimator.fit_intercept):
        return None
    return 1.0 if isinstance(scaling := estimator.intercept_scaling, str) else float(scaling)


def classifier(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Model:
    """The model of one of `CLASSIFIERS`. They sum the loss over the weighted rows."""
    name = type(estimator).__name__
    reader = Hinge() if name == "LinearSVC" else Multinomial()
    data = check_data(X, y, sample_weight, read=reader.read)
    assert data.classes is not None
    rows = row_weights(sample_weight, data)
    if estimator.class_weight is not None:
        labels = data.classes[(kinds := data.observed.astype(int))]
        each = compute_class_weight(
            estimator.class_weight, classes=data.classes, y=labels, sample_weight=rows
        )
        rows = each[kinds] * (1 if rows is None else rows)
    loss: Loss = Logistic() if len(data.classes) == 2 else Multinomial()
    if name == "LinearSVC":
        choose(estimator.multi_class, "multi_class", {"ovr": None})
        loss = Hinge(squared=estimator.loss == "squared_hinge")
        strength, share = 1 / estimator.C, float(estimator.penalty == "l1")
    elif name == "LogisticRegressionCV":
        choose(estimator.refit, "refit", {True: None})
        strength, share = (
            float(np.ravel(fitted(estimator, k))[0]) for k in ("alpha_", "l1_ratio_")
        )
    else:
        strength = estimator.alpha if isinstance(estimator.C, str) else 1 / estimator.C
        share = estimator.l1_ratio
    strength /= data.n if rows is None else float(rows.sum())
    # The weights make a fit refuse an X that lacks liblinear's column.
    each = None if constant_of(estimator) is None else np.ones(data.p + 1)
    penalty = added(L1(strength * share, weights=each), Ridge(strength * (1 - share), weights=each))
    intercept = bool(estimator.fit_intercept) and each is None
    return Model(loss, penalty, fit_intercept=intercept, row_weights=rows)


def glum(estimator: Any, X: Any, y: Any, *, sample_weight: Any = None) -> Model:
    """The model of a ``glum.GeneralizedLinearRegressor`` on numeric columns.

    An offset is no part of a model: give it to `fit`, `verify` or `audit`.
    """
    entry_for(estimator, "glum", {"GeneralizedLinearRegressor": None})
    for name in ("alpha_search", "formula", "monotonic_constraints"):
        if getattr(estimator, name):
            raise ValueError(f"{name} has no counterpart here: declare the model, and use verify.")
    data = check_data(X, y, sample_weight)
    strength, share = float(estimator.alpha or 0), estimator.l1_ratio
    lasso = None if isinstance(estimator.P1, str) else np.asarray(estimator.P1)
    constraints: list[Any] = []
    if estimator.lower_bounds is not None or estimator.upper_bounds is not None:
        constraints.append(Bounds(estimator.lower_bounds, estimator.upper_bounds))
    if estimator.A_ineq is not None:
        constraints.append(Inequality(estimator.A_ineq, estimator.b_ineq))
    return Model(
        _glum_loss(estimator.family_instance, estimator.link_instance),
        added(
            L1(strength * share, weights=lasso), _glum_ridge(strength * (1 - share), estimator.P2)
        ),
        constraints,
        fit_intercept=bool(estimator.fit_intercept),
        standardize=bool(estimator.scale_predictors),
        row_weights=row_weights(sample_weight, data),
    )


def _glum_loss(family: Any, link: Any) -> Loss:
    names = {"IdentityLink": "identity", "LogLink": "log", "LogitLink": "logit"}
    name = entry_for(link, "glum", names)
    powers = {"Normal": 0, "Poisson": 1, "Gamma": 2, "Tweedie": getattr(family, "power", None)}
    kinds = powers | {"Binomial": None, "NegativeBinomial": None}
    power = entry_for(family, "glum", {f"{kind}Distribution": each for kind, each in kinds.items()})
    if power is not None:
        return tweedie(power, name)
    if hasattr(family, "theta"):
        return choose(name, "link", {"log": NegativeBinomial(1 / family.theta)})
    return choose(name, "link", {"logit": Logistic()})


def _glum_ridge(strength: float, P2: Any) -> Ridge:
    if isinstance(P2, str) or np.ndim(P2) == 1:
        return Ridge(strength, weights=None if isinstance(P2, str) else P2)
    values, vectors = linalg.eigh(dense(P2))
    root: Array = (vectors * np.sqrt(values.clip(0))).T
    return Ridge(strength, operator=root[values > 0])
