"""Run methods on simulated data and tabulate their scores.

The invariant: a replication's numbers depend on its settings, its index and ``random_state`` alone.
It has its own random stream and one BLAS thread, so neither the batching nor the workers can show
in the result.
"""

import functools
import itertools
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_scalar

from convexreg.core.parallel import in_batches
from convexreg.core.types import Array
from convexreg.display import html
from convexreg.model import Model
from convexreg.results import Tuning
from convexreg.studies.metrics import exact_support, squared_error, variables_dropped, zeros_found
from convexreg.studies.samples import Sample
from convexreg.tuning import tune
from convexreg.verbs import fit

Metric: TypeAlias = Callable[[Any, Sample], float]
Settings: TypeAlias = Mapping[str, Any]

_USUAL_METRICS = (squared_error, zeros_found, variables_dropped, exact_support)
_OWN_COLUMNS = "replication method metric mean mc_error runs failures message"


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The outcome of `run`. Each of its DataFrames starts with a column for each setting.

    Attributes
    ----------
    table
        A row for each cell, method and metric: the ``mean`` over the ``runs`` that succeeded, its
        standard error ``mc_error``, and the count of ``failures``.
    values
        A row for each cell, replication and method, with a column a metric; NaN where it failed.
    failures
        A row for each failure, with its ``replication``, ``method`` and ``message``.
    """

    table: pd.DataFrame
    values: pd.DataFrame
    failures: pd.DataFrame

    def summary(self, digits: int = 3) -> pd.DataFrame:
        """The table as a paper prints it: a column a metric, and cells of "mean (error)"."""
        table = self.table
        keys = list(table.columns[: table.columns.get_loc("metric")])
        metrics = list(table["metric"].unique())
        pairs = zip(table["mean"], table["mc_error"], strict=True)
        cells = np.reshape([_with_error(*pair, digits) for pair in pairs], (-1, len(metrics)))
        wide = table.iloc[:: len(metrics)][keys].set_index(keys)
        wide[metrics] = cells
        if len(self.failures):
            wide["failures"] = table["failures"].to_numpy().reshape(cells.shape).max(axis=1)
        return wide

    def plot(self, metric: str | None = None, ax: Any = None, **where: Any) -> Any:
        """One metric for every method: see `convexreg.plots.study`."""
        from convexreg import plots

        return plots.study(self, metric, ax=ax, **where)

    def _repr_html_(self) -> str:
        return html("Means, with their Monte Carlo errors", self.summary(), max_rows=60)

    def __repr__(self) -> str:
        return repr(self.table)


def _with_error(mean: float, error: float, digits: int) -> str:
    decimals = max(digits - 1 - math.floor(math.log10(abs(mean))), 0) if abs(mean) > 0 else 0
    return f"{mean:.{decimals}f} ({error:.{decimals}f})" if error > 0 else f"{mean:.{digits}g}"


def run(
    generate: Callable[..., Any],
    methods: Mapping[str, Any],
    metrics: Mapping[str, Metric] | Sequence[Metric] = _USUAL_METRICS,
    *,
    settings: Settings | Sequence[Settings] | None = None,
    replications: int = 100,
    n_jobs: int | None = None,
    random_state: int = 0,
    progress: bool = True,
) -> Study:
    """Apply every method to the same simulated samples, and average every metric.

    Parameters
    ----------
    generate
        ``generate(rng, **cell)`` returns a `Sample`, or the tuple ``(X, y, coef)``.
    methods
        By name. A `Model` is fitted, or tuned if a strength is unset, and gives a `Fit`. A
        scikit-learn estimator is cloned and fitted, with any unset ``random_state`` seeded. A
        function is called with the `Sample`, which it must not change. If it returns a `Model`,
        that is fitted or tuned in turn; a `Tuning` stands for its best fit.
    metrics
        Functions ``metric(result, sample)`` that return a number, in a list or by name.
    settings
        A list of values for each keyword of ``generate``; every combination is a cell. Give
        ``{label: value}`` instead of a list to have the tables show labels. A list of such grids
        is their union.
    replications
        Samples in each cell.
    n_jobs
        Workers, on whichever joblib back end is active. The numbers do not depend on it.
    random_state
        Replication ``i`` gets ``np.random.default_rng([random_state, i])``, in every cell. So any
        sample can be drawn again, adding cells or replications leaves the others as they were,
        and comparisons between cells are paired.
    progress
        Whether to show a bar once the study has taken two seconds.

    Warns
    -----
    FitFailedWarning
        If a generator, method or metric raised, or a metric was not finite. The study goes on, and
        `Study.failures` has the messages.

    Examples
    --------
    >>> import convexreg as cr
    >>> methods = {
    ...     "least squares": cr.Model(cr.Squared()),
    ...     "SCAD": cr.Model(cr.Squared(), cr.SCAD()),
    ... }
    >>> study = cr.studies.run(cr.studies.linear, methods, settings={"n": [50, 200]})
    >>> study.table.query("metric == 'squared_error'").round(2)
          n         method         metric  mean  mc_error  runs  failures
    0    50  least squares  squared_error  0.33      0.02   100         0
    4    50           SCAD  squared_error  0.12      0.01   100         0
    8   200  least squares  squared_error  0.07      0.01   100         0
    12  200           SCAD  squared_error  0.03      0.00   100         0
    """
    check_scalar(replications, "replications", numbers.Integral, min_val=1)
    check_scalar(random_state, "random_state", numbers.Integral, min_val=0)
    if not callable(generate):
        raise TypeError(f"generate must be a function of a NumPy Generator; got {generate!r}.")
    plan = _Plan(generate, _runners(methods), _named(metrics), random_state)
    labels, cells = _cells(settings)
    columns = [*labels.columns, *plan.metrics, *_OWN_COLUMNS.split()]
    if repeated := {name for name in columns if columns.count(name) > 1}:
        raise ValueError(f"Rename the settings or metrics {sorted(repeated)}: the name is taken.")

    scores, failures = _simulate(plan, cells, replications, n_jobs, progress)
    study = _tabulate(plan, labels, scores, failures)
    if failures:
        first = failures[0]
        warnings.warn(
            f"The study had {len(failures)} failures, which its `failures` lists. The first was of "
            f"{first.method!r} in replication {first.replication}: {first.message}",
            FitFailedWarning,
            stacklevel=2,
        )
    return study


class _Failure(NamedTuple):
    cell: int
    replication: int
    method: str
    message: str


@dataclass(frozen=True)
class _Plan:
    """All that a worker needs."""

    generate: Callable[..., Any]
    runners: dict[str, Callable[[Sample, int], Any]]
    metrics: dict[str, Metric]
    random_state: int

    def batch(self, cell: int, settings: Settings, indices: range) -> tuple[Array, list[_Failure]]:
        """The scores, by replication, method and metric, and the failures among them."""
        scores = np.full((len(indices), len(self.runners), len(self.metrics)), np.nan)
        failures = [
            _Failure(cell, index, method, message)
            for index, out in zip(indices, scores, strict=True)
            for method, message in self.replicate(settings, index, out)
        ]
        return scores, failures

    def replicate(self, settings: Settings, index: int, out: Array) -> list[tuple[str, str]]:
        """Write one sample's scores to ``out``; return the method and message of each failure."""
        rng = np.random.default_rng([self.random_state, index])
        try:
            sample = _as_sample(self.generate(rng, **settings))
        except Exception as error:
            return [(method, f"generate: {_describe(error)}") for method in self.runners]
        seed = rng.bit_generator.random_raw() >> 32
        failures = []
        for i, (method, runner) in enumerate(self.runners.items()):
            try:
                result = runner(sample, seed)
            except Exception as error:
                failures.append((method, _describe(error)))
                continue
            for j, (name, metric) in enumerate(self.metrics.items()):
                try:
                    out[i, j] = _finite(metric(result, sample))
                except Exception as error:
                    failures.append((method, f"{name}: {_describe(error)}"))
        return failures


