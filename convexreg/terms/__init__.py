"""Losses, penalties, constraints, and the rules that set their arguments from the data."""
