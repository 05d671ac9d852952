"""Training and test rows of a case study's table."""

import numpy as np
import pandas as pd

from convexreg.studies import Sample


def held_out(X: pd.DataFrame, y: pd.Series, count: int, rng: np.random.Generator | None) -> Sample:
    """``count`` random rows train, and the others test. Without a generator, the first train."""
    train, test = np.split(np.arange(len(y)) if rng is None else rng.permutation(len(y)), [count])
    return Sample(X.iloc[train], y.iloc[train], X_test=X.iloc[test], y_test=y.iloc[test])