def _simulate(
    plan: _Plan, cells: list[Settings], replications: int, n_jobs: int | None, progress: bool
) -> tuple[Array, list[_Failure]]:
    """The scores, by cell, replication, method and metric, and the failures among them."""
    jobs = [functools.partial(plan.batch, *cell) for cell in enumerate(cells)]
    batches = in_batches(jobs, replications, n_jobs, progress)
    scores = [batch for batch, _ in batches]
    failures = [failure for _, failed in batches for failure in failed]
    shape = (len(cells), replications, len(plan.runners), len(plan.metrics))
    return np.concatenate(scores).reshape(shape), failures


def _tabulate(plan: _Plan, labels: pd.DataFrame, scores: Array, failures: list[_Failure]) -> Study:
    def labelled(frame: pd.DataFrame) -> pd.DataFrame:
        cells = labels.iloc[frame["cell"]].reset_index(drop=True)
        return pd.concat([cells, frame.drop(columns="cell")], axis=1)

    def product(**levels: Iterable[Any]) -> pd.DataFrame:
        factors = [range(len(labels)), *map(list, levels.values())]
        return pd.MultiIndex.from_product(factors, names=["cell", *levels]).to_frame(index=False)

    replications = scores.shape[1]
    series = pd.DataFrame(scores.swapaxes(0, 1).reshape(replications, -1))
    table = product(method=plan.runners, metric=plan.metrics).assign(
        mean=series.mean(),
        mc_error=series.sem(),
        runs=series.count(),
        failures=replications - series.count(),
    )
    rows = labelled(product(replication=range(replications), method=plan.runners))
    values = pd.DataFrame(scores.reshape(len(rows), -1), columns=list(plan.metrics))
    failed = pd.DataFrame(failures, columns=list(_Failure._fields))
    return Study(labelled(table), rows.join(values), labelled(failed))


