"""The one place that tells a loss with its own majorizer from those that are tangents of atoms."""

from convexreg.core.data import Data
from convexreg.fitting.classes import MultinomialObjective
from convexreg.fitting.difference import Backtracking, DifferenceObjective
from convexreg.fitting.errors_in_variables import ConvexConcave, ErrorsObjective, Wtls
from convexreg.fitting.objective import Objective
from convexreg.fitting.outputs import StackedObjective
from convexreg.fitting.steps import Tangent
from convexreg.model import Model
from convexreg.solvers.router import Router
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.nonconvex import NonconvexLoss


def objective_of(
    model: Model, data: Data, scale: bool = True, like: Objective | None = None
) -> Objective:
    if model.loss.is_multiclass:
        return MultinomialObjective(model, data, scale, objective_of)
    if model.loss.outputs(data) is not None or (model.constraints and model.on_intercepts):
        return StackedObjective(model, data, scale, objective_of)
    if isinstance(model.loss, ErrorsInVariables):
        return ErrorsObjective(model, data, scale)
    kind = DifferenceObjective if isinstance(model.loss, NonconvexLoss) else Objective
    return kind(model, data, scale, like)


def tangent_step(objective: Objective, router: Router) -> type[Tangent]:
    """The step that ``algorithm="mm"`` stands for."""
    if isinstance(first := objective.parts[0], DifferenceObjective) and first.function.flattens:
        return Backtracking
    if not isinstance(objective, ErrorsObjective):
        return Tangent
    return ConvexConcave if router.label in ("cvxpy", "clarabel", "ecos", "scs") else Wtls
