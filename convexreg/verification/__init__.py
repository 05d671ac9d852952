"""Checking other implementations' answers."""

from convexreg.verification.auditing import audit
from convexreg.verification.verb import verify
from convexreg.verification.verdict import Verdict

__all__ = ["Verdict", "audit", "verify"]
