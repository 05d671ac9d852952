"""Time adelie, which needs NumPy 1 and so its own Python.

Run as ``python peers_adelie.py GROUP_SIZE FOLDER BUDGET WARM_UP L1_RATIO``.
`routes.py` describes the files.
"""

import sys
from pathlib import Path

import numpy as np
from measure import measure

try:
    import adelie
except ImportError:
    sys.exit(3)

group_size, folder, budget, warm_up, l1_ratio = sys.argv[1:]
X, y, alphas = (np.fromfile(Path(folder, name)) for name in ("X", "y", "alphas"))
X = np.asfortranarray(X.reshape(y.size, -1))
starts = np.arange(0, X.shape[1], int(group_size))


def solve() -> object:
    loss = adelie.glm.gaussian(y)
    penalty = {"groups": starts, "alpha": float(l1_ratio), "lmda_path": alphas}
    return adelie.grpnet(X, loss, **penalty, early_exit=False, progress_bar=False)


state, seconds, peak = measure(solve, float(budget), warm_up == "True")
points = np.column_stack([state.intercepts, state.betas.toarray()])
np.concatenate([[seconds, peak], points.ravel()]).tofile(Path(folder, "answer"))
