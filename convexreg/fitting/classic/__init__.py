"""The classic rivals of the tangent step, for teaching and comparison.

Each proposes a point that is no higher, and none can tell where it rests from a minimum: the loop
finds that out with one tangent step.
"""

from convexreg.fitting.classic.coordinates import GreedyDescent, Qicd
from convexreg.fitting.classic.dca import Dca
from convexreg.fitting.classic.gradients import AcceleratedGradient, Bcgd, ProximalGradient
from convexreg.fitting.classic.quadratic import Lqa, PerturbedLqa

CLASSIC = (Lqa, PerturbedLqa, Dca, Qicd, GreedyDescent, Bcgd, ProximalGradient, AcceleratedGradient)
