"""What the diagnostics' results share."""

from dataclasses import dataclass

import pandas as pd

from convexreg.display import html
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
        table = self.table.to_string(max_rows=24, max_cols=8, float_format="{:.4g}".format)
        return f"{self.title}\n{table}"

    def _repr_html_(self) -> str:
        return html(self.title, self.table)
