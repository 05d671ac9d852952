"""Several outputs beside their rivals: ``python -m benchmarks.outputs [RSCRIPT]``.

Times are the least CPU time of a few calls on one thread. The multinomial path is compared with
glmnet's if the path of Rscript is given.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from threadpoolctl import threadpool_limits

import convexreg as cr
from benchmarks.data import simulated

TAUS = np.arange(1, 10) / 10
GLMNET = """
suppressMessages(library(glmnet)); setwd(commandArgs(TRUE)[1])
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- factor(read("y")); X <- matrix(read("X"), length(y), byrow = TRUE); lambda <- read("alphas")
run <- function() glmnet(X, y, "multinomial", type.multinomial = "grouped", lambda = lambda,
                         standardize = FALSE)
cat(min(replicate(3, system.time(run())[["user.self"]])))
"""


def timed(call: Callable[..., Any], *arguments: Any, repeats: int = 5) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = call(*arguments)
        times.append(1e3 * (time.process_time() - start))
    return min(times), result


def uncoupled(n: int, p: int) -> str:
    X, y = simulated(n, p, 0.5, 0)
    fan = cr.Model(cr.Quantile(TAUS), cr.L1())
    alphas = cr.path(fan, X, y).alphas
    together, _ = timed(lambda: cr.path(fan, X, y, alphas=alphas))
    models = [cr.Model(cr.Quantile(tau), cr.L1()) for tau in TAUS]
    apart, _ = timed(lambda: [cr.path(each, X, y, alphas=alphas) for each in models])
    return f"nine levels, {n}x{p}: {together:.0f} ms; nine paths {apart:.0f} ms"


def ordered(n: int, p: int, alpha: float) -> str:
    X, y = simulated(n, p, 0.5, 0)
    model = cr.Model(cr.Quantile(TAUS), cr.L1(alpha) if alpha else None, [cr.NonCrossing()])
    ours, fit = timed(cr.fit, model, X, y)
    coef = cp.Variable((p, 9))
    fitted = X @ coef + cp.Variable((1, 9))
    residual = y[:, None] - fitted
    total = cp.sum(cp.abs(residual) / 2 + cp.multiply(TAUS[None] - 0.5, residual)) / n
    total = total + alpha * cp.sum(cp.abs(coef)) if alpha else total
    problem = cp.Problem(cp.Minimize(total), [cp.diff(fitted, axis=1) >= 0])
    theirs, least = timed(problem.solve, repeats=1)
    return (
        f"no crossing, {n}x{p}, alpha {alpha}: {ours:.0f} ms; CVXPY {theirs:.0f} ms; "
        f"excess {fit.objective / least - 1:.0e}"
    )


def multinomial(n: int, p: int, rscript: str | None) -> str:
    """Three classes, whose log odds have up to ten effects and a deviation of about 2."""
    X, rng = simulated(n, p, 0.5, 0)[0], np.random.default_rng(0)
    eta = X[:, rng.choice(p, min(p, 10), replace=False)] @ rng.normal(0, 0.45, (min(p, 10), 3))
    y = 1.0 * (eta + rng.gumbel(size=(n, 3))).argmax(axis=1)
    model = cr.Model(cr.Multinomial(), cr.L1(groups="columns", size_weights=False))
    ours, path = timed(cr.path, model, X, y)
    exact = [
        cr.fit(model.with_params(penalty__alpha=alpha), X, y).objective
        for alpha in path.alphas[9::30]
    ]
    numbers = zip(path.alphas[9::30], path.coefs[9::30], path.intercepts[9::30], strict=True)
    found = [cr.objective(model.with_params(penalty__alpha=a), X, y, *rest) for a, *rest in numbers]
    line = f"multinomial, {n}x{p}: {ours:.0f} ms; excess {np.divide(found, exact).max() - 1:.0e}"
    if rscript is None:
        return line
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "y": y, "alphas": path.alphas}.items():
            values.tofile(Path(folder, name))
        (script := Path(folder, "run.R")).write_text(GLMNET)
        output = subprocess.run([rscript, script, folder], capture_output=True, check=True).stdout
    return f"{line}; glmnet {1e3 * float(output):.0f} ms"


def main(rscript: str | None = None) -> None:
    with threadpool_limits(1):
        for n, p in (1000, 100), (200, 2000), (10_000, 50):
            print(multinomial(n, p, rscript), flush=True)
        for alpha in 0, 0.01:
            print(ordered(1000, 20, alpha), flush=True)
        for n, p in (1000, 20), (1000, 100):
            print(uncoupled(n, p), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
