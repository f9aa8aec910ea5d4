"""What a model knows about its series beside their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.stored import Section, Tree
from quorumcast.data.series import Series
from quorumcast.data.time.public_holidays import PublicHolidays


@dataclass(frozen=True, eq=False)
class Descriptors:
    """How the series' static inputs, holidays and past inputs are read.

    labels: for each static input, the labels that were learned; None if it is a number
    country: whose holidays apply; or `country_col`, the static input that says so
    holidays: by country, with the dates that the model learned from
    leads: for each past input, the rows by which it runs ahead of the target
    """

    labels: tuple[tuple[str, ...] | None, ...] = ()
    country: str | None = None
    country_col: int | None = None
    holidays: dict[str, PublicHolidays] = field(default_factory=dict)
    leads: tuple[int, ...] = ()

    def country_of(self, series: Series) -> str | None:
        if self.country_col is None:
            return self.country
        own = series.static[self.country_col]
        return None if own is None else str(own)

    def holidays_of(self, series: Series) -> PublicHolidays | None:
        country = self.country_of(series)
        return (self.holidays.get(country) or _not_learned(country)) if country else None

    def statics(self, series: Sequence[Series]) -> tuple[Ints, Floats]:
        """The codes of the text, with 0 for an unknown label, and the numbers: (n_series, n)."""
        codes, numbers = [], []
        for index, labels in enumerate(self.labels):
            values = [each.static[index] for each in series]
            if labels is None:
                numbers.append(values)
            else:
                code: dict[object, int] = {label: at for at, label in enumerate(labels, start=1)}
                codes.append([code.get(value, 0) for value in values])
        return (
            np.array(codes, np.int64).reshape(len(codes), len(series)).T,
            np.array(numbers, np.float64).reshape(len(numbers), len(series)).T,
        )

    def to_stored(self) -> Tree:
        return {
            "labels": self.labels,
            "country": self.country,
            "country_col": self.country_col,
            "holidays": [each.to_stored() for each in self.holidays.values()],
            "leads": self.leads,
        }

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        labels = stored.value("labels", tuple[tuple[str, ...] | None, ...])
        column = (
            stored.count("country_col", 0, len(labels) - 1) if stored.has("country_col") else None
        )
        holidays = map(PublicHolidays.from_stored, stored.sections("holidays"))
        return cls(
            labels=labels,
            country=stored.value("country", str | None),
            country_col=column,
            holidays={each.code: each for each in holidays},
            leads=stored.counts("leads", least=1),
        )


@lru_cache(maxsize=64)
def _not_learned(country: str) -> PublicHolidays:
    return PublicHolidays.learned(country, range(0))
