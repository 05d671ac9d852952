"""The outer steps that ``algorithm=`` names."""

from convexreg.fitting.errors_in_variables import Wtls
from convexreg.fitting.steps import Step, Tangent

ALGORITHMS: dict[str, type[Step]] = {"mm": Tangent, "lla": Tangent, "wtls": Wtls}
