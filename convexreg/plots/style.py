"""What all plots share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

#: Keywords for one of matplotlib's drawing methods.
Style = dict[str, Any]

#: Okabe and Ito's colours, which colour-blind readers can tell apart, less their pale yellow:
#: blue, vermilion, green, purple, orange, sky blue, black.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: For reference lines, and for what is in the background.
GREY = "#999999"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")


def axes(ax: Axes | None = None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        ax = plt.figure(figsize=(6.4, 4.0), layout="constrained").add_subplot()
        open_frame(ax)
    return ax


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def set_height(ax: Axes, inches: float) -> None:
    """Of the whole figure, which stays high enough for its labels."""
    ax.figure.figure.set_figheight(max(inches, 2.4))


def dodge(index: int, count: int, width: float = 0.6) -> float:
    """The shift that sets one of several series beside the others at a tick."""
    return width * ((index + 0.5) / count - 0.5)


def plain(text: Any) -> str:
    """A name as matplotlib must be given it, to show it as it is."""
    text = str(text).replace("$", r"\$")
    # Legends drop a label that begins with an underscore; a zero-width space hides it from them.
    return "\u200b" + text if text.startswith("_") else text


def short(name: Any, width: int = 28) -> str:
    """As `plain`, with the middle of a long name left out."""
    name = str(name)
    return plain(name if len(name) <= width else f"{name[: width - 9]}…{name[-8:]}")


def series(index: int) -> Style:
    """The style of one among several series, which differ in more than colour."""
    return {
        "color": COLORS[index % len(COLORS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def rows(ax: Axes, labels: list[str], grow: bool) -> None:
    """Name the rows 0, 1, ... from the top. ``grow`` gives the figure the height for them."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    if grow:
        set_height(ax, 1.0 + 0.27 * len(labels))


def legend_beside(ax: Axes) -> None:
    """A legend that cannot cover the data."""
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def legend_above(ax: Axes) -> None:
    """The same, for a few long labels."""
    columns = 3 if max(map(len, ax.get_legend_handles_labels()[1])) < 15 else 2
    ax.legend(
        frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns
    )
