"""A notice that kernels are being compiled, so that a first fit does not seem to hang."""

import logging
import time
from typing import Any

from numba.core import event

from convexreg.core.jit import PACKAGE

#: The seconds of compiling in one process after which it is announced.
PATIENCE = 5.0


class Notice(event.Listener):
    """Logs one warning. Numba reports each function that it does not find in its cache."""

    def __init__(self) -> None:
        self.depth, self.began, self.spent, self.is_given = 0, 0.0, 0.0, False

    def on_start(self, found: event.Event) -> None:
        if not self.depth:
            self.began = time.monotonic()
        self.depth += 1
        self.check(found)

    def on_end(self, found: event.Event) -> None:
        self.check(found)
        self.depth -= 1
        if not self.depth:
            self.spent += time.monotonic() - self.began

    def check(self, found: event.Event) -> None:
        is_ours = str(found.data["dispatcher"].py_func.__module__).startswith(PACKAGE)
        if is_ours and not self.is_given and self.spent + time.monotonic() - self.began > PATIENCE:
            self.is_given = True
            logging.getLogger(PACKAGE).warning(
                "convexreg is compiling solvers for this machine. That can take a minute, and "
                "happens only at their first use."
            )


def unchecked(kernel: Any) -> Any:
    """A kernel that has been called, without its check of types, which outlasts a small step."""
    overloads = list(getattr(kernel, "overloads", {}).values())
    return overloads[0].entry_point if len(overloads) == 1 else kernel


event.register("numba:compile", Notice())