def _cells(settings: Settings | Sequence[Settings] | None) -> tuple[pd.DataFrame, list[Settings]]:
    """Each cell's labels, and its keywords for the generator."""
    grids = [settings] if isinstance(settings, Mapping) else settings or [{}]
    labels, cells = [], list[Settings]()
    for grid in grids:
        if not isinstance(grid, Mapping):
            raise TypeError(f"settings must be a dict or a list of dicts; got {settings!r}.")
        for choice in itertools.product(*itertools.starmap(_levels, grid.items())):
            labels.append({name: label for name, label, _ in choice})
            cells.append({name: value for name, _, value in choice})
    return pd.DataFrame(labels), cells


def _levels(name: str, values: Any) -> list[tuple[str, Any, Any]]:
    """The name, label and value of each level of one setting."""
    if isinstance(values, Mapping):
        levels = [(name, label, value) for label, value in values.items()]
    elif isinstance(values, str) or not np.iterable(values):
        levels = [(name, values, values)]
    else:
        levels = [(name, value, value) for value in values]
    if not levels:
        raise ValueError(f"settings[{name!r}] has no values.")
    return levels


def _named(metrics: Mapping[str, Metric] | Sequence[Metric]) -> dict[str, Metric]:
    if isinstance(metrics, Mapping):
        named = dict(metrics)
    elif isinstance(metrics, Sequence):
        named = {getattr(metric, "__name__", repr(metric)): metric for metric in metrics}
        if len(named) < len(metrics):
            raise ValueError("Two metrics have the same name: give metrics as {name: function}.")
    else:
        named = {}
    if not named or not all(map(callable, named.values())):
        raise TypeError(f"metrics must be a list or a dict of functions; got {metrics!r}.")
    return named


def _runners(methods: Mapping[str, Any]) -> dict[str, Callable[[Sample, int], Any]]:
    """Each method as a function of a sample and a seed."""
    if not isinstance(methods, Mapping) or not methods:
        raise TypeError(f"methods must be a dict from names to methods; got {methods!r}.")
    runners: dict[str, Callable[[Sample, int], Any]] = {}
    for name, method in methods.items():
        if hasattr(method, "fit") and hasattr(method, "get_params"):
            params = clone(method).get_params()
            unseeded = [k for k in params if k.endswith("random_state") and params[k] is None]
            runners[name] = functools.partial(_fit_estimator, method, unseeded)
        elif isinstance(method, Model) or callable(method):
            runners[name] = functools.partial(_apply, method)
        else:
            raise TypeError(
                f"methods[{name!r}] must be a Model, a scikit-learn estimator or a function of "
                f"the sample; got {method!r}."
            )
    return runners


def _fit_estimator(estimator: Any, unseeded: list[str], sample: Sample, seed: int) -> Any:
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed)).fit(sample.X, sample.y)


def _apply(method: Any, sample: Sample, seed: int) -> Any:
    result = method if isinstance(method, Model) else method(sample)
    if isinstance(result, Model):
        result = (tune if result.unset_strengths else fit)(result, sample.X, sample.y)
    return result.best if isinstance(result, Tuning) else result


def _as_sample(drawn: Any) -> Sample:
    if isinstance(drawn, Sample):
        return drawn
    if isinstance(drawn, tuple):
        return Sample(*drawn)
    raise TypeError(f"Return a Sample or a tuple (X, y, coef), not {type(drawn).__name__}.")


def _finite(score: float) -> float:
    if not math.isfinite(score):
        raise ValueError(f"The score is {score}.")
    return score


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
