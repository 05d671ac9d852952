"""One member of a batch as a list of terms on the rows of one sparse matrix.

Loss, penalties and constraints all take one form, a weighted atom of some entries of
``z = matrix @ point + offset``, so that one rule restricts, scales and prices them all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convexreg.atoms import (
    Atom,
)
from convexreg.core.types import Array, Matrix


class Term(NamedTuple):
    """A weighted atom of ``z[rows]``, or of the norms of its groups, as in `Block`."""

    atom: Atom
    rows: Array
    weights: Array
    groups: Array | None = None

    def entries(self, z: Array) -> Array:
        """What the atom acts on."""
        z = z[self.rows]
        return z if self.groups is None else np.sqrt(np.add.reduceat(z * z, self.groups[:-1]))

    def value(self, z: Array) -> float:
        """Constraints cost nothing, and a user's function is measured from its value at zero."""
        entries = self.entries(z)
        if self.atom.is_constraint:
            return 0.0
        if self.atom.is_opaque:
            with np.errstate(all="ignore"):
                values = self.atom.total(np.stack([entries, 0 * entries]), self.weights[None])
                value, base = np.where(np.isfinite(values), values, 0.0)
            return value - base
        return float(self.atom.total(entries, self.weights))

    def magnitude(self, z: Array) -> float:
        """The size of `value`, in which rows that rise do not cancel those that fall."""
        if not (self.atom.is_opaque and self.atom.is_entrywise):
            return abs(self.value(z))
        with np.errstate(all="ignore"):
            values = self.atom.value(np.stack([entries := self.entries(z), 0 * entries]))
        value, base = np.where(np.isfinite(values), values, 0.0)
        return float(self.weights @ np.abs(value - base))

    def largest(self, values: Array) -> Array:
        """For each entry, the largest of its rows' values."""
        values = values[self.rows]
        return values if self.groups is None else np.maximum.reduceat(values, self.groups[:-1])

    def per_row(self, values: Array) -> Array:
        """For each row, its entry's value."""
        return values if self.groups is None else np.repeat(values, np.diff(self.groups))

    def only(self, kept: Array) -> Term:
        """The term on some of its entries."""
        atom, groups = self.atom.take(kept), self.groups
        if groups is not None:
            groups = np.append(0, np.cumsum(np.diff(groups)[kept]))
        return Term(atom, self.rows[self.per_row(kept)], self.weights[kept], groups)

    def violation(self, z: Array) -> Array:
        """By how much each of these numbers breaks a linear constraint."""
        return self.atom.violation(z)  # type: ignore[attr-defined]

    @property
    def is_divisible(self) -> bool:
        return self.atom.is_entrywise and not self.atom.is_opaque


@dataclass(eq=False)
class Program:
    """Minimise ``linear @ point`` plus the terms."""

    matrix: Matrix
    offset: Array
    linear: Array
    #: One term, or one for each level.
    loss: list[Term]
    #: Penalties and constraints.
    others: list[Term]

    @property
    def terms(self) -> list[Term]:
        return self.loss + self.others

    def at(self, point: Array) -> Array:
        return self.matrix @ point + self.offset

    @cached_property
    def reach(self) -> Array:
        """Each row's largest coefficient."""
        reach = np.zeros(len(self.offset))
        np.maximum.at(reach, self.matrix.indices, np.abs(self.matrix.data))
        return reach

    def restrict(self, free: Array, point: Array) -> Program:
        """The program in the free entries of a point, without the penalties that are constant."""
        offset = self.at(np.where(free, 0.0, point))
        part = Program(self.matrix[:, free], offset, self.linear[free], self.loss, [])
        for term in self.others:
            if term.is_divisible:
                matters = part.reach > 0
                if term.atom.is_constraint:
                    matters |= term.violation(offset) > 0
                term = term.only(term.largest(matters))
            if len(term.rows):
                part.others.append(term)
        return part

    def constraints_only(self) -> Program:
        terms = [term for term in self.terms if term.atom.is_constraint]
        return replace(self, linear=np.zeros_like(self.linear), loss=[], others=terms)
