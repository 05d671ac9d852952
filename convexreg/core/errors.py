"""The package's one exception."""


class SolveError(RuntimeError):
    """The problem is infeasible or unbounded, or the solver failed on it."""
