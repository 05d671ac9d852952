"""Non-negative robust selection with a weighted exponential squared loss."""

from problems import figures, output
from problems.wnexp import case_study, simulation


def main(runs: int | None = None, n_jobs: int | None = None) -> None:
    runs = runs or 200
    study = simulation.simulate(runs, n_jobs)
    output.study("simulation", study, f"12 cells of {runs} runs")
    output.figure(
        "simulation", figures.scores(study.table.query("n == 100"), "MSE", ["errors", "design"])
    )
    variants = simulation.simulate(runs, n_jobs, simulation.VARIANTS, errors="t3")
    output.study("variants", variants, "Other starts and tuning, on the same samples")
    windows = case_study.windows()
    title = f"Tracking the S&P 500: medians over {len(windows)} windows"
    output.table("tracking", case_study.compare(windows), title)
    output.figure("tracking", case_study.draw(windows[-1]))
