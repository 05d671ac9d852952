"""The accuracy of the tuned robust methods: ``python -m benchmarks.robustness [RUNS]``."""

import sys

import numpy as np

import convexreg as cr
from convexreg.core.types import Array
from convexreg.studies import linear
from problems.survey.simulation import COEF, EFFICIENCY, oracle_error

ROWS = 200
#: Each method's efficiency under normal errors, where it has a stated one.
METHODS = {
    "adaptive_lasso": EFFICIENCY["LS"],
    "lad_lasso": EFFICIENCY["LAD"],
    "cqr_lasso": EFFICIENCY["CQR"],
    "esl_lasso": EFFICIENCY["ESL"],
    "mm_lasso": EFFICIENCY["MM"],
    "sparse_lts": None,
    "pense": None,
    "density_power_lasso": 0.92,
}


def tuned(name: str, runs: int, leverage: float) -> Array:
    """The tuned coefficients, a row a run, with a share of bad leverage rows."""
    coefs, bad = [], int(leverage * ROWS)
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        sample = linear(rng, ROWS, COEF)
        sample.X[:bad] = rng.normal(5, 5, (bad, len(COEF)))
        coefs.append(cr.tune(getattr(cr.methods, name)(), sample.X, sample.y).best.coef)
    return np.array(coefs)


def main(runs: int = 100) -> None:
    print("| Method | Clean: error | over its floor | true columns dropped ", end="")
    print("| Leverage: error | runs under 1 |\n" + "|---" * 6 + "|")
    for name, efficiency in METHODS.items():
        coefs = tuned(name, runs, 0.0), tuned(name, runs, 0.2)
        clean, dirty = (np.sum((each - COEF) ** 2, axis=1) for each in coefs)
        ratio = f"{clean.mean() * efficiency / oracle_error(ROWS):.2f}" if efficiency else ""
        dropped = np.count_nonzero(coefs[0][:, :3] == 0)
        print(f"| `{name}` | {clean.mean():.4f} | {ratio} | {dropped} ", end="")
        print(f"| {dirty.mean():.3f} | {np.count_nonzero(dirty < 1)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
