"""What the verbs return. Results hold plain data, and pickle."""

from convexreg.results.fit import Fit
from convexreg.results.path import Path, Tuning

__all__ = ["Fit", "Path", "Tuning"]
