"""`verify` for another library's fitted estimator."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from convexreg import conventions
from convexreg.conventions.arguments import fitted, library_of
from convexreg.conventions.glms import constant_of
from convexreg.core.data import check_data
from convexreg.core.frames import as_pandas
from convexreg.core.matrices import dense
from convexreg.verification.verb import verify
from convexreg.verification.verdict import Verdict

_READERS: dict[str, Any] = {
    "sklearn": conventions.scikit_learn,
    "skglm": conventions.skglm,
    "asgl": conventions.asgl,
    "glum": conventions.glum,
}


def audit(estimator: Any, X: Any, y: Any, *, tol: float = 1e-6, **arguments: Any) -> Verdict:
    """Say whether a fitted estimator has reached the minimum of its own objective.

    Parameters
    ----------
    estimator
        A linear regressor or binary classifier of scikit-learn, skglm, glum or asgl, a multinomial
        ``LogisticRegression``, or the results of a statsmodels fit. Any object or setting whose
        objective is not known is refused.
    X, y
        The data that it was fitted on. For statsmodels, X may lack the constant column.
    tol
        As for `verify`.
    **arguments
        What ``fit`` was given and the estimator does not keep: ``sample_weight`` for scikit-learn
        and glum, ``offset`` for glum, ``group_index`` for asgl, ``alpha`` and ``L1_wt`` for
        statsmodels' ``fit_regularized``.

    Examples
    --------
    >>> import convexreg as cr
    >>> from sklearn.linear_model import Ridge
    >>> X, y = [[0], [1], [2], [4]], [0, 0, 4, 4]
    >>> verdict = cr.audit(Ridge(2.0).fit(X, y), X, y)
    >>> verdict.status, verdict.model
    ('optimal', Model(Squared(), Ridge(0.5)))
    """
    library, name = library_of(estimator), type(estimator).__name__
    if library == "statsmodels":
        _check_arguments(conventions.statsmodels, name, arguments)
        model = conventions.statsmodels(estimator, **arguments)
        source = estimator.model
        offset = sum(
            each for k in ("offset", "exposure") if (each := getattr(source, k, None)) is not None
        )
        exog, coef = _exog(source, X, y), np.asarray(estimator.params)
        return verify(model, exog, source.endog, coef, offset=offset, tol=tol)
    if hasattr(estimator, "best_estimator_"):
        raise TypeError(f"{name} has no objective of its own: audit its best_estimator_.")
    if hasattr(estimator, "steps"):
        raise TypeError(f"Audit the last step of a {name}, with X as the earlier ones leave it.")
    if library not in _READERS:
        raise TypeError(
            f"audit knows the estimators of scikit-learn, skglm, glum, asgl and statsmodels, and "
            f"{name} is from {library}. Declare its model, and use verify."
        )
    reader, offset = _READERS[library], arguments.pop("offset", None) if library == "glum" else None
    _check_arguments(reader, name, arguments)
    is_matrix = library == "sklearn" and len(np.atleast_2d(getattr(estimator, "coef_", 0))) > 1
    if is_matrix and not name.startswith("LogisticRegression"):
        raise ValueError(f"{name} has several rows of coefficients, and audit takes one response.")
    model = reader(estimator, X, y, **arguments)
    coef = np.transpose(estimator.coef_) if is_matrix else np.ravel(fitted(estimator, "coef_"))
    data = check_data(X, y if isinstance(y, str) else np.zeros(len(y)))
    if len(coef) != data.p:
        raise ValueError(f"{name} has {len(coef)} coefficients, but X has {data.p} columns.")
    names = getattr(estimator, "feature_names_in_", None)
    # skglm numbers the columns, whatever their names.
    is_named = np.asarray(names).dtype.kind != "i"
    if names is not None and data.names is not None and is_named and tuple(names) != data.names:
        raise ValueError(f"{name} was fitted on {list(names)}, but X has {list(data.names)}.")
    intercept = np.ravel(estimator.intercept_)
    if constant := constant_of(estimator):
        column = np.full((data.n, 1), constant)
        X = (
            sparse.hstack([data.X, column])
            if sparse.issparse(data.X)
            else np.hstack([data.X, column])
        )
        X = X if data.names is None else pd.DataFrame(X, data.index, [*data.names, "constant"])
        coef, intercept = np.append(coef, intercept / constant), np.zeros(1)
    return verify(model, X, y, coef, intercept, offset=offset, tol=tol)


def _check_arguments(reader: Any, name: str, arguments: dict[str, Any]) -> None:
    known = list(reader.__kwdefaults__ or ())
    if unknown := [key for key in arguments if key not in known]:
        raise TypeError(f"For {name}, audit takes the keywords {['tol', *known]}, not {unknown}.")


def _exog(source: Any, X: Any, y: Any) -> pd.DataFrame:
    """A statsmodels model's own design, once it is seen to be X, with or without a constant."""
    if isinstance(y, str):
        # Its own formula has made its design, perhaps in another order than ours would.
        if y != getattr(source, "formula", None) or not source.data.frame.equals(as_pandas(X)):
            raise ValueError("These results were not fitted by this formula on this table.")
        return pd.DataFrame(source.exog, columns=source.exog_names)
    if np.ndim(y) == 2 and np.shape(y)[1] == 2:
        # Successes and failures.
        y = np.asarray(y)[:, 0] / np.sum(np.asarray(y), axis=1)
    data, exog = check_data(X, y), source.exog
    given = exog
    if exog.shape[1] == data.p + 1 and source.data.const_idx is not None:
        given = np.delete(exog, source.data.const_idx, axis=1)
    if not (np.array_equal(given, dense(data.X)) and np.array_equal(source.endog, data.y)):
        raise ValueError("X and y are not the exog and endog that these results were fitted on.")
    return pd.DataFrame(exog, data.index, source.exog_names)
