"""Names for the array types."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A NumPy array or a SciPy sparse array.
Matrix: TypeAlias = Any
#: A CVXPY expression.
Expression: TypeAlias = Any
