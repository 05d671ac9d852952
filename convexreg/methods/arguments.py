"""What the arguments that many methods share stand for."""

from convexreg.terms.adaptive import Adaptive
from convexreg.terms.base import Loss
from convexreg.terms.penalties import L1
from convexreg.terms.recipes import Screened


def l1(alpha: float | None, adaptive: bool, pilot: Loss | None = None) -> L1:
    """The lasso's penalty; with ``adaptive``, weighted by an unpenalised fit."""
    return L1(alpha, weights=Adaptive(pilot) if adaptive else None)


def penalty_scale(standardize: bool | str) -> str | float:
    """Standardising frees a penalty that is not homogeneous from the units of y as well."""
    return "auto" if standardize else 1.0


def screen(standardize: bool | str) -> Screened | None:
    """The weights of a penalty that has no pilot. The paper's literal form has none."""
    return Screened() if standardize else None
