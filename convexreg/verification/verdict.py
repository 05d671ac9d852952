"""What `verify` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from convexreg.core.display import html
from convexreg.model import Model
from convexreg.results import Fit
from convexreg.verification.diagnosis import Diagnosis

#: A sentence lists at most so many columns or constraints.
LISTED = 8


@dataclass(eq=False, repr=False)
class Verdict:
    """Whether an answer is the minimum, and if not, why. It prints as a few sentences.

    The search for the reason takes further fits, so it runs when the reason is first read.

    Attributes
    ----------
    status
        ``"optimal"``, ``"stationary"`` (a local minimum of a non-convex model), ``"improvable"``,
        ``"infeasible"`` or ``"inconclusive"``.
    objective
        The answer's objective; with ``decimals``, that of the best point that rounds to it.
    gap
        Its excess over a lower bound on the minimum, relative to the objective with outliers
        clipped. For a non-convex model, over where descent from it ends. Infinite if infeasible.
    better
        A fit with a lower objective, or a feasible one; else None.
    wrongly_zero, wrongly_nonzero
        The columns that are zero in only the answer, and in only `better`.
    violations
        A sentence for each broken constraint.
    model
        The model that was checked, with its rules bound.
    """

    status: str
    objective: float
    gap: float
    better: Fit | None
    wrongly_zero: tuple[Any, ...]
    wrongly_nonzero: tuple[Any, ...]
    violations: tuple[str, ...]
    model: Model
    _diagnosis: Diagnosis | Callable[[], Diagnosis]

    @property
    def ok(self) -> bool:
        """Whether the status is "optimal" or "stationary"."""
        return self.status in ("optimal", "stationary")

    def __bool__(self) -> bool:
        return self.ok

    def _diagnosed(self) -> Diagnosis:
        if not isinstance(self._diagnosis, Diagnosis):
            self._diagnosis = self._diagnosis()
        return self._diagnosis

    @property
    def reason(self) -> str | None:
        """The likely reason why the answer is wrong, as a sentence."""
        return self._diagnosed().reason

    @property
    def causes(self) -> tuple[str, ...]:
        """The reason as keys, such as ``("standardised columns", "strength")``."""
        return self._diagnosed().causes

    @property
    def implied_alpha(self) -> Any:
        """The other strength at which the answer is right, if any; a tuple if there are several."""
        return self._diagnosed().implied_alpha

    @property
    def factor(self) -> str | None:
        """`implied_alpha` over the declared strength, if it has a name such as "2" or "1/(2n)"."""
        return self._diagnosed().factor

    def __getstate__(self) -> dict[str, Any]:
        self._diagnosed()
        return self.__dict__

    def _findings(self) -> dict[str, str]:
        found = {"status": self._headline()}
        if self.violations:
            more = len(self.violations) - LISTED
            found["constraints"] = " ".join(self.violations[:LISTED])
            found["constraints"] += f" {more} more are broken." if more > 0 else ""
        if self.better is not None and self.status != "improvable":
            kind = "A feasible fit" if self.violations else "A lower local minimum"
            found["better"] = f"{kind}, with objective {self.better.objective:.8g}, is in .better."
        if self.wrongly_zero:
            found["zero"] = f"Wrongly zero: {_listed(self.wrongly_zero)}."
        if self.wrongly_nonzero:
            found["non-zero"] = f"Wrongly non-zero: {_listed(self.wrongly_nonzero)}."
        if self.reason:
            found["reason"] = self.reason
        return found

    def _headline(self) -> str:
        value, gap = f"the objective, {self.objective:.8g},", f"a relative gap of {self.gap:.2g}"
        if self.status == "optimal":
            within = f"{max(self.gap, 1e-12):.0e}"
            return f"Optimal: a dual bound puts {value} within {within} of the minimum."
        if self.status == "stationary":
            return f"Stationary: {value} falls in no direction that was probed."
        if self.status == "infeasible":
            return "Infeasible."
        if self.status == "improvable":
            assert self.better is not None
            return f"Improvable: {value} can fall to {self.better.objective:.8g}, {gap}."
        bound = f"the best bound leaves {gap}" if self.gap < float("inf") else "nor was a bound"
        return f"Inconclusive: no point nearby was found to lower {value[:-1]}; {bound}."

    def __repr__(self) -> str:
        return "\n".join(self._findings().values())

    def _repr_html_(self) -> str:
        return html("Verdict", pd.Series(self._findings()))


def _listed(names: tuple[Any, ...]) -> str:
    more = len(names) - LISTED
    return ", ".join(map(str, names[:LISTED])) + (f" and {more} more" if more > 0 else "")
