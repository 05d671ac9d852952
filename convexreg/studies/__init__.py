"""Simulation studies: draw data, apply methods, score them, and average with Monte Carlo errors.

`run` is the harness. `linear` is the usual data generator, and the rest are the usual metrics.
"""

from convexreg.studies.harness import run
from convexreg.studies.metrics import (
    coefficients,
    exact_support,
    false_selections,
    model_error,
    model_size,
    squared_error,
    variables_dropped,
    zeros_found,
)
from convexreg.studies.samples import Sample, linear
from convexreg.studies.study import Study

__all__ = [
    "Sample",
    "Study",
    "coefficients",
    "exact_support",
    "false_selections",
    "linear",
    "model_error",
    "model_size",
    "run",
    "squared_error",
    "variables_dropped",
    "zeros_found",
]
