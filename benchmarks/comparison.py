"""Measure one model beside its peers, score every answer alike, and judge the speed."""

import statistics
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import convexreg as cr
from benchmarks import data
from benchmarks.report import Row, Table, verdict
from benchmarks.routes import InProcess, Job, Missing, Route
from convexreg.core.types import Array

SIZES = ((200, 10), (1000, 100), (200, 2000), (10_000, 50))


def strengths(model: cr.Model, X: Any, y: Array, count: int, deep: bool = False) -> Array:
    """From the least strength that zeroes the model to 0.01 of it, or 0.1 of it when p > n.

    A ``deep`` grid is `cr.path`'s default, which falls to the square of that share.
    """
    largest = cr.path(model, X, y, n_alphas=1).alphas[0]
    share = 0.1 if X.shape[1] > X.shape[0] else 0.01
    return largest * np.geomspace(1, share**2 if deep else share, count)


def our_path(name: str, model: cr.Model | None = None, solver: str = "auto") -> InProcess:
    """`cr.path` of the job's model, or of another with the same objective."""

    def solve(job: Job) -> tuple[Array, Array]:
        path = cr.path(model or job.model, job.X, job.y, alphas=job.alphas, solver=solver)
        return path.intercepts, path.coefs

    return InProcess(name, solve=solve)


def _our_fit(job: Job) -> tuple[Any, Array]:
    fit = cr.fit(job.model, job.X, job.y)
    return fit.intercept, fit.coef


@dataclass(frozen=True)
class Goal:
    """How many times as fast as a peer ours should be."""

    ratio: float
    #: The peer's name; by default the fastest.
    against: str | None = None
    #: The goal for the geometric mean over the sizes.
    mean: float | None = None
    #: The goal when p > n, if it differs.
    wide: float | None = None
    #: It is enough to match a peer that takes fewer seconds than this.
    floor: float = 0.002

    def at(self, n: int, p: int, peer_seconds: float) -> float:
        ratio = self.wide if self.wide and p > n else self.ratio
        return min(ratio, 1) if peer_seconds < self.floor else ratio


@dataclass(frozen=True)
class Comparison:
    """A path of ``n_alphas`` strengths, or a single fit, by us and by each peer."""

    title: str
    #: Makes the model for p columns.
    model: Callable[[int], cr.Model]
    peers: Sequence[Route]
    goals: Sequence[Goal]
    n_alphas: int | None = None
    sizes: Sequence[tuple[int, int]] = SIZES
    solver: str = "auto"

    def __call__(self, options: Namespace) -> Table:
        rows, ratios = [], []
        missing: list[str] = list(options.skip)
        for X, y in self._data(options):
            measured = self._measure(self._job(X, y, options.deep), options, missing)
            ratios += self._judge(measured, *X.shape)
            rows += measured
        notes = [f"Missing: {', '.join(missing)}."] if missing else []
        if ratios and (goal := self.goals[0].mean):
            mean = statistics.geometric_mean(ratios)
            notes.append(f"Geometric mean: {mean:.2f}x; goal {verdict(mean >= goal, f'{goal}x')}.")
        return Table(self.title, rows, notes)

    def _data(self, options: Namespace) -> Iterator[tuple[Array, Array]]:
        if options.data:
            yield options.data
            return
        for n, p in options.sizes or self.sizes:
            yield data.simulated(n, p, options.correlation, options.seed, common=options.common)

    def _job(self, X: Array, y: Array, deep: bool) -> Job:
        model = self.model(X.shape[1])
        if self.n_alphas:
            return Job(model, X, y, strengths(model, X, y, self.n_alphas, deep))
        return Job(model, X, y, np.array([getattr(model.penalty, "alpha", 0.0)]))

    def _measure(self, job: Job, options: Namespace, missing: list[str]) -> list[Row]:
        """A row for each route, ours first. Peers found to be absent are added to ``missing``."""
        n, p = job.X.shape
        ours = InProcess("convexreg", solve=_our_fit)
        if self.n_alphas:
            ours = our_path("convexreg", solver=self.solver)
        rows, objectives = [], []
        for route in [ours] if options.ours_only else [ours, *self.peers]:
            if route.name in missing or (route.tall_only and p > n):
                continue
            try:
                row, scores = self._run(route, job, options, quiet=route is not ours)
            except Missing:
                missing.append(route.name)
                continue
            except Exception as error:
                row = {"note": f"failed: {' '.join(str(error).split())[:200]}"}
                scores = np.full(job.alphas.size, np.nan)
            rows.append({"size": f"{n}x{p}", "solver": route.name, **row})
            objectives.append(scores)
        best = np.fmin.reduce(objectives)
        for row, scores in zip(rows, objectives, strict=True):
            excess = (scores / best - 1)[~np.isnan(scores)]
            if excess.size and len(rows) > 1:
                row |= {"mean excess": excess.mean(), "worst excess": excess.max()}
        return rows

    def _run(self, route: Route, job: Job, options: Namespace, quiet: bool) -> tuple[Row, Array]:
        """One route's figures, and its objective at each strength: NaN where it has none."""
        count = job.alphas.size
        chosen = np.arange(count)
        if route.estimated and count > 2:
            chosen = np.array([count // 4, 3 * count // 4])
        # These compile nothing and take seconds, so a warm-up would only double the wait.
        warm_up = not (route.estimated or self.solver == "cvxpy")
        with warnings.catch_warnings(action="ignore" if quiet else None):
            points, seconds, peak = route.run(
                job._replace(alphas=job.alphas[chosen]), options, warm_up
            )
        row: Row = {"ms": 1e3 * seconds * count / chosen.size, "peak MB": peak / 1e6}
        if chosen.size < count:
            row["note"] = f"estimated from {chosen.size} fits"
        elif len(points) < count:
            row["note"] = f"stopped after {len(points)} strengths"
        scores = np.full(count, np.nan)
        for i, point in zip(chosen, points, strict=False):
            model = job.model
            if self.n_alphas:
                model = model.with_params(penalty__alpha=job.alphas[i])
            scores[i] = cr.objective(model, job.X, job.y, point[1:], point[0])
        return row, scores

    def _judge(self, rows: list[Row], n: int, p: int) -> list[float]:
        """Add each peer's time over ours, and each goal to its peer's row; return their ratios."""
        ours, peers = rows[0], [row for row in rows[1:] if "ms" in row]
        if "ms" not in ours:
            return []
        for row in peers:
            row["ratio"] = row["ms"] / ours["ms"]
        ratios = []
        for goal in self.goals:
            if rivals := [row for row in peers if goal.against in (None, row["solver"])]:
                rival = min(rivals, key=lambda row: row["ms"])
                needed = goal.at(n, p, rival["ms"] / 1e3)
                rival["goal"] = verdict(rival["ratio"] >= needed, f"{needed:.2g}x")
                ratios.append(rival["ratio"])
        return ratios
