"""Calling a user's expression, and saying why it cannot work."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.declaration import Declaration
from convexreg.core.types import Expression


def checked(term: Any, shape: tuple[int, ...], needs: str, *given: Any, **more: Any) -> Expression:
    """A term's expression, once it is shown to be convex and of the right shape."""
    name, z = f"{type(term).__name__}.expression", given[-1]
    try:
        expression = term.expression(*given, **more)
    except (ValueError, IndexError) as error:
        raise ValueError(f"{name} fails on a vector of {z.size} entries: {error}") from error
    if not isinstance(expression, cp.Expression) or expression.shape != shape:
        raise ValueError(f"{name} must return a CVXPY expression with {needs}.")
    if term.convex and not expression.is_convex():
        raise ValueError(
            f"{name} is not convex by CVXPY's rules. If the function is convex, rewrite it with "
            "CVXPY's atoms: a root of a sum of squares as cp.norm, say. Write a non-convex term as "
            "a NonconvexLoss, a NonconvexPenalty, a ConcaveLoss or a ConcavePenalty."
        )
    if any(v.attributes["boolean"] or v.attributes["integer"] for v in expression.variables()):
        raise ValueError(f"{name} has an integer variable, and so is not convex.")
    return expression


def at_own_size[Result](term: Declaration, probe: Callable[[int], Result]) -> Result:
    """A probe of a term without data, on the first length that its parameters suggest and allow."""
    sizes: list[int] = []
    for value in term.parameters().values():
        if isinstance(value, tuple):
            flat = [np.ravel(entry) for entry in value]
            sizes, value = [*sizes, len(flat)], np.concatenate(flat or [np.zeros(0)])
        sizes += getattr(value, "shape", ())
        if isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size:
            # These may be positions.
            sizes.append(min(int(value.max()) + 1, 100_000))
    errors = []
    for size in dict.fromkeys([*sorted(sizes)[::-1], *(size + 1 for size in sizes), 12, 5]):
        try:
            if size > 1:
                return probe(size)
        except ValueError as error:
            errors.append(error)
    raise errors[0]
