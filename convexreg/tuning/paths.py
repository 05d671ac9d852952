"""The fits along a grid."""

import numpy as np

from convexreg.core.types import Array
from convexreg.fitting.report import outcome, plain_intercepts
from convexreg.fitting.run import Run
from convexreg.fitting.starts import follow
from convexreg.fitting.task import Task
from convexreg.results import Path
from convexreg.tuning.grid import Grid, strengths_at


def fit_grid(task: Task, grid: Grid) -> Run:
    """The fits on a grid."""
    if grid.run is not None:
        return grid.run
    if not grid.alphas.size:
        return task.run()
    strengths = strengths_at(task, grid.alphas)
    starts = task.starts if task.started or not task.model.loss.convex else None
    run = follow(task.loop, strengths, starts, task.settings.random_state)
    if grid.null is not None and run.theta[0, grid.null[0] == 0].any():
        # At the threshold itself other points tie with the null fit.
        loss = task.objective.loss(grid.null)
        value = loss + task.objective.penalty(grid.null, strengths[:1])
        if not task.model.convex or value[0] - run.value[0] <= 1e-7 * task.objective.size(value[0]):
            run.theta[:1], run.loss[:1], run.value[:1] = grid.null, loss, value
            run.histories[0] = None
    return run


def report_path(task: Task, alphas: Array, run: Run, stepwise: bool = False) -> Path:
    """A run on a grid as a `Path`, which takes over the memory of its points."""
    found = outcome(task.loop, run, strengths_at(task, alphas), task.settings.algorithm, 4)
    return Path(
        alphas[:, 0] if alphas.shape[1] == 1 else alphas,
        found.coefs,
        np.asarray(plain_intercepts(task.objective, found.intercepts)),
        found.objectives,
        task.model,
        task.data.names,
        stepwise,
        found.statuses,
        task.objective.scaling.deviations,
        task.objective.outputs,
    )
