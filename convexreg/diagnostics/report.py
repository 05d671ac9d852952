"""What the diagnostics' results share."""

from dataclasses import dataclass

import pandas as pd

from convexreg.core.display import html, text
from convexreg.model import Model
from convexreg.results import Fit


@dataclass(eq=False, repr=False)
class Report:
    table: pd.DataFrame
    #: The model that was refitted: the one given, with any unset strength tuned.
    model: Model
    #: Its fit on the rows of positive weight, from which changes are measured.
    fit: Fit

    @property
    def title(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return text(self.title, self.table)

    def _repr_html_(self) -> str:
        return html(self.title, self.table)
