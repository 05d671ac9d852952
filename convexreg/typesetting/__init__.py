"""A model as its optimisation problem, in the LaTeX that MathJax, KaTeX and amsmath all read."""

from convexreg.typesetting.problem import latex

__all__ = ["latex"]
