"""The lasso with errors in variables."""

from problems import figures, output
from problems.eiv import case_study, simulation


def main(runs: int | None = None, n_jobs: int | None = None) -> None:
    runs = runs or 100
    study = simulation.simulate(runs, n_jobs)
    output.study("simulation", study, f"3 cells of {runs} runs")
    output.figure("simulation", figures.scores(study.table, "MSE", ["n"]))
    splits = min(runs, 20)
    title = f"Judges' ratings: the first 14 rows train, then {splits} random splits"
    output.table("judges", case_study.compare(splits, n_jobs), title)
    output.figure("judges", case_study.draw())
