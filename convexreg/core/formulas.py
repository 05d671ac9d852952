"""From a table and a formula such as ``"np.log(wage) ~ education + occupation"`` to X and y.

formulaic parses and encodes. It only warns of an unseen level, and a missing value may vanish in a
transform, so the factors are first evaluated and checked here.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval
from pandas.api.types import infer_dtype

from convexreg.core.frames import as_pandas

#: The most entries that a formula may expand to: they take 1.6 GB.
MAX_ENTRIES = 200_000_000


def _side_by_side(*columns: pd.Series) -> pd.DataFrame:
    return pd.concat(columns, axis=1)


#: What a formula may call, beside formulaic's transforms and ``np``.
_FUNCTIONS = {"sqrt": np.sqrt, "Surv": _side_by_side, "cbind": _side_by_side}
#: What to write in the place of some functions of R.
_ADVICE = {
    "offset": ". Pass offset= to the verb.",
    "strata": ". Give the loss as Cox(strata=...).",
    "cluster": ". Pass groups= to the verb.",
    "factor": ". Write C(...).",
}


@dataclass(eq=False)
class Formula:
    """A formula with what it has learnt from the training rows: levels, knots and centres."""

    text: str
    spec: formulaic.ModelSpec

    @property
    def has_intercept(self) -> bool:
        return any(term.degree == 0 for term in self.spec.terms)

    @property
    def terms(self) -> tuple[str, ...]:
        """The term that each column of X belongs to."""
        parts = (part for part in self.spec.structure or () if part.term.degree)
        return tuple(_name(part.term) for part in parts for _ in part.columns)

    @property
    def drops_a_level(self) -> bool:
        """Whether the intercept stands for the first level of a factor."""
        alone = (term.factors[0].expr for term in self.spec.terms if term.degree == 1)
        return self.has_intercept and any(self._levels(factor) is not None for factor in alone)

    def design(self, rows: Any) -> pd.DataFrame:
        """X for new rows, whose columns may be in any order."""
        table, known = _table(rows), {}
        for factor in _factors(self.spec.terms):
            values, levels = _values(factor, table, self.spec), self._levels(factor.expr)
            self._check_levels(factor.expr, values)
            if levels is None and _is_categorical(values):
                raise ValueError(f"{factor.expr!r} held numbers in training, but now holds labels.")
            if levels is not None and _is_column(factor):
                known[factor.expr] = pd.CategoricalDtype(levels)
        with _named_errors(self.text):
            return self._without_intercept(
                self.spec.get_model_matrix(table.astype(known), context=_FUNCTIONS)
            )

    def _levels(self, factor: str) -> list[Any] | None:
        return self.spec.encoder_state.get(factor, (None, {}))[1].get("categories")

    def _check_levels(self, factor: str, values: Any) -> None:
        if (levels := self._levels(factor)) is not None:
            found = pd.Index(np.asarray(values, object)).unique()
            if unseen := found[~found.isin(levels)].tolist():
                raise ValueError(
                    f"{factor!r} has the levels {unseen[:10]}, which are not among those of the "
                    f"fit: {levels[:10]}{' and more' * (len(levels) > 10)}."
                )

    def _without_intercept(self, matrix: Any) -> pd.DataFrame:
        names = pd.Index(self.spec.column_names)
        if names.has_duplicates:
            twice = names[names.duplicated()].tolist()
            raise ValueError(f"The formula makes two columns named {twice}: rename the table's.")
        design = pd.DataFrame(matrix.__wrapped__)
        return design.drop(columns="Intercept") if self.has_intercept else design

    def __str__(self) -> str:
        return self.text


def read_formula(text: str, rows: Any) -> tuple[Formula, pd.DataFrame, pd.Series | pd.DataFrame]:
    """The formula, X without a column for the intercept, and y as the table holds it."""
    table, blank = _table(rows), formulaic.ModelSpec.from_spec([])
    left, used = _sides(text, table.columns)[0], set[str]()
    if not left or any(term.degree != 1 for term in left):
        raise ValueError(
            f"The response in {text!r} must be a column, or a function as in I(y / 2)."
        )
    responses = [_values(factor, table, blank, used) for factor in _factors(left)]
    y = [pd.DataFrame(getattr(each, "__wrapped__", each), table.index) for each in responses]

    right = _sides(text, (name for name in table.columns if name not in used))[1]
    values = {factor: _values(factor, table, blank) for factor in _factors(right)}
    if not values:
        raise ValueError(f"The formula {text!r} needs a term beside the intercept.")
    _check_size(right, values, len(table))
    with _named_errors(text):
        matrix = right.get_model_matrix(table, context=_FUNCTIONS, na_action="ignore")
    formula = Formula(text, matrix.model_spec)
    for factor, each in values.items():
        formula._check_levels(factor.expr, each)
    return formula, formula._without_intercept(matrix), pd.concat(y, axis=1).squeeze(axis=1)


def column_of(rows: Any, value: Any, argument: str) -> Any:
    """A table's column if the value is a name, and otherwise the value."""
    if not isinstance(value, str):
        return value
    table = rows if isinstance(rows, dict) else as_pandas(rows)
    if not isinstance(table, dict | pd.DataFrame) or value not in table:
        raise ValueError(f"{argument}={value!r} is no column of X.")
    return table[value]


