"""One call of one back end on a scaled program, and how far its answer can be from optimal.

A status says little: "optimal" depends on the tolerances, and "inaccurate" may be better than
needed. So each answer carries the duality gap and the residuals that its back end measured.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.reductions import Dcp2Cone

from convexreg.core.types import Array
from convexreg.solvers.cvxpy.balancing import balance
from convexreg.solvers.cvxpy.posing import dual, primal
from convexreg.solvers.cvxpy.scaling import CAP, Scaled
from convexreg.solvers.cvxpy.signals import solve


class Answer(NamedTuple):
    """``x`` and the derivative in each row are empty unless the status is "solved"."""

    status: str
    x: Array = np.zeros(0)
    duals: Array = np.zeros(0)
    error: float = np.inf


class BackEnd(NamedTuple):
    solver: str
    #: What it can express beyond a linear program.
    cones: set[str]
    #: Settings, to be tried in turn until an answer is accurate.
    settings: list[dict[str, Any]]
    #: The largest of the gap and the residuals in the back end's raw result.
    error: Callable[[Any], float]


def clarabel_error(raw: Any) -> float:
    gap = abs(raw.obj_val - raw.obj_val_dual) / max(1, abs(raw.obj_val))
    return max(gap, raw.r_prim, raw.r_dual)


def dual_error(data: dict[str, Any], raw: Any) -> float:
    """What the dual residual can hide of the gap. Clarabel divides it by the size of x instead."""
    x = np.array(raw.x)
    residual = np.array(raw.z) @ data["A"] + data["c"] + (data["P"] @ x if "P" in data else 0)
    return float(np.abs(residual) @ np.abs(x)) / max(1, abs(raw.obj_val))


def osqp_error(raw: Any) -> float:
    return max(abs(raw.info.duality_gap), raw.info.prim_res, raw.info.dual_res)


def ecos_error(raw: Any) -> float:
    return max(raw["info"][key] for key in ("gap", "pres", "dres"))


def scs_error(raw: Any) -> float:
    return max(raw["info"][key] for key in ("gap", "res_pri", "res_dual"))


def highs_error(raw: Any) -> float:
    info = raw["info"]
    found = max(info.max_primal_infeasibility, info.max_dual_infeasibility)
    return found if raw["model_status"] == "kOptimal" else np.inf


def clarabel(gap: float, residual: float, step: float, **more: Any) -> dict[str, Any]:
    tolerances = {"tol_gap_abs": gap, "tol_gap_rel": gap, "tol_feas": residual}
    return {**tolerances, "max_step_fraction": step, "accept_unknown": True, **more}


ALL_CONES = {"quadratic", "second-order", "exponential", "power", "semidefinite"}
OSQP = {"polishing": True, "polish_refine_iter": 10}
HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}

SETTINGS = {
    "osqp": BackEnd(
        cp.OSQP,
        {"quadratic"},
        [
            OSQP | {"eps_abs": 1e-6, "eps_rel": 1e-6, "max_iter": 2000},
            OSQP | {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iter": 50_000},
        ],
        osqp_error,
    ),
    "ecos": BackEnd(
        cp.ECOS,
        {"quadratic", "second-order", "exponential"},
        [{"abstol": tol, "reltol": tol, "feastol": tol, "max_iters": 200} for tol in (1e-12, 1e-9)],
        ecos_error,
    ),
    "clarabel": BackEnd(
        cp.CLARABEL,
        ALL_CONES,
        # Pressed beyond what rounding allows, it ends on a worse point than one it has passed.
        [
            clarabel(1e-13, 1e-12, 0.99),
            clarabel(1e-13, 1e-12, 0.7),
            clarabel(1e-11, 1e-10, 0.6),
            clarabel(1e-11, 1e-10, 0.8, static_regularization_constant=1e-11),
            clarabel(1e-10, 1e-10, 0.6, equilibrate_enable=False),
            clarabel(1e-9, 1e-9, 0.8),
        ],
        clarabel_error,
    ),
    "highs": BackEnd(
        cp.HIGHS,
        {"quadratic"},
        [HIGHS | {"presolve": "off", "qp_iteration_limit": 20_000}],
        highs_error,
    ),
    "scs": BackEnd(
        cp.SCS, ALL_CONES, [{"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 50_000}], scs_error
    ),
}


def compiled(problem: Any, solver: str, options: dict[str, Any], is_users: bool) -> Any:
    """CVXPY's data, chain and inverse data, without its advice on a user's expressions."""
    if not is_users:
        return problem.get_problem_data(solver, solver_opts=options)
    # CVXPY warns whenever it has to fall back on this canonicalisation, unless it is named.
    return powers_expanded(problem).get_problem_data(
        solver, solver_opts=options, canon_backend=cp.SCIPY_CANON_BACKEND
    )


def powers_expanded(problem: Any) -> Any:
    """The problem with its rational powers as cones, of which CVXPY would otherwise warn."""

    def has_power(node: Any) -> bool:
        # A square stays one, for the back ends that take a quadratic objective.
        is_power = hasattr(node, "approx_error") and not node.is_quadratic()
        return is_power or any(map(has_power, node.args))

    if not any(map(has_power, [problem.objective, *problem.constraints])):
        return problem
    total = problem.objective.expr
    parts = total.args if isinstance(total, cp.AddExpression) else [total]
    powers = cp.Problem(cp.Minimize(sum(filter(has_power, parts))), problem.constraints)
    cones = Dcp2Cone().apply(powers)[0]
    others = sum(part for part in parts if not has_power(part))
    return cp.Problem(cp.Minimize(cones.objective.expr + others), cones.constraints)


def solve_quietly(problem: Any) -> bool:
    """As ``problem.solve`` with Clarabel, without a warning. Returns whether it found a point."""
    options = clarabel(1e-11, 1e-11, 0.9)
    data, chain, inverse = compiled(problem, cp.CLARABEL, options, is_users=True)
    raw = solve(chain.solver, data, options, is_large=data["A"].nnz > 30_000)
    solution = chain.invert(raw, inverse)
    if is_found := solution.status in cp.settings.SOLUTION_PRESENT:
        problem.unpack(solution)
    return is_found


def call(name: str, scaled: Scaled, accuracy: float, tries: int | None = None) -> Answer:
    """The back end's first answer that is as accurate as asked, or else its best."""
    back_end = SETTINGS[name]
    is_linear = all(term.atom.cones == frozenset() and term.groups is None for term in scaled.terms)
    is_dual = name == "highs" and is_linear
    problem, read = dual(scaled) if is_dual else primal(scaled)
    is_users = any(term.atom.is_opaque for term in scaled.terms)
    try:
        data, chain, inverse = compiled(problem, back_end.solver, back_end.settings[0], is_users)
    except cp.SolverError, ValueError:
        if name != "highs":
            raise
        # CVXPY's propagation of bounds, which only HiGHS asks for, fails on some expressions.
        return Answer("failed")
    is_balanced, scalings = is_users and name == "clarabel", [data]
    if is_balanced:
        # Where one term spans many orders of magnitude, CVXPY's own units can be the better ones.
        scalings.append(dict(data))
        balance(data, problem.constraints[-1])
    # In these cones a small gap means an accurate point only near the central path, which the
    # longest steps leave.
    first = int(name == "clarabel" and bool(data["dims"].soc or data["dims"].p3d))
    answers, settings = [], back_end.settings[first:tries]
    if name == "clarabel" and scaled.gains.max(initial=1) > CAP:
        # Clarabel's own scaling would take those weights out of their rows again.
        settings = [settings[0] | {"equilibrate_enable": False}, *settings]
    for data, options in product(scalings, settings):
        # Problem.solve would warn, raise, and keep stale values; these are its steps.
        try:
            raw = solve(chain.solver, data, options, is_large=scaled.matrix.nnz > 30_000)
        except cp.SolverError:
            continue
        solution = chain.invert(raw, inverse)
        if solution.status in cp.settings.SOLUTION_PRESENT:
            x, duals = read(solution)
            if np.isfinite(x).all() and np.isfinite(error := back_end.error(raw)):
                if is_balanced:
                    hidden = understatement(problem, data, raw.x, solution.opt_val)
                    error = max(error, hidden, dual_error(data, raw))
                answers.append(Answer("solved", x, duals, error))
                if error <= accuracy:
                    break
        elif solution.status == cp.INFEASIBLE and not is_dual and not answers:
            return Answer("infeasible")
        elif solution.status == cp.UNBOUNDED and name == "clarabel":
            x = problem.constraints[-1].variables()[0]
            ray = np.array(raw.x)[data[cp.settings.PARAM_PROB].var_id_to_col[x.id] :][: x.size]
            if descends(scaled, ray):
                return Answer("unbounded")
    return min(answers, key=lambda answer: answer.error, default=Answer("failed"))


def understatement(problem: Any, data: dict[str, Any], raw: Any, claimed: float) -> float:
    """By how much the objective at Clarabel's point exceeds the one that it reports.

    That is a sum of epigraph variables, whose small residuals a steep term multiplies. A term's
    own variables are in the units of `balance`, so with any of those the excess is not measured.
    """
    linked = {variable.id for variable in problem.constraints[-1].variables()}
    variables, places = problem.objective.variables(), data[cp.settings.PARAM_PROB].var_id_to_col
    if not all(variable.id in linked for variable in variables):
        return 0.0
    for variable in variables:
        variable.save_value(np.array(raw[places[variable.id] :][: variable.size]))
    with np.errstate(all="ignore"):
        excess = (problem.objective.value - claimed) / max(1, abs(claimed))
    # The point may lie just outside a function's domain.
    return float(excess) if np.isfinite(excess) else 0.0


def descends(scaled: Scaled, ray: Array) -> bool:
    """Whether the objective is still falling far along the ray that should prove it unbounded."""
    ray = ray / (np.abs(ray).max() or 1)
    return scaled.objective(1e7 * ray) < scaled.objective(1e6 * ray) < scaled.objective(0 * ray)
