"""Limited-memory BFGS for a smooth loss under L1 and group penalties, on a working set.

It forms no Hessian, so a step costs two passes over the entries of the working columns. As in
OWL-QN (Andrew and Gao 2007), the direction comes from the least subgradient, and a coefficient or a
group that would pass through zero stops there. The initial inverse Hessian is a proximal map, which
knows the curvature of the norms and keeps to any equalities. The secants outlive a member.
"""

from convexreg.solvers.quasi_newton.solver import QuasiNewton

__all__ = ["QuasiNewton"]
