"""The peers that `peer_audit` runs, and how each is called."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from sklearn import linear_model, svm

import convexreg as cr
from convexreg import conventions
from convexreg.core.types import Array

LASSO = cr.Model(cr.Squared(), cr.L1())
RIDGE = cr.Model(cr.Squared(), cr.Ridge())
MEDIAN = cr.Model(cr.Quantile(0.5), cr.L1())
_SCIKIT_LEARN = {"LinearSVC": svm}


def top_of(model: cr.Model, factor: Callable[[int], float] = lambda n: 1) -> Callable[..., float]:
    return lambda X, y: factor(len(y)) * float(cr.path(model, X, y, n_alphas=1).alphas[0])


class Peer(NamedTuple):
    package: str
    call: str
    top: Callable[[Array, Array], float] | None
    #: In Python, from the package, X, y and a strength to the fitted object and what `audit` must
    #: be told. In R, the name of the entry of ``peer_audit.R``.
    fit: Any
    #: In R, from X, y and a strength to the peer's model.
    convention: Callable[..., cr.Model] | None = None
    #: The model that takes the same strength as it stands, where that is another problem.
    literal: cr.Model | None = None
    #: The loss for which a response is drawn around the data's own y, unless that serves.
    family: Any = None


def _estimator(name: str, *strength: str, **settings: Any) -> Callable[..., Any]:
    def fit(package: Any, X: Array, y: Array, alpha: float) -> tuple[Any, dict[str, Any]]:
        is_sklearn = package.__name__ == "sklearn"
        kind = getattr(_SCIKIT_LEARN.get(name, linear_model) if is_sklearn else package, name)
        return kind(**dict.fromkeys(strength, alpha), **settings).fit(X, y), {}

    return fit


def _statsmodels(name: str, package: Any, X: Array, y: Array, alpha: float, **told: Any) -> Any:
    api = import_module("statsmodels.api")
    model, told = getattr(api, name)(y, api.add_constant(X)), told | {"alpha": alpha}
    return (model.fit_regularized(**told), told) if alpha else (model.fit(), {})


def _glm(family: str, package: Any, X: Array, y: Array, alpha: float) -> Any:
    api = import_module("statsmodels.api")
    model, told = api.GLM(y, api.add_constant(X), getattr(api.families, family)()), {"alpha": alpha}
    return (model.fit_regularized(**told), told) if alpha else (model.fit(), {})


def _family(
    package: str, call: str, loss: Any, fit: Any, summed: bool = False, **more: Any
) -> Peer:
    """A peer whose strength is that of the lasso under a loss, or n times that if it is summed."""
    top = top_of(cr.Model(loss, cr.L1()), lambda n: n if summed else 1)
    return Peer(package, call, top, fit, family=loss, **more)


LOGISTIC, POISSON = cr.Logistic(), cr.Poisson()
FAMILIES = [
    _family(
        "scikit-learn",
        "LogisticRegression",
        LOGISTIC,
        _estimator("LogisticRegression", "alpha"),
        True,
    ),
    _family(
        "scikit-learn",
        "LogisticRegression(l1_ratio=1)",
        LOGISTIC,
        _estimator("LogisticRegression", "alpha", l1_ratio=1),
        True,
    ),
    Peer("scikit-learn", "LinearSVC", None, _estimator("LinearSVC"), family=LOGISTIC),
    _family("scikit-learn", "PoissonRegressor", POISSON, _estimator("PoissonRegressor", "alpha")),
    _family("scikit-learn", "GammaRegressor", cr.Gamma(), _estimator("GammaRegressor", "alpha")),
    _family(
        "scikit-learn",
        "TweedieRegressor(power=1.5)",
        cr.Tweedie(1.5),
        _estimator("TweedieRegressor", "alpha", power=1.5),
    ),
    Peer("statsmodels", "GLM(Poisson)", None, partial(_glm, "Poisson"), family=POISSON),
    _family("statsmodels", "GLM(Binomial).fit_regularized", LOGISTIC, partial(_glm, "Binomial")),
    *(
        _family(
            "glum",
            f'GeneralizedLinearRegressor(family="{name}", l1_ratio=1)',
            loss,
            _estimator("GeneralizedLinearRegressor", "alpha", family=name, l1_ratio=1),
        )
        for name, loss in (("binomial", LOGISTIC), ("poisson", POISSON))
    ),
    *(
        _family(
            "glmnet",
            f'glmnet(family="{name}")',
            loss,
            f"glmnet::{name}",
            convention=partial(conventions.glmnet, family=name),
        )
        for name, loss in (("binomial", LOGISTIC), ("poisson", POISSON), ("cox", cr.Cox()))
    ),
    _family(
        "skglm",
        "SparseLogisticRegression",
        LOGISTIC,
        _estimator("SparseLogisticRegression", "alpha"),
    ),
    _family("skglm", "CoxEstimator", cr.Cox(), _estimator("CoxEstimator", "alpha")),
    Peer("skglm", "LinearSVC", None, _estimator("LinearSVC"), family=LOGISTIC),
]

PEERS = [
    Peer("scikit-learn", "Lasso", top_of(LASSO), _estimator("Lasso", "alpha")),
    Peer(
        "scikit-learn", "ElasticNet", top_of(LASSO, lambda n: 2), _estimator("ElasticNet", "alpha")
    ),
    Peer(
        "scikit-learn",
        "Ridge",
        top_of(LASSO),
        _estimator("Ridge", "alpha"),
        literal=RIDGE,
    ),
    Peer(
        "scikit-learn",
        "QuantileRegressor",
        top_of(MEDIAN),
        _estimator("QuantileRegressor", "alpha"),
    ),
    Peer("scikit-learn", "HuberRegressor", None, _estimator("HuberRegressor")),
    Peer("statsmodels", "OLS.fit_regularized", top_of(LASSO), partial(_statsmodels, "OLS")),
    Peer(
        "statsmodels",
        "OLS.fit_regularized(L1_wt=0)",
        top_of(LASSO),
        partial(_statsmodels, "OLS", L1_wt=0),
        literal=RIDGE,
    ),
    Peer("statsmodels", "QuantReg", None, partial(_statsmodels, "QuantReg")),
    Peer("statsmodels", "RLM", None, partial(_statsmodels, "RLM")),
    Peer("skglm", "Lasso", top_of(LASSO), _estimator("Lasso", "alpha")),
    Peer("skglm", "MCPRegression", top_of(LASSO), _estimator("MCPRegression", "alpha")),
    Peer(
        "asgl",
        'Regressor(model="lm")',
        top_of(LASSO, lambda n: 2),
        _estimator("Regressor", "lambda1"),
        literal=LASSO,
    ),
    Peer(
        "asgl",
        'Regressor(model="qr")',
        top_of(MEDIAN),
        _estimator("Regressor", "lambda1", model="qr"),
    ),
    Peer("glmnet", "glmnet", top_of(LASSO), "glmnet", conventions.glmnet, LASSO),
    Peer("quantreg", "rq", None, "quantreg::rq", lambda X, y, _: conventions.quantreg(X, y)),
    Peer(
        "quantreg",
        'rq(method="lasso")',
        top_of(MEDIAN, lambda n: 2 * n),
        "quantreg::lasso",
        lambda X, y, strength: conventions.quantreg(X, y, lambda_=strength),
        MEDIAN,
    ),
    Peer(
        "robustHD",
        "sparseLTS(normalize=FALSE)",
        top_of(LASSO, lambda n: 2),
        "robustHD",
        partial(conventions.robusthd, normalize=False),
        cr.Model(cr.Trimmed(), cr.L1()),
    ),
    *FAMILIES,
]
