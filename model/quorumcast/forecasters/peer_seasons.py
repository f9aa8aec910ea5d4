"""The yearly season that a new series borrows from the established ones of its kind.

Each established series gives a few harmonics of the year, on a logarithmic scale. Their mean is the
season of the table, and each label of a static input adds what its series have in common beyond
that, as far as they agree (James and Stein 1961). A new series is divided by its kind's season
before the forecasters see it, and their blend is multiplied by it again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.basics.records import Record
from quorumcast.basics.stored import Section, Tree
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import almanac, rows_in_year
from quorumcast.forecasters.descriptors import Descriptors

MIN_PEERS, MAX_PEERS = 3, 2_000
# Months get every harmonic. Finer rows get a smooth season, as the forecasters know their dates.
MONTHS, SMOOTH_HARMONICS = 12, 3
TREND_YEARS = 1.8  # In a shorter series, a trend cannot be told from the season.
# A series borrows the whole season up to the first of these years, and none from the second on.
BORROWING_YEARS = (0.75, 1.1)
OFFSET = 0.1  # This share of its mean is added to a series, so that a zero has a logarithm.


@dataclass(frozen=True)
class PeerSeasons:
    """The yearly season of the whole table and of each label, as coefficients of harmonics.

    of_labels: each (1 + n_labels, n_harmonics), with zeros first for an unknown label
    """

    of_table: Floats
    of_labels: tuple[Floats, ...]

    @classmethod
    def of(cls, series: Sequence[Series], descriptors: Descriptors) -> Self | None:
        """None without enough series that have been sold for a whole year."""
        peers = [each for each in series if _years(each) >= 1 and _is_sales(each)][:MAX_PEERS]
        if len(peers) < MIN_PEERS:
            return None
        left = np.array([_coefficients(each) for each in peers])
        of_table, of_labels = _agreed(left), []
        left -= of_table
        sizes = [1 + len(labels) for labels in descriptors.labels if labels is not None]
        for codes, size in zip(descriptors.statics(peers)[0].T, sizes, strict=True):
            of_labels.append(np.zeros((size, len(of_table))))
            for code in np.flatnonzero(np.bincount(codes)[1:] >= MIN_PEERS) + 1:
                of_labels[-1][code] = _agreed(left[codes == code])
            left -= of_labels[-1][codes]
        return cls(of_table, tuple(of_labels))

    def borrowed(
        self, series: Series, descriptors: Descriptors, steps: int
    ) -> tuple[Series, Floats]:
        """The series without the season that it borrows, and that season's factors ahead."""
        share = (
            float(np.interp(_years(series), BORROWING_YEARS, (1, 0))) if _is_sales(series) else 0
        )
        if not share:
            return series, np.ones(steps)
        codes, record = descriptors.statics([series])[0][0], series.records[-1]
        own = self.of_table + sum(
            each[code] for each, code in zip(self.of_labels, codes, strict=True)
        )
        factors = np.exp(share * _harmonics(series, series.length + steps) @ own)
        plain = Record(record.y / factors[: series.length, None], record.x)
        return replace(series, records=(plain,)), factors[series.length :]

    def to_stored(self) -> Tree:
        return {"table": self.of_table, "labels": [{"effects": each} for each in self.of_labels]}

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        of_table = stored.finite("table", None, least=-10, most=10)
        labels = stored.sections("labels")
        sized = (each.finite("effects", None, len(of_table), least=-10, most=10) for each in labels)
        return cls(of_table, tuple(sized))


def _years(series: Series) -> float:
    """The years since its first sale. Without a year of rows, infinity."""
    calendar = series.calendar
    year = rows_in_year(calendar.frequency) if calendar and calendar.dated else 0
    launch = int((series.records[-1].y[:, 0] > 0).argmax())
    return (series.length - launch) / year if year else np.inf


def _is_sales(series: Series) -> bool:
    """Whether it is dated and mostly positive, so that a season multiplies it."""
    y = series.records[-1].y
    return _years(series) < np.inf and (y > 0).sum() > 9 * (y < 0).sum()


def _harmonics(series: Series, rows: int) -> Floats:
    """(rows, n_harmonics), from its first row on."""
    assert series.calendar is not None
    facts, frequency = almanac(series.calendar, series.start, rows), series.calendar.frequency
    year = rows_in_year(frequency)
    if year <= MONTHS:
        phase, count = facts.month / MONTHS, round(year) // 2
    else:
        phase, count = (facts.day_of_year + facts.span / 2) / 366, SMOOTH_HARMONICS
    angles = 2 * np.pi * phase[:, None] * np.arange(1, count + 1)
    return np.hstack([np.cos(angles), np.sin(angles)])


def _coefficients(series: Series) -> Floats:
    y, waves = series.records[-1].y[:, 0].clip(0), _harmonics(series, series.length)
    seen = ~np.isnan(y)
    trend = np.linspace(-1, 1, len(y)) * (_years(series) >= TREND_YEARS)
    design = np.column_stack([waves, trend, np.ones(len(y))])[seen]
    logs = np.log(y[seen] + OFFSET * y[seen].mean())
    # A ridge of one row keeps a series with long gaps from inventing a season for them.
    normal = design.T @ design + np.diag([1.0] * (design.shape[1] - 1) + [0])
    return np.asarray(np.linalg.solve(normal, logs @ design)[:-2])


def _agreed(coefficients: Floats) -> Floats:
    """Their mean over the series, less the share of it that their scatter would give by chance."""
    mean, chance = coefficients.mean(axis=0), coefficients.var(axis=0, ddof=1).sum()
    return np.asarray(mean * max(1 - chance / len(coefficients) / (mean @ mean + TINY), 0))
