"""Losses with a high breakdown point."""
