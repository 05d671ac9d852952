"""Cox's proportional hazards model."""

from typing import Any

import numpy as np
import pandas as pd

from convexreg.atoms import Atom
from convexreg.atoms.partial_likelihood import PartialLikelihood
from convexreg.core.arguments import check_choice
from convexreg.core.concordance import concordance
from convexreg.core.data import Data
from convexreg.core.frames import as_pandas
from convexreg.core.types import Array, Matrix
from convexreg.terms.generalized import GeneralizedLoss


class Cox(GeneralizedLoss):
    """−(1/n) Σ_events (eta_i − log Σ_{j at risk} e^eta_j): minus the log partial likelihood.

    y has two columns: the time, and 1 for an event or 0 for censoring. In a formula that is
    ``"Surv(time, event) ~ ..."``. There is no intercept. `Fit.predict` gives the relative risk
    e^eta, and `Fit.survival` the survival curves.

    Parameters
    ----------
    ties
        ``"efron"`` or ``"breslow"``: how events at one time share their risk set.
    strata
        A label for each row. Each stratum has its own risk sets and baseline hazard.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[1], [0], [1], [0]], [[1, 1], [2, 1], [3, 1], [4, 0]]
    >>> fit = cr.fit(cr.Model(cr.Cox()), X, y)
    >>> fit.coef.round(4).tolist(), fit.survival([[0]], times=[1.5]).round(3).squeeze().item()
    ([0.9406], 0.869)
    """

    ties: str = "efron"
    strata: Any = None

    dispersion = 1.0
    ignores_shift = has_risk_sets = True
    has_intercept = is_stackable = False

    def check(self) -> None:
        check_choice(self.ties, "Cox: ties", ("efron", "breslow"))
        if isinstance(self.strata, pd.Categorical):
            self.__dict__["strata"] = np.array(self.strata)
        if self.strata is not None and np.ndim(self.strata) != 1:
            raise ValueError("Cox: strata must be a label for each row, such as a table's column.")

    @property
    def takes_weights(self) -> bool:
        return True

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def read(self, y: Any, data: Data) -> tuple[Array, Array | None]:
        time, event = (data.row_numbers(column, "y") for column in _time_and_event(y))
        if not np.isin(event, (0, 1)).all():
            raise ValueError(
                "The second column of y must be 1 for an event and 0 for censoring, but it has "
                f"the values {np.unique(event)[:5].tolist()}. The time comes first."
            )
        if (time < 0).any():
            raise ValueError(f"The times in y must not be negative: the least is {time.min():g}.")
        if self.strata is not None:
            data.row_labels(self.strata, "Cox: strata")
        return np.column_stack([time, event]), None

    def check_fits(self, data: Data) -> None:
        if not data.observed[:, 1].any():
            raise ValueError(f"y has no event among the {data.n} rows that are fitted.")

    def atom(self) -> Atom:
        return PartialLikelihood(np.arange(2.0), np.ones(2), np.zeros(2, int), False)

    def atom_on(self, weights: Array) -> PartialLikelihood:
        time, event = self.y.T
        strata = np.zeros(len(time), int) if self.strata is None else self.labels().codes
        return PartialLikelihood(time, event, strata, self.ties == "efron")

    def labels(self) -> pd.Categorical:
        """Each row's stratum."""
        return pd.Categorical(np.asarray(self.strata))

    def residuals(self, eta: Array, weights: Array) -> Array:
        """Martingale residuals: each row's events less those that the fit expects of it."""
        weights = np.maximum(weights, 1e-100)
        return self.atom_on(weights).gradient(-eta, weights) / weights

    def score(self, data: Data, predicted: Array) -> float:
        """Harrell's concordance index, over all strata together."""
        time, event = data.observed.T
        return concordance(time, event, predicted, data.weights)

    def recession(self, atom: Atom) -> tuple[Matrix, Array]:
        assert isinstance(atom, PartialLikelihood)
        return atom.recession()

    def survival(self, fitted: Array, weights: Array, eta: Array, times: Any, strata: Any) -> Any:
        """The curves of rows with the predictor ``eta``, from that of the training rows."""
        kept, n = np.flatnonzero(weights), len(weights)
        loss = self.take(kept, n).unchecked(_y=self.y[kept])
        logs, rows = loss.atom_on(weights[kept]).cumulative_hazards(-fitted[kept], weights[kept])
        own, new = np.zeros(len(rows), int), np.zeros(len(eta), int)
        if (strata is None) != (self.strata is None):
            raise ValueError("strata must be given if, and only if, the fit has strata.")
        if strata is not None:
            labels, strata = loss.labels(), np.broadcast_to(strata, len(eta))
            own, new = labels.codes[rows], labels.categories.get_indexer(strata)
            if (new < 0).any():
                raise ValueError(
                    f"strata has {strata[new < 0].tolist()[0]!r}, which the fit had not."
                )
        events = loss.y[rows, 0]
        times = np.unique(events) if times is None else times
        curves = np.empty((len(times), len(eta)))
        for stratum in np.unique(new):
            rising = np.flatnonzero(own == stratum)[::-1]
            steps = np.append(-np.inf, logs[rising])[
                np.searchsorted(events[rising], times, "right")
            ]
            hazards = np.exp(np.minimum(steps[:, None] + eta[new == stratum], 700))
            curves[:, new == stratum] = np.exp(-hazards)
        return pd.DataFrame(curves, pd.Index(times, name="time"))


def _time_and_event(y: Any) -> tuple[Any, Any]:
    y = as_pandas(y)
    if isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2:
        # A structured array, as scikit-survival's, has the events as its boolean field.
        return tuple(
            y[name] for name in sorted(y.dtype.names or (), key=lambda k: y[k].dtype == bool)
        )
    y = y if isinstance(y, pd.DataFrame) else np.asanyarray(y)
    if y.ndim != 2 or y.shape[1] != 2:
        raise ValueError(f"Cox needs two columns in y, time and event, but its shape is {y.shape}.")
    return (y.iloc[:, 0], y.iloc[:, 1]) if isinstance(y, pd.DataFrame) else (y[:, 0], y[:, 1])
