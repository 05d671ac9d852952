"""Regression methods declared as loss + penalty + constraints."""
