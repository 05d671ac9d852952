"""The whole problem: the objective, the constraints, and what their symbols stand for."""

from typing import Any

import numpy as np

from convexreg.terms.constraints import Bounds, Equality, LinearConstraint, NonNegative
from convexreg.terms.leverage import Leverage
from convexreg.terms.losses import CompositeQuantile
from convexreg.terms.outputs import AtLevels
from convexreg.terms.prior import Prior
from convexreg.typesetting.losses import Rows, typeset_loss
from convexreg.typesetting.penalties import Site, typeset_penalty
from convexreg.typesetting.values import (
    Legend,
    coefficient,
    combination,
    listed,
    number,
    own_formula,
    text,
)


def latex(model: Any) -> str:
    """A model's problem as an ``aligned`` environment, without delimiters."""
    legend, loss = Legend(), model.loss
    variables = _residuals(model, legend)
    terms = [typeset_loss(loss, Rows(legend, model.row_weights is not None))]
    if _has_levels(loss):
        terms[0] = r"\sum_{k=1}^K " + terms[0].replace("r_i", "r_{ik}").replace(
            r"_\tau", r"_{\tau_k}"
        )
    if model.row_weights is not None:
        _describe_row_weights(model.row_weights, legend)
    degree = loss.degree if isinstance(loss.degree, int | float) else None
    marks = _marks([isinstance(part, Prior) for part in model.penalties])
    for part, mark in zip(model.penalties, marks, strict=True):
        terms.append(typeset_penalty(part, Site(legend, mark, bool(model.standardize), degree)))
    if model.standardize and not all(isinstance(part, Prior) for part in model.penalties):
        _describe_spreads(model, legend)
    marks = _marks([_family(constraint) for constraint in model.constraints])
    constraints = [
        _constraint(*each, legend) for each in zip(model.constraints, marks, strict=True)
    ]

    # Two terms fill a line of a notebook.
    pairs = [" + ".join(terms[k : k + 2]) for k in range(0, len(terms), 2)]
    sections = {
        rf"\underset{{{variables}}}{{\text{{minimise}}}}": [
            pairs[0],
            *(f"+ {p}" for p in pairs[1:]),
        ],
        text("subject to"): [line for line in constraints if line],
        text("where"): legend.finished(),
    }
    lines = [
        (rf"{head} \quad " if k == 0 else "") + f"& {line}"
        for head, body in sections.items()
        for k, line in enumerate(body)
    ]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _marks(kinds: list[Any]) -> list[str]:
    """A number for each item that shares its kind with another."""
    return [
        str(kinds[: k + 1].count(kind)) * (kinds.count(kind) > 1) for k, kind in enumerate(kinds)
    ]


def _residuals(model: Any, legend: Legend) -> str:
    """Define the residuals, and return the variables."""
    if model.loss.of_predictor:
        has_intercept = model.fit_intercept and model.loss.has_intercept
        eta, intercept, coef = (
            (r"\eta_{ik}", "b_k + ", r"\beta_k")
            if model.loss.is_multiclass
            else (r"\eta_i", "b + ", r"\beta")
        )
        legend.add(rf"{eta} = {intercept * has_intercept}x_i^\top {coef}")
        return r"b,\, \beta" if has_intercept else r"\beta"
    levels = isinstance(model.loss, CompositeQuantile)
    residual, intercept = ("r_{ik}", "b_k") if levels else ("r_i", "b")
    coef = r"\beta"
    if _has_levels(model.loss):
        residual, intercept, coef = "r_{ik}", "b_k", r"\beta_k"
    has_intercept = model.fit_intercept and not model.loss.ignores_shift
    legend.add(rf"{residual} = y_i - {f'{intercept} - ' * has_intercept}x_i^\top {coef}")
    if _has_levels(model.loss):
        legend.add(r"\beta = (\beta_1, \dots, \beta_K)" + text(" has a column for each ") + r"\tau")
    return r"b,\, \beta" if has_intercept else r"\beta"


