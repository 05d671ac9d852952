"""Immutable values that print as the call that makes them: models, terms and rules."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import pandas as pd
from scipy import sparse

from convexreg.core.arguments import check_number, keyed
from convexreg.core.context import Context
from convexreg.core.frames import as_pandas, check_aligned, index_of
from convexreg.core.types import Array


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Declaration:
    """Every subclass is a frozen dataclass: its annotated attributes are its parameters."""

    #: Parameters that may hold an entry a row, with the dimension that they then have.
    per_row: ClassVar[dict[str, int]] = {}
    #: For each parameter that may be ``"auto"``, the rule that this stands for.
    automatic: ClassVar[dict[str, Any]] = {}
    _fields: ClassVar[tuple[dataclasses.Field, ...]] = ()
    #: For each `per_row` parameter that came as a table or series, the labels that its rows had.
    _row_labels: ClassVar[dict[str, tuple[pd.Index, ...]]] = {}

    def __init_subclass__(cls) -> None:
        made: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        # The base class guards these, and an explicit @dataclass must find them free.
        del cls.__setattr__, cls.__delattr__
        # It must find these taken, since its own versions fail on arrays.
        for name in ("__eq__", "__hash__", "__repr__"):
            setattr(cls, name, getattr(cls, name))
        fields = dataclasses.fields(made)
        cls._fields = tuple(sorted(fields, key=lambda field: field.kw_only is True))

    def __post_init__(self) -> None:
        state = self.__dict__
        for name in self.per_row:
            if not isinstance(state[name], _IMMUTABLE):
                self._note_rows(name)
        for name, value in state.items():
            if not isinstance(value, _IMMUTABLE) and name != "_row_labels":
                state[name] = _frozen(value)
        self.check()

    def _note_rows(self, name: str) -> None:
        """Set the labels of a parameter's rows aside, so that the terms see plain numbers."""
        state = self.__dict__
        index, table = index_of(state[name]), as_pandas(state[name])
        if isinstance(table, pd.Series | pd.DataFrame) and table.ndim >= self.per_row[name]:
            # A matrix in the place of a vector is a covariance, whose columns are rows too.
            labels = () if index is None else table.axes[: 1 + table.ndim - self.per_row[name]]
            state["_row_labels"] = self._row_labels | {name: tuple(labels)}
            state[name] = table.to_numpy() if table.ndim == 1 else table

    def check_rows(self, index: pd.Index) -> None:
        """Raise if this, or a part of it, holds the rows with these labels in another order."""
        for name, axes in self._row_labels.items():
            for labels in axes:
                check_aligned(labels, index, f"{type(self).__name__}: {name}")
        for value in self.parameters().values():
            _mapped(value, lambda part: part.check_rows(index))

    def _pass_labels(self, copy: Self, changes: dict[str, Any]) -> Self:
        """Give a copy the labels of the rows of the parameters that it has kept."""
        for name, labels in self._row_labels.items():
            if name not in changes or changes[name] is getattr(self, name):
                copy.__dict__["_row_labels"] = copy._row_labels | {name: labels}
        return copy

    def check(self) -> None:
        """Raise if a parameter is invalid."""

    def check_number(
        self, name: str, low: float = 0.0, high: float = np.inf, closed: str = "neither"
    ) -> None:
        """Raise unless a parameter is a number in a range, or is still to be bound."""
        if self.rule(name) is None:
            check_number(getattr(self, name), f"{type(self).__name__}: {name}", low, high, closed)

    def rule(self, name: str) -> Rule | None:
        """The rule that a parameter is or stands for."""
        value = getattr(self, name)
        if isinstance(value, str) and value == "auto":
            return self.automatic.get(name)
        return value if isinstance(value, Rule) else None

    @cached_property
    def ruled(self) -> tuple[str, ...]:
        """The parameters that are rules. Weights come last, being in the units of the rest."""
        names = (field.name for field in self._fields if self.rule(field.name))
        return tuple(sorted(names, key=lambda name: name == "weights"))

    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self._fields}

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed."""
        return self._pass_labels(type(self)(**self.parameters() | changes), changes)

    def resolved(self, name: str, value: Any) -> Self:
        """A copy with a rule replaced by what it gave."""
        return self.replace(**{name: value})

    def unchecked(self, **changes: Any) -> Self:
        """As `replace`, for values that need no check or are no valid input, such as a batch."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.parameters(), **changes)
        return self._pass_labels(copy, changes) if self._row_labels else copy

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with those of the parts under names such as ``penalty__alpha``."""
        return dict(_walk(self.parameters())) if deep else self.parameters()

    def with_params(self, **changes: Any) -> Self:
        """A copy with changes, named as in `get_params`."""
        return self.replace(**changed(self.parameters(), changes, type(self).__name__))

    def take(self, rows: Array, n: int) -> Self:
        """This declaration on some of its n rows, which may repeat."""
        changes = {}
        for name, value in self.parameters().items():
            if name in self.per_row and self.holds_rows(name, n):
                changes[name] = self.cut(name, rows)
            elif isinstance(value, Declaration | tuple):
                changes[name] = _mapped(value, lambda part: part.take(rows, n))
        return self.unchecked(**changes)

    def holds_rows(self, name: str, n: int) -> bool:
        """Whether a `per_row` parameter has an entry a row. Raises if it has the wrong number."""
        value = getattr(self, name)
        if np.ndim(value) < self.per_row[name]:
            return False
        if (rows := np.shape(value)[0]) != n:
            raise ValueError(f"{type(self).__name__}: {name} has {rows} rows, but X has {n}.")
        return True

    def cut(self, name: str, rows: Array) -> Array:
        """Some rows of a `per_row` parameter."""
        return np.asarray(getattr(self, name))[rows]

    def resized(self, old: int, new: int) -> Self:
        """This declaration for a resample of ``new`` rows, where it counts rows out of ``old``."""
        parts = self.parameters().items()
        return self.unchecked(**{k: _mapped(v, lambda p: p.resized(old, new)) for k, v in parts})

    def __repr__(self) -> str:
        arguments, positional = [], True
        for field in self._fields:
            value = getattr(self, field.name)
            if _same(value, field.default) and isinstance(value, _kind_of(field.default)):
                positional = False
            elif positional and not field.kw_only:
                arguments.append(_shown(value))
            else:
                arguments.append(f"{field.name}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and _same(self.parameters(), other.parameters())

    def __hash__(self) -> int:
        return hash(type(self))

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(
            f"{type(self).__name__} is immutable: copy it with with_params({name}=...). A term of "
            f"your own declares its parameters in the class body, as in `{name}: float = 1.0`."
        )

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return self.parameters() | {"_row_labels": self._row_labels}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            value = getattr(type(self), name) if isinstance(value, Retired) else value
            self.__dict__[name] = value if name == "_row_labels" else _frozen(value)

    def __sklearn_clone__(self) -> Self:
        return self


class Rule(Declaration):
    """An argument that depends on the data. Binding replaces it by what `resolve` returns.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> class HalfRange(cr.Rule):
    ...     def resolve(self, context): return np.ptp(context.data.y) / 2
    >>> cr.fit(cr.Model(cr.Huber(HalfRange())), [[0], [1], [2]], [1, 2, 7]).model.loss
    Huber(3.0)
    """

    #: What the value comes from, for the comment that `source` gives it.
    provenance: ClassVar[str] = "the data"
    #: Whether it is resolved once for a model of several outputs, and not once for each of them.
    sees_all_outputs: ClassVar[bool] = False

    def resolve(self, context: Context) -> Any:
        """The argument's value, given a `convexreg.Context`: the training data and its pilots."""
        raise NotImplementedError


