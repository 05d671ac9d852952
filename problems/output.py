"""Print a problem's tables, and save them and its figures when it runs from the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from convexreg.studies import Study

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def saving_to(*parts: str | Path) -> Iterator[Path]:
    """Within this block, tables and figures are also written to a folder."""
    folder = Path(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    token = _folder.set(folder)
    try:
        yield folder
    finally:
        _folder.reset(token)


def table(name: str, frame: pd.DataFrame, title: str) -> None:
    """Print a table, and save it as ``name.csv``."""
    print(f"\n{title}\n{frame.to_string(float_format='{:.4g}'.format)}", flush=True)
    if folder := _folder.get():
        frame.to_csv(folder / f"{name}.csv")


def study(name: str, result: Study, title: str) -> None:
    """Print a study's means with their Monte Carlo errors, and save its tidy table."""
    print(f"\n{title}\n{result.summary().to_string()}", flush=True)
    if folder := _folder.get():
        result.table.to_csv(folder / f"{name}.csv", index=False)


def figure(name: str, drawing: Figure) -> None:
    """Save a figure as ``name.png``."""
    if folder := _folder.get():
        drawing.savefig(folder / f"{name}.png", dpi=130, bbox_inches="tight")
