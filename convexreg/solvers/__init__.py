"""Solvers of convex subproblems. None of them knows a named loss or penalty."""
