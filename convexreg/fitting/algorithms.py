"""The outer steps that ``algorithm=`` names."""

from convexreg.fitting.steps import Step, Tangent

ALGORITHMS: dict[str, type[Step]] = {"mm": Tangent, "lla": Tangent}
