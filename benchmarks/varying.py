"""A tuned varying-coefficient fit of the Boston data, beside the same grid in a CVXPY loop."""

from argparse import Namespace

import numpy as np

import convexreg as cr
from benchmarks.measure import measure
from benchmarks.report import Row, Table, verdict
from convexreg.core.types import Array

GOAL = 10
#: The pairs of the 10 by 10 grid at which the loop runs: evenly spread over both strengths.
SAMPLED = [13, 37, 51, 75, 99]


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
    unpenalised = program.solve(np.zeros((2, p)))

    def loop() -> list[tuple[Array, Array]]:
        points = []
        for pair in path.alphas[SAMPLED]:
            program.descend(unpenalised, pair)
            points.append((scale * program.coef.value, scale * program.levels.value))
        return points

    points, spent, _ = measure(loop, 0, warm_up=False)
    models = [model.with_strengths((0, 1), pair) for pair in path.alphas[SAMPLED]]
    theirs = [cr.objective(each, Z, y, *point) for each, point in zip(models, points, strict=True)]
    objectives = np.array([path.objectives[SAMPLED], theirs])
    peer: Row = {"solver": "plain CVXPY", "ms": 1e3 * spent * len(path.alphas) / len(SAMPLED)}
    for row, excess in zip((ours, peer), objectives / objectives.min(axis=0) - 1, strict=True):
        row |= {"mean excess": excess.mean(), "worst excess": excess.max()}
    peer["ratio"] = peer["ms"] / ours["ms"]
    peer["goal"] = verdict(peer["ratio"] >= GOAL, f"{GOAL}x")
    peer["note"] = f"estimated from {len(SAMPLED)} of {len(path.alphas)} pairs, compiled beforehand"
    return Table(title, [ours, peer], [])
