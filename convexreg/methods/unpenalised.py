"""High-breakdown estimators that keep every column. They have no strength, so `fit` takes them.

Their results are the same in any units, so ``standardize`` matters only to a penalty that you add.
"""

from typing import Any

from convexreg.model import Model
from convexreg.terms.huber_exponential import HuberExp
from convexreg.terms.losses import Squared
from convexreg.terms.median_square import MedianSquare
from convexreg.terms.reweighting import ExcessTails
from convexreg.terms.tau_scale import TauScale

__all__ = ["huber_esl", "least_median_of_squares", "rewls", "tau_estimator"]


def least_median_of_squares(*, h: Any = None, standardize: bool | str = False) -> Model:
    """Rousseeuw's least median of squares. ``h`` is as in `MedianSquare`.

    Parameters
    ----------
    h
        As in `MedianSquare`.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.methods.least_median_of_squares()
    Model(MedianSquare())
    """
    return Model(MedianSquare(h), standardize=standardize)


def tau_estimator(*, edge: float = 6.08, standardize: bool | str = False) -> Model:
    """Yohai and Zamar's τ estimator, with two bisquares. ``edge`` is as in `TauScale`.

    Parameters
    ----------
    edge
        As in `TauScale`.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.methods.tau_estimator()
    Model(TauScale())
    """
    return Model(TauScale(edge=edge), standardize=standardize)


def rewls(*, standardize: bool | str = False) -> Model:
    """Gervini and Yohai's robust and efficient weighted least squares.

    It drops as many of an S fit's largest residuals as their tail beyond 2.5 scales has over that
    of a normal law. On clean data that share vanishes as n grows, so it is fully efficient.

    >>> import convexreg as cr
    >>> cr.methods.rewls()
    Model(Squared(), row_weights=ExcessTails(False))
    """
    return Model(Squared(), standardize=standardize, row_weights=ExcessTails(leverage=False))


def huber_esl(*, k: float = 2.0, gamma: float = 3.93, standardize: bool | str = False) -> Model:
    """A quadratic centre with exponential squared tails, `HuberExp`, started from an S fit.

    The form of the tails and the constants are this project's.

    Parameters
    ----------
    k, gamma
        As in `HuberExp`.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.methods.huber_esl()
    Model(HuberExp())
    """
    return Model(HuberExp(k, gamma), standardize=standardize)
