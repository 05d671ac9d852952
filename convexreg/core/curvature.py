"""A CVXPY expression as the sum of a convex and a concave one."""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import BinaryOperator

from convexreg.core.types import Expression


def split(expression: Expression) -> tuple[Expression, Expression]:
    """The convex and the concave part. Raises ValueError, which names a part that is neither."""
    if expression.is_dcp():
        zero = cp.Constant(np.zeros(expression.shape))
        return (expression, zero) if expression.is_convex() else (zero, expression)
    args, is_product = expression.args, isinstance(expression, BinaryOperator)
    varying = [k for k, arg in enumerate(args) if not arg.is_constant()]
    is_signed = all(expression.is_incr(k) or expression.is_decr(k) for k in varying)
    if not (isinstance(expression, AffAtom) and is_signed) or (is_product and len(varying) > 1):
        raise ValueError(f"its {type(expression).__name__} is neither convex nor concave")
    # A linear function takes the parts one by one. Where it falls, they change places.
    pairs = [
        (arg, arg)
        if is_product and k not in varying
        else split(arg)[:: 1 if expression.is_incr(k) else -1]
        for k, arg in enumerate(args)
    ]
    convex, concave = (expression.copy(list(parts)) for parts in zip(*pairs, strict=True))
    return convex, concave


def replaced(expression: Expression, old: Expression, new: Expression) -> Expression:
    """A copy with another node in the place of one."""
    if expression is old:
        return new
    args = [replaced(arg, old, new) for arg in expression.args]
    return expression.copy(args) if args else expression
