"""The high-breakdown search, which finds the starts of a non-convex loss."""
