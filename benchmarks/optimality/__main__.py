"""Fit seeded models on dependent, offset and badly scaled columns, and judge every result."""

import argparse
import signal
import sys
from collections import Counter
from typing import Any

import convexreg as cr
from benchmarks.optimality.cases import Case
from benchmarks.optimality.judge import FALSE, findings
from benchmarks.optimality.terms import LOSSES

#: The CPU seconds after which a case counts as having no end. Compiling must fit in.
PATIENCE = 300


def _give_up(*_: Any) -> None:
    raise TimeoutError


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.optimality", description=__doc__)
    parser.add_argument("--models", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=list(LOSSES))
    options = parser.parse_args()
    signal.signal(signal.SIGVTALRM, _give_up)
    counts: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.models):
        case = Case(seed, options.losses)
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        try:
            found = findings(case)
        except TimeoutError:
            found = ["no end"]
        except cr.SolveError as error:
            found = [f"SolveError: {error}"]
        except Exception as error:
            found = [f"{error!r} is a crash"]
        counts.update(found)
        if notable := [finding for finding in found if not finding.endswith("optimal")]:
            print(case.name, notable, flush=True)
    for finding, count in sorted(counts.items()):
        print(f"{count:6} {finding}")
    return any(finding.endswith(FALSE) for finding in counts)


if __name__ == "__main__":
    sys.exit(main())
