"""Published problems, a folder each: the formulation in plain CVXPY, a simulation, a case study."""
