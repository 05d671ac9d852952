"""What all plots share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

#: Okabe and Ito's colours, which colour-blind readers can tell apart, less their pale yellow:
#: blue, vermilion, green, purple, orange, sky blue, black.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: For reference lines, and for what is in the background.
GREY = "#999999"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")


def axes(ax: Axes | None = None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        ax = plt.figure(figsize=(6.4, 4.0), layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: Any) -> str:
    """A name as matplotlib must be given it, to show it as it is."""
    text = str(text).replace("$", r"\$")
    # Legends drop a label that begins with an underscore; a zero-width space hides it from them.
    return "\u200b" + text if text.startswith("_") else text
