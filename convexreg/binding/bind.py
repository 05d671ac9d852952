"""The order in which a model's rules are resolved.

Row weights come first, then the constraints, the loss, priors and the other penalties, so that each
pilot shares what is already bound.
"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from convexreg.binding.choices import Screen
from convexreg.binding.outputs import resolve
from convexreg.binding.pilots import Fitter, Pilots
from convexreg.core.data import Data
from convexreg.core.declaration import Declaration
from convexreg.fitting.task import Bound
from convexreg.model import Model
from convexreg.terms.base import PerOutput, Shrinkage

#: Where a term is in a model. The model itself holds the row weights.
Place = tuple[Literal["model", "constraints", "loss", "penalties"], int]


def bind(model: Model, data: Data, fitter: Fitter, may_choose: bool) -> Bound:
    """The model with its rules resolved on some data, and what its pilots gave.

    With ``may_choose``, a better pilot may replace the model's own.
    """
    if not any(map(_ruled, (model, model.loss, *model.penalties, *model.constraints))):
        return Bound(model, model, [], {}, False)
    rules = list(_rules(model))
    for place, name in rules:
        if isinstance(rule := (term := _term_at(model, place)).rule(name), PerOutput):
            rule.check_for(term, name, model.loss.outputs(data))
    declared, context = model, Pilots(fitter, model, _stated(model), may_choose)
    for place, name in rules:
        term = _term_at(model, place)
        counted, rows = context.look_at(model, data)
        context.term = _term_at(counted, place)
        context.parameter = parameter_name(model, place, name)
        value = resolve(context, name)
        if rows is not None and np.ndim(value) >= term.per_row.get(name, 3):
            # The rows of no weight get a neighbour's entry, which nothing reads.
            neighbour = np.searchsorted(rows, np.arange(data.n)).clip(max=len(rows) - 1)
            value = np.asarray(value)[neighbour]
        model = _with_term(model, place, term.resolved(name, value))
    return Bound(declared, model, context.starts, context.choices, context.has_collapsed)


def _stated(model: Model) -> tuple[Any, ...]:
    return tuple(each for each in model.constraints if not _ruled(each))


def _ruled(term: Any) -> tuple[str, ...]:
    return term.ruled if isinstance(term, Declaration) else ()


def _rules(model: Model) -> Iterator[tuple[Place, str]]:
    parts = model.penalties
    own = model.own_strengths
    order = sorted(range(len(parts)), key=lambda k: (isinstance(parts[k], Shrinkage), k not in own))
    places: list[Place] = [("constraints", k) for k in range(len(model.constraints))]
    places += [("loss", 0), *(("penalties", k) for k in order)]
    # The screen needs all rows: a shrunken pilot sets aside those of largest signal.
    screens = (k for k in order if isinstance(getattr(parts[k], "weights", None), Screen))
    first: list[Place] = [("penalties", k) for k in screens if model.rule("row_weights")]
    for place in dict.fromkeys([*first, ("model", 0), *places]):
        yield from ((place, name) for name in _ruled(_term_at(model, place)))


def parameter_name(model: Model, place: Place, name: str) -> str:
    """The name of a term's argument in ``model.get_params()``."""
    kind, k = place
    if kind == "penalties":
        return f"penalty__{k}__{name}" if len(model.penalties) > 1 else f"penalty__{name}"
    return {"model": name, "loss": f"loss__{name}"}.get(kind, f"{kind}__{k}__{name}")


def _term_at(model: Model, place: Place) -> Any:
    kind, k = place
    return model if kind == "model" else model.loss if kind == "loss" else getattr(model, kind)[k]


def _with_term(model: Model, place: Place, term: Any) -> Model:
    kind, k = place
    if kind in ("model", "loss"):
        return term if kind == "model" else model.unchecked(loss=term)
    parts = (*getattr(model, kind)[:k], term, *getattr(model, kind)[k + 1 :])
    return (
        model.with_penalties(parts) if kind == "penalties" else model.unchecked(constraints=parts)
    )
