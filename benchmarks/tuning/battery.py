"""The default criterion's choice beside the best fit on its own path, in simulated scenes."""

import time
from argparse import Namespace

import numpy as np
from scipy.stats import gmean

import convexreg as cr
from benchmarks.report import Row, Table, verdict
from benchmarks.tuning.scenes import DESIGN, GENERALIZED, HELD_OUT, Scene

#: It is added to both errors, so that two tiny ones count as equal.
FLOOR = 0.02


def measure(scene: Scene, runs: int, seed: int = 0) -> Row:
    ratios, false, empty, began = [], [], [], time.process_time()
    for run in range(runs):
        sample = scene.draw(np.random.default_rng([seed, run]))
        tuning = cr.tune(scene.model, sample.X, sample.y)
        # With several outputs, each column of X has a row of coefficients.
        coefs = np.array([tuning.best.coef, *tuning.path.coefs])
        coefs, true = coefs.reshape(len(coefs), scene.p, -1), sample.coef.reshape(scene.p, -1)
        errors = np.sum((coefs - true) ** 2, axis=(1, 2))
        ratios.append((errors[0] + FLOOR) / (errors.min() + FLOOR))
        false.append(np.count_nonzero(coefs[0].any(axis=1) & ~true.any(axis=1)))
        empty.append(not tuning.best.coef.any())
    return {
        "model": scene.source,
        "size": f"{scene.n}x{scene.p}",
        "effects": f"{scene.effects} of {scene.size}" if scene.effects else "none",
        "errors": scene.errors,
        "ratio": float(gmean(ratios)),
        "worst": float(max(ratios)),
        "false": float(np.mean(false)),
        "empty": float(np.mean(empty)),
        "seconds": (time.process_time() - began) / runs,
    }


def misses(scene: Scene, row: Row) -> list[str]:
    """The goals that a scene's figures miss."""
    goals = {
        "ratio": row["ratio"] <= (2.5 if scene.is_tail else 2),
        "worst": row["worst"] <= 8,
        "false": row["false"] <= 1.5 or not scene.selects_consistently,
        "empty": row["empty"] >= 0.85 or scene.effects > 0,
    }
    return [name for name, is_met in goals.items() if not is_met]


def _table(title: str, scenes: list[Scene], options: Namespace) -> Table:
    rows = []
    for scene in scenes:
        # A share needs more runs than a mean does.
        row = measure(scene, options.runs * (1 if scene.effects else 2), options.seed)
        missed = misses(scene, row)
        rows.append(row | {"goal": verdict(False, ", ".join(missed)) if missed else "met"})
    note = (
        f"ratio: the geometric mean over {options.runs} runs of the choice's squared error over "
        f"the least on its path, with {FLOOR} added to both. Goals: a ratio of 2, or 2.5 at tail "
        "quantiles; 8 in the worst run; 1.5 false columns under adaptive and concave penalties; "
        "85% of empty models on noise, over twice the runs."
    )
    return Table(title, rows, [note])


def design(options: Namespace) -> Table:
    return _table("Scenes on which the default criterion was developed", DESIGN, options)


def held_out(options: Namespace) -> Table:
    return _table("Scenes that were kept apart", HELD_OUT, options)


def generalized(options: Namespace) -> Table:
    return _table("Likelihoods, and several outputs", GENERALIZED, options)
