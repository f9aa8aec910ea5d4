"""Which totals there are, and which series belong to each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.data.changes import place_on
from quorumcast.data.labels import ID_SEPARATOR, Label
from quorumcast.data.series import Series, key_of
from quorumcast.data.table import folded
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.options import GRAND_TOTAL
from quorumcast.options.header import Header


def levels_of(header: Header) -> list[list[int]]:
    """Each level's places among the static inputs. One that is named twice counts once."""
    names, levels = header.layout.static_cols, dict[frozenset[int], list[int]]()
    alike = {folded(name): place for place, name in enumerate(names)}
    for level in header.options.hierarchy:
        places = [names.index(name) if name in names else alike[folded(name)] for name in level]
        levels.setdefault(frozenset(places), list(dict.fromkeys(places)))
    return list(levels.values())


def may_be_total(unique_id: Label | None, header: Header) -> bool:
    """Whether an id begins as those of the model's totals do."""
    key, names = key_of(unique_id), header.layout.static_cols
    return any(
        key.startswith(f"{names[level[0]]}=") if level else key == GRAND_TOTAL
        for level in levels_of(header)
    )


def totals_of(series: Series, header: Header, levels: list[list[int]]) -> list[str]:
    """The id of its total at each level. Series with a blank form a total of their own."""

    def part(place: int) -> str:
        value = series.static[place]
        text = f"{value:.15g}" if isinstance(value, float) else value or ""
        return f"{header.layout.static_cols[place]}={text}"

    return [ID_SEPARATOR.join(map(part, level)) or GRAND_TOTAL for level in levels]


@dataclass(frozen=True)
class Structure:
    """The totals of a hierarchy, and which of them each series belongs to.

    ids: of the totals, level by level. belongs: (n_levels, n_series), places among them.
    """

    ids: list[str]
    belongs: Ints

    @classmethod
    def of(cls, series: Sequence[Series], header: Header) -> "Structure":
        levels = levels_of(header)
        named = list(zip(*(totals_of(each, header, levels) for each in series), strict=True))
        ids = list(dict.fromkeys(name for level in named for name in sorted(set(level))))
        places = {name: place for place, name in enumerate(ids)}
        return cls(ids, np.array([[places[name] for name in level] for level in named]))

    @cached_property
    def matrix(self) -> Any:
        """Sparse, (n_totals, n_series): 1 where a series is in a total."""
        from scipy.sparse import csr_array

        levels, count = self.belongs.shape
        cells = self.belongs.ravel(), np.tile(np.arange(count), levels)
        return csr_array((np.ones(levels * count), cells), shape=(len(self.ids), count))

    def sums(self, values: Floats) -> Floats:
        """From (n_series, …) to (n_totals, …)."""
        sums: Floats = self.matrix @ values.reshape(len(values), -1)
        return sums.reshape(len(self.ids), *values.shape[1:])


def misfit(series: Series, like: Series, header: Header) -> InvalidData | None:
    """Why a series cannot be added up with one that can, if it cannot."""
    if may_be_total(series.id, header):
        return InvalidData(
            f"the series {series.id!r} is named like a total of the `hierarchy`; "
            "leave it out if it is one, or rename it"
        )
    if place_on(series, like.calendar) is None:
        return InvalidData(
            f"`hierarchy` needs all series on the same time steps, and {series.id!r} "
            f"is not on those of {like.id!r}"
        )
    return None


def check_hierarchy(series: Sequence[Series], header: Header) -> None:
    """Refuse series that cannot be added up."""
    layout = header.layout
    if len(layout.roles.targets) > 1 or layout.roles.controls or layout.experiment_col:
        raise InvalidOption("`hierarchy` needs one target, no `controls` and no `experiment_col`")
    if layout.id_col is None:
        raise InvalidOption("`hierarchy` needs several series: name their column as `id_col`")
    for each in series:
        if refusal := misfit(each, series[0], header):
            raise refusal
