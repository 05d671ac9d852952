"""Robust variable selection: a survey's five methods under outliers in y and in X."""

from problems.survey import case_study, simulation


def main(runs: int | None = None, n_jobs: int | None = None) -> None:
    simulation.main(runs, n_jobs)
    case_study.main()