def _has_levels(loss: Any) -> bool:
    return isinstance(loss, AtLevels) and np.ndim(loss.tau) > 0


def _describe_row_weights(weights: Any, legend: Legend) -> None:
    normalised = r"v_i = u_i / \textstyle\sum_k u_k"
    if type(weights) is not Leverage:
        legend.add(normalised, legend.value("u", weights))
        return
    edge = "p" if weights.level is None else rf"\chi^2_{{p,\, {number(weights.level)}}}"
    power = "" if weights.power == 2 else f"^{{{number(weights.power / 2)}}}"
    legend.add(normalised, rf"u_i = \min\{{1,\ {edge} / d_i^2\}}{power}")
    legend.add("d_i" + text(" is the robust distance of ") + "x_i")


def _describe_spreads(model: Any, legend: Legend) -> None:
    spread = "MAD" if model.standardize == "robust" else "standard deviation"
    matrix = r"S = \operatorname{diag}(s)"
    legend.add("s_j" + text(f" is the {spread} of column ") + "j")
    if any(_needs_matrix(part) for part in model.penalties):
        legend.lines[-1] += rf", \quad {matrix}"


def _needs_matrix(part: Any) -> bool:
    mapped = (
        getattr(part, name, None) is not None for name in ("groups", "operator", "expression")
    )
    return any(mapped)


def _family(constraint: Any) -> type:
    """Constraints of one family share their symbols."""
    return LinearConstraint if isinstance(constraint, LinearConstraint) else type(constraint)


def _constraint(constraint: Any, mark: str, legend: Legend) -> str:
    mark = f"_{{{mark}}}" if mark else ""
    if formula := own_formula(constraint):
        return formula
    if type(constraint) is NonNegative:
        return r"\beta \ge 0"
    if isinstance(constraint, Bounds):
        return _bounds(constraint, mark, legend)
    if not isinstance(constraint, LinearConstraint):
        name = getattr(constraint, "__name__", type(constraint).__name__)
        name = "a function" if name == "<lambda>" else name
        return r"\beta" + text(f" meets the constraints of {name}")
    relation = "=" if isinstance(constraint, Equality) else r"\le"
    A, right = constraint.A, f"d{mark}"
    if isinstance(constraint.b, int | float):
        right = number(constraint.b)
    if isinstance(A, dict):
        left, matrix = combination(A), ""
    elif (
        np.ndim(A) in (1, 2)
        and np.shape(A)[:-1] in ((), (1,))
        and np.array_equal(A, np.ones(np.shape(A)))
    ):
        left, matrix = r"\textstyle\sum_j \beta_j", ""
    else:
        left, matrix = rf"A{mark}\beta", legend.map(f"A{mark}", constraint, "A")
    legend.add(matrix, legend.given(right, constraint, "b") if right == f"d{mark}" else "")
    return f"{left} {relation} {right}"


def _bounds(bounds: Bounds, mark: str, legend: Legend) -> str:
    named, sides = [], {}
    for name, symbol, relation in (
        ("lower", r"\underline{\beta}", r"\ge"),
        ("upper", r"\overline{\beta}", r"\le"),
    ):
        side = getattr(bounds, name)
        if isinstance(side, dict):
            given = {key: value for key, value in side.items() if value is not None}
            named += [f"{coefficient(k)} {relation} {number(v)}" for k, v in given.items()]
        elif isinstance(side, int | float):
            sides[name] = number(side)
        elif side is not None:
            sides[name] = symbol + mark
            if isinstance(side, tuple):
                free = -np.inf if name == "lower" else np.inf
                side = tuple(free if value is None else value for value in side)
            legend.add(legend.value(sides[name], side))
    chain = [*filter(None, [sides.get("lower"), r"\beta", sides.get("upper")])]
    return listed([r" \le ".join(chain)] * bool(sides) + named, r", \quad ")
