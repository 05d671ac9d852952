"""Draw the README's figure: ``python docs/readme_figure.py``."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import convexreg as cr

if __name__ == "__main__":
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    model = cr.Model(cr.Huber(), cr.SCAD(scale="auto"), [cr.NonNegative()], standardize=True)
    tuning = cr.tune(model, (X - X.mean()) / X.std(ddof=0), y, eps=0.01)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    cr.plots.path(tuning, ax=left).set_ylabel("coefficient per standard deviation")
    tuning.plot(ax=right)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