def _table(rows: Any) -> pd.DataFrame:
    """With the types that formulaic reads rightly, and without levels that no row has."""
    if isinstance(rows, dict):
        rows = pd.DataFrame([rows] if all(map(np.isscalar, rows.values())) else rows)
    table = as_pandas(rows)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"With a formula, X must be a table, not {type(rows).__name__}.")
    # formulaic would take a column named 1 for the intercept.
    table = table.rename(columns=str).rename(columns={"1": "`1`"}).infer_objects()
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].tolist()
        raise ValueError(f"The table has more than one column named {twice}.")
    for name in table.select_dtypes(exclude=["number", "bool"]):
        column = table[name]
        match infer_dtype(column):
            case "categorical":
                table[name] = column.cat.remove_unused_categories()
            case "string":
                table[name] = column.astype(object)
            case "decimal":
                table[name] = column.astype(float)
            case "date" | "datetime":
                table[name] = pd.to_datetime(column)
    return table


def _sides(text: str, columns: Iterable[str]) -> tuple[Any, Any]:
    """The terms on each side of the tilde. A dot stands for ``columns``, which are never parsed."""
    if "`1`" in text:
        raise ValueError("A formula would take a column named 1 for the intercept: rename it.")
    with _named_errors(text):
        context = {"__formulaic_variables_available__": list(columns)}
        parsed = formulaic.Formula.from_spec(text, context=context)
    sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(f'y is text, so it must be a formula such as "y ~ a + b", not {text!r}.')
    return sides


def _factors(terms: Iterable[Any]) -> list[Any]:
    factors = dict.fromkeys(factor for term in terms for factor in term.factors)
    return [factor for factor in factors if factor.eval_method.value != "literal"]


def _name(term: Any) -> str:
    return ":".join(factor.expr for factor in term.factors)


def _is_column(factor: Any) -> bool:
    return factor.eval_method.value == "lookup"


def _is_categorical(values: Any) -> bool:
    if metadata := getattr(values, "__formulaic_metadata__", None):
        return metadata.kind.value == "categorical"
    return isinstance(values, pd.Series | pd.Categorical) and values.dtype.kind == "O"


def _values(factor: Any, table: pd.DataFrame, spec: Any, used: set[str] | None = None) -> Any:
    """A factor before it is encoded. The columns that it reads are added to ``used``."""
    variables: set[Any] = {factor.expr} if _is_column(factor) else set()
    try:
        if _is_column(factor):
            if factor.expr not in table:
                raise ValueError(f"The table has no column {factor.expr!r}.")
            values = table[factor.expr]
        else:
            with _named_errors(factor.expr, Exception):
                names = TRANSFORMS | _FUNCTIONS | dict(table.items())
                state = dict(spec.transform_state)
                values = stateful_eval(factor.expr, names, None, state, spec, variables)
    finally:
        # A missing value is the plainer cause, whatever the transform made of it.
        read = {name if name in table else name.partition(".")[0] for name in map(str, variables)}
        if missing := [name for name in sorted(read) if name in table and table[name].hasnans]:
            raise ValueError(
                f"The table has missing values in {missing}, in "
                f"{table[missing].isna().any(axis=1).sum()} of {len(table)} rows. Drop those rows, "
                "or fill them."
            ) from None
    if getattr(getattr(values, "dtype", None), "kind", None) in ("m", "M"):
        raise ValueError(f"{factor.expr!r} holds dates or durations: turn them into numbers.")
    if used is not None:
        used |= read
    return values


def _check_size(terms: Iterable[Any], values: dict[Any, Any], n: int) -> None:
    levels = {k: len(pd.unique(np.asarray(v))) for k, v in values.items() if _is_categorical(v)}
    widths = {_name(term): math.prod(levels.get(k, 1) for k in term.factors) for term in terms}
    if n * sum(widths.values()) > MAX_ENTRIES:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"The formula makes over {MAX_ENTRIES:,} entries: {widest!r} alone has "
            f"{widths[widest]} levels. Leave it out, or encode it yourself as a sparse X."
        )


@contextmanager
def _named_errors(text: str, kinds: Any = (FormulaicError, SyntaxError)) -> Iterator[None]:
    try:
        # What is not finite is refused later, by its column's name.
        with np.errstate(all="ignore"):
            yield
    except kinds as error:
        advice = _ADVICE.get(getattr(error, "name", ""), "")
        raise ValueError(
            f"{text!r} cannot be read as a formula on this table: {error}{advice}"
        ) from None
