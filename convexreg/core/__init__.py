"""What every layer shares: data, atoms and the convex subproblem."""
