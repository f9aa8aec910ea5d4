"""Public holidays under keys that stay put, however the `holidays` package words their names.

A model keeps the dates that it learned from. Later dates come from the installed package, and each
of its names takes the key of the kept dates on which that name falls.
"""

import re
import zlib
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.errors import InvalidOption

YEARS = range(1583, 2400)  # Outside them there is no Easter, holiday or clock change.
# A year is known if it has this share of the holidays of a year that every list covers.
MOST_KNOWN, WELL_KNOWN_YEAR = 0.55, 2021
SAME_FEAST = 30  # Days of one holiday that lie nearer than this are one feast.
MAX_DAYS_BETWEEN = 400  # A yearly feast returns within so many days.
_EPOCH = date(1970, 1, 1).toordinal()
# The package marks a date that is not yet official. It is the same holiday.
_ESTIMATED = re.compile(r" \(estimated\)|, estimated(?=\))")
# The package's list for the whole kingdom lacks days that nine in ten of its people have off.
_USUAL_REGION = {"GB": "ENG", "GBR": "ENG", "UK": "ENG"}


@dataclass(frozen=True, eq=False)
class PublicHolidays:
    """The holidays of one country or subdivision, such as `DE` or `US-NY`.

    years, days, keys: the years that a model learned from, and their holidays in order of date
    """

    code: str
    years: range
    days: Ints
    keys: Ints

    @classmethod
    def learned(cls, code: str, years: range) -> Self:
        """The holidays of these years, as the installed package has them."""
        listed = [(day, key_of(name)) for year in years for day, name in named(code, year)]
        days, keys = np.array(listed, np.int64).reshape(-1, 2).T
        return cls(code, years, days, keys)

    def during(self, years: range) -> tuple[Ints, Ints]:
        """The day, counted from 1970, and the key of each holiday in these years, by date."""
        others = [
            (day, self._keys_by_name.get(name) or key_of(name))
            for year in years
            if year not in self.years
            for day, name in named(self.code, year)
        ]
        days, keys = np.hstack(
            [[self.days, self.keys], np.array(others, np.int64).reshape(-1, 2).T]
        )
        order = days.argsort(kind="stable")
        return days[order], keys[order]

    def moving_feasts(self, years: range) -> tuple[Ints, Ints]:
        """Like `during`, for the first days of the yearly holidays that have no fixed date."""
        days, keys = self.during(years)
        dates = days.view("M8[D]")
        in_month = (dates - dates.astype("M8[M]")).astype(np.int64)
        chosen = np.zeros(len(days), dtype=bool)
        for key in np.unique(keys).tolist():
            firsts = first_days(np.flatnonzero(keys == key), days)
            # A substitute for a holiday on a weekend comes only in some years.
            yearly = (np.diff(days[firsts]) < MAX_DAYS_BETWEEN).all() and len(firsts) > 2
            chosen[firsts] = yearly and np.ptp(in_month[firsts]) > 0
        return days[chosen], keys[chosen]

    @property
    def weekend(self) -> tuple[int, ...]:
        """The country's days of rest, where Monday is 0."""
        return tuple(sorted(_package_list(self.code, None).weekend))

    def unknown_years(self, years: range) -> list[int]:
        """Those of these years in which the package lacks most of the usual holidays' dates."""
        fewest = MOST_KNOWN * len(named(self.code, WELL_KNOWN_YEAR))
        return [year for year in years if len(named(self.code, year)) < fewest]

    @cached_property
    def _keys_by_name(self) -> dict[str, int]:
        kept: dict[int, list[int]] = {}
        for day, key in zip(self.days.tolist(), self.keys.tolist(), strict=True):
            kept.setdefault(day, []).append(key)
        together = Counter(
            (name, key)
            for year in self.years
            for day, name in named(self.code, year)
            for key in kept.get(day, ())
        )
        # The commonest pairing wins. Of two holidays that always share a day, each keeps its own.
        ranked = sorted(together, key=lambda pair: (together[pair], key_of(pair[0]) == pair[1]))
        return dict(ranked)

    def to_stored(self) -> Tree:
        years = [self.years.start, self.years.stop]
        return {"code": self.code, "years": years, "days": self.days, "keys": self.keys}

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        days, years = stored.ints("days", None), range(*stored.counts("years", 0, YEARS.stop))
        keys = stored.ints("keys", len(days))
        require((keys > 0).all() and (keys <= 2**32).all(), "a holiday has an impossible key")
        return cls(stored.value("code", str), years, days, keys)


def first_days(places: Ints, days: Ints) -> Ints:
    """Of these places among ascending `days`, those at which a feast of one or more days begins."""
    return places[np.diff(days[places], prepend=-(10**9)) >= SAME_FEAST]


def key_of(name: str) -> int:
    """The key of a holiday that no model has met before. It is never zero."""
    return 1 + zlib.crc32(name.encode())


@lru_cache(maxsize=4096)
def named(code: str, year: int, language: str = "en_US") -> tuple[tuple[int, str], ...]:
    """The day, counted from 1970, and the name of each holiday of a year, by date."""
    found = _package_list(code, year, language)
    return tuple(
        (day.toordinal() - _EPOCH, _ESTIMATED.sub("", name))
        for day in sorted(found)
        for name in found.get_list(day)
    )


def languages(code: str) -> tuple[str, ...]:
    """The languages in which the package can name this country's holidays."""
    return tuple(_package_list(code, None).supported_languages)


def check_country(code: str) -> None:
    """Raise InvalidOption unless this country or subdivision has a list of holidays."""
    _package_list(code, None)


@lru_cache(maxsize=64)
def _package_list(code: str, year: int | None, language: str = "en_US") -> Any:
    from holidays import country_holidays
    from holidays.registry import EntityLoader

    country, _, region = code.partition("-")
    if (country := country.upper()) not in set(EntityLoader.get_country_codes()):
        raise InvalidOption(
            f"no holidays are known for {code!r:.40}: give a code such as 'DE' or 'US-NY'"
        )
    region = region or _USUAL_REGION.get(country, "")
    if region:
        whole = country_holidays(country)
        known = {
            name.casefold(): name for name in (*whole.subdivisions_aliases, *whole.subdivisions)
        }
        if region.casefold() not in known:
            choices = ", ".join(whole.subdivisions) or "none"
            raise InvalidOption(
                f"no holidays are known for {code!r:.40}: its subdivisions are {choices}"
            )
        region = known[region.casefold()]
    return country_holidays(country, region or None, years=year, language=language)
