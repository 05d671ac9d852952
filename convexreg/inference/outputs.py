"""Several outputs: each has its own sandwich, and the rows that they share correlate them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from convexreg.core.data import Data
from convexreg.core.flattened import Flattened
from convexreg.core.types import Array
from convexreg.fitting.own_models import is_separable, model_of_output
from convexreg.inference.result import Aliases
from convexreg.model import Model
from convexreg.results import Fit
from convexreg.terms.base import Shrinkage

#: The last fields of an `Inference`, from ``df`` on.
type Estimates = tuple[float, Array, Array, Aliases, Array]


def check_separable(model: Model, data: Data) -> None:
    """A penalty only selects, so it may tie the outputs together. Nothing else may."""
    if isinstance(entries := model.entries(data), Flattened):
        priors = tuple(part for part in model.penalties if not isinstance(part, Shrinkage))
        is_tied = model.loss.is_multiclass and (priors or model.constraints)
        if is_tied or not is_separable(model.with_penalties(priors), entries):
            raise ValueError(
                "A prior or a constraint ties the outputs together, so infer has no valid "
                "interval. Use bootstrap to see its spread."
            )


def by_output(model: Model, entries: Flattened, fit: Fit) -> Iterator[tuple[Model, Data, Fit]]:
    for k, label in enumerate(entries.outputs):
        own = replace(fit.output(label), model=model_of_output(fit.model, entries, k))
        yield model_of_output(model, entries, k), entries.data.output(k), own


def along_scores(root: Array, scores: Array) -> Array:
    """The root of the same covariance that is nearest to these rows' scores.

    Side by side, such roots give the outputs' covariances with one another too.
    """
    return linalg.polar(scores)[0] @ linalg.polar(root)[1]


def interleaved(found: list[Estimates]) -> Estimates:
    """The outputs' estimates in the order of `Fit.summary`."""
    if len(found) == 1:
        return found[0]
    dfs, estimates, roots, aliases, ungrouped = zip(*found, strict=True)
    order = np.arange(np.size(estimates)).reshape(len(found), -1).T.ravel()
    null = linalg.block_diag(*(each.null for each in aliases))[:, order]
    rounding = np.concatenate([each.rounding for each in aliases])[order]
    return (
        min(dfs),
        np.concatenate(estimates)[order],
        np.hstack(roots)[:, order],
        Aliases(null, rounding),
        linalg.block_diag(*ungrouped)[:, order],
    )
