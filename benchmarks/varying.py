"""A tuned varying-coefficient fit of the Boston data, beside the same grid in a CVXPY loop."""

from argparse import Namespace
from functools import partial

import numpy as np

import convexreg as cr
from benchmarks.measure import measure
from benchmarks.report import Row, Table, verdict
from convexreg.core.types import Array

GOAL = 10
#: The pairs of the 10 by 10 grid at which the loop runs: each value of each strength once.
SAMPLED = [3, 17, 20, 34, 48, 51, 65, 79, 82, 96]


def boston(options: Namespace) -> Table:
    from problems.varying import case_study, formulation

    title, (X, y) = "Tuned varying-coefficient fit, Boston", case_study.load()
    estimator = cr.VaryingCoefficient("lstat")
    cr.VaryingCoefficient("lstat", alphas=[0.1]).fit(X, y)
    seconds = measure(lambda: estimator.fit(X, y), options.budget, warm_up=False).seconds
    ours: Row = {"solver": "convexreg", "ms": 1e3 * seconds}
    if options.ours_only:
        return Table(title, [ours], [])

    model, Z, path = estimator.model_, estimator.design_, estimator.tuning_.path
    scale, p = model.penalties[0].scale, len(estimator.covariates_)
    program = formulation.Program(Z.to_numpy(), y.to_numpy() / scale, p)
    pairs = path.alphas[SAMPLED]

    def loop(start: Array) -> list[tuple[Array, Array]]:
        points = []
        for pair in pairs:
            program.descend(start, pair)
            points.append((scale * program.coef.value, scale * program.levels.value))
        return points

    rows, objectives = [ours], [path.objectives[SAMPLED]]
    models = [model.with_strengths((0, 1), pair) for pair in pairs]
    zero = np.zeros((2, p))
    for name, start in {"the unpenalised fit": program.solve(zero), "zero": zero}.items():
        points, spent, _ = measure(partial(loop, start), 0, warm_up=False)
        spent *= len(path.alphas) / len(pairs)
        rows.append({"solver": f"CVXPY from {name}", "ms": 1e3 * spent, "ratio": spent / seconds})
        fits = zip(models, points, strict=True)
        objectives.append([cr.objective(each, Z, y, *point) for each, point in fits])
    for row, excess in zip(rows, objectives / np.min(objectives, axis=0) - 1, strict=True):
        row |= {"mean excess": excess.mean(), "worst excess": excess.max()}
    rival = min(rows[1:], key=lambda row: row["ms"])
    rival["goal"] = verdict(rival["ratio"] >= GOAL, f"{GOAL}x")
    note = f"The loops are compiled beforehand, and estimated from {len(pairs)} of the pairs."
    return Table(title, rows, [note])
