"""Stochastic prior information: the mixed adaptive lasso."""

import time

import pandas as pd

from problems import figures, output
from problems.mixed_prior import case_study, simulation


def main(runs: int | None = None, n_jobs: int | None = None) -> None:
    runs = runs or 10_000
    began = time.perf_counter()
    study = simulation.simulate(runs, n_jobs)
    seconds = time.perf_counter() - began
    output.study("simulation", study, f"32 cells of {runs} runs, in {seconds:.0f} s")
    exact = pd.DataFrame({k: simulation.exact_errors(k) for k in simulation.EXPERIMENTS})
    output.table("theory", exact, "Exact MSE in each experiment's first cell")
    first = study.table.query("errors == 'white' and prior_var == 0.1 and every == 2")
    output.figure("simulation", figures.scores(first, "MSE", ["experiment"]))
    runs = min(runs, 1000)
    output.study("variants", simulation.variants(runs, n_jobs), f"Other tuning, {runs} runs")
    output.table("longley", case_study.compare(), "Log employment, in Longley's data")