class Retired(Declaration):
    """A rule that only stored models name. Its argument opens as today's default."""


_IMMUTABLE = (float, int, str, type(None), Declaration)


def _frozen(value: Any) -> Any:
    """A private copy of what the caller might change later."""
    if isinstance(value, Declaration):
        return value
    value = keyed(as_pandas(value))
    if isinstance(value, Mapping):
        return {key: _frozen(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        value = np.array(value)
        value.flags.writeable = False
        return value if value.ndim else value.item()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range):
        return tuple(map(_frozen, value))
    return value.copy() if sparse.issparse(value) or isinstance(value, pd.DataFrame) else value


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, _IMMUTABLE) or isinstance(second, _IMMUTABLE):
        return isinstance(first, _IMMUTABLE) and isinstance(second, _IMMUTABLE) and first == second
    if sparse.issparse(first) or isinstance(first, pd.DataFrame):
        if type(first) is not type(second) or first.shape != second.shape:
            return False
        return not (first != second).nnz if sparse.issparse(first) else first.equals(second)
    return np.array_equal(first, second)


def _kind_of(default: Any) -> type:
    """A default of a float's subclass marks a number as not stated, which an equal one is."""
    return type(default) if isinstance(default, float) and type(default) is not float else object


def _shown(value: Any) -> str:
    """Source text for a value; for a large array, its shape."""
    if isinstance(value, tuple) and len(value) <= 64:
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, np.ndarray) and value.size <= 64:
        return repr(value.tolist())
    if isinstance(value, tuple | np.ndarray | pd.DataFrame) or sparse.issparse(value):
        return f"<array of shape {np.shape(value)}>"
    if isinstance(value, np.float64):
        return repr(float(value))
    return getattr(value, "__name__", None) or repr(value)


def _mapped(value: Any, function: Any) -> Any:
    """Apply a function to a declaration, or to those in a tuple."""
    if isinstance(value, tuple):
        return tuple(function(part) if isinstance(part, Declaration) else part for part in value)
    return function(value) if isinstance(value, Declaration) else value


def numbered(parts: tuple[Any, ...]) -> dict[str, Any]:
    return {str(place): part for place, part in enumerate(parts)}


def _walk(parameters: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in parameters.items():
        yield name, value
        if isinstance(value, Declaration):
            yield from ((f"{name}__{key}", entry) for key, entry in value.get_params().items())
        elif isinstance(value, tuple) and any(isinstance(part, Declaration) for part in value):
            yield from ((f"{name}__{key}", entry) for key, entry in _walk(numbered(value)))


def changed(parameters: dict[str, Any], changes: dict[str, Any], owner: str) -> dict[str, Any]:
    """The parameters after changes whose names may lead into their parts."""
    parameters = dict(parameters)
    nested: dict[str, dict[str, Any]] = {}
    for key, value in changes.items():
        name, _, rest = key.partition("__")
        if name not in parameters:
            raise ValueError(f"{owner} has no parameter {name!r}. It has {list(parameters)}.")
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            parameters[name] = value
    for name, inner in nested.items():
        part = parameters[name]
        if isinstance(part, Declaration):
            parameters[name] = part.with_params(**inner)
        elif isinstance(part, tuple):
            parameters[name] = tuple(changed(numbered(part), inner, name).values())
        else:
            raise ValueError(f"{owner}: {name} is {part!r}, which has no parameters {list(inner)}.")
    return parameters
