"""Which series of a table share forecasters, and the sample of them that those learn from."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.cleaning.lifecycle import Cycles, read_lifecycle
from quorumcast.committee.cleaning.returns import without_returns
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import YEAR_DAYS, almanac, rows_in_year, years_around
from quorumcast.data.time.frequency import DAY, MINUTE, Frequency
from quorumcast.data.time.public_holidays import PublicHolidays
from quorumcast.fitting.cohorts import cohorts
from quorumcast.fitting.prepare.cleaning import patience_for
from quorumcast.fitting.spec import spec_for
from quorumcast.forecasters.descriptors import Descriptors
from quorumcast.forecasters.kinds import KINDS, LEAST_EXPECTED
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.shared import frequency_of
from quorumcast.options import FitOptions
from quorumcast.options.header import Header

MIN_ROWS = 8  # A shorter series teaches nothing.
MIN_UNDATED_VALUES = 800  # With fewer, and with no calendar, there is nothing to share.
# The limits of the sample. More would not be drawn as examples.
MAX_ROWS, MAX_VALUES, MAX_SERIES, MAX_ROWS_EACH = 800_000, 5_000_000, 10_000, 60_000
HELD_OUT_SHARE = 0.08  # This share of the usual series is held out, if that is over a horizon.
STEEP_FACTOR = 2  # A trend is steep if it sets a series' first and last thirds so far apart.
SEASONS_ASKED = 24  # The commonest seasons of so many series are taken for all.
YEARLY_SEASONS = (52, 53, 364, 365, 366)
MAX_STATIC_LABELS, MIN_ALIKE = 300, 3  # A label is learned if so many series have it.
# A past input is tried so many rows back, in so many series.
LONGEST_LEAD, SERIES_FOR_LEADS = 60, 50


def may_share(series: Series, options: FitOptions, roles: Roles) -> bool:
    """Whether a series may be served by shared forecasters.

    `fast` shares only on daily rows, where that gains most, for `holidays` and `pretrained`.
    """
    if not options.shared or options.preset == "paper" or roles.controls or len(roles.targets) > 1:
        return False
    worth = options.preset != "fast" or bool(options.holidays) or _daily(series)
    return (worth or options.pretrained) and len(series.records) == 1


def sample_for(series: Sequence[Series], header: Header) -> Sample | None:
    """The sample that the shared forecasters learn from.

    None for plants, for too few rows, and where the options rule sharing out.
    """
    options, roles = header.options, header.layout.roles
    usable = [s for s in series if may_share(s, options, roles) and s.length >= MIN_ROWS]
    counts = {id(each): np.count_nonzero(np.abs(each.records[0].y) > 0) for each in usable}
    usable = [each for each in usable if counts[id(each)] and _varies(each)]
    if not usable:
        return None
    ((frequency, _),) = Counter(map(frequency_of, usable)).most_common(1)
    usable = sorted((each for each in usable if frequency_of(each) == frequency), key=_rank)
    calendar = usable[0].calendar
    dated = calendar.frequency if calendar and calendar.dated else None
    by_date = dated is not None and (dated.unit != "clock" or bool(options.holidays))
    always = by_date or options.pretrained  # A pretrained model needs neither dates nor many rows.
    if not always and sum(counts[id(each)] for each in usable) < MIN_UNDATED_VALUES:
        return None
    seasons = _seasons(usable, header, dated)
    if not seasons and not always and roles.inputs:
        return None
    season, period = _cycles(seasons, dated)
    is_sales = not spec_for(usable[0], options, header.layout).floor
    chosen = _newest_rows(
        usable, Cycles(season, rows_in_year(dated), patience_for(seasons)), is_sales
    )
    if not chosen:
        return None
    usual = int(np.quantile([each.length for each in chosen], 0.75))
    week = int(period) if period and season > 1 and period / season in range(2, 8) else 1
    held_out = min(max(options.horizon, week, int(HELD_OUT_SHARE * usual)), usual // 3)
    descriptors = _descriptors(chosen, header, season)
    sample = Sample(header, chosen, len(usable), descriptors, season, period, held_out)
    expected = sum(kind.prior_weight(sample) for kind in KINDS.values())
    steep = by_date and any(map(_has_multiplied, chosen))
    return sample if expected > LEAST_EXPECTED or (steep and expected) else None


def _has_multiplied(series: Series) -> bool:
    """Whether it has grown or shrunk steeply. Smoothers damp such a trend; plain rules do not."""
    y = series.records[0].y[:, 0]
    oldest, _, newest = np.array_split(y[~np.isnan(y)], 3)
    if not len(newest):
        return False
    low, high = sorted((np.median(oldest), np.median(newest)))
    return bool(0 < STEEP_FACTOR * low < high)


def _varies(series: Series) -> bool:
    return bool(np.nanmin(series.records[0].y) < np.nanmax(series.records[0].y))


def _daily(series: Series) -> bool:
    frequency = series.calendar.frequency if series.calendar else None
    return frequency is not None and (frequency.unit, frequency.count) == ("day", 1)


def _rank(series: Series) -> tuple[int, str]:
    """An order that has nothing to do with what a series is, or where it stood in its table."""
    return zlib.crc32(series.key.encode()) * 2_654_435_761 % 2**32, series.key


def _seasons(series: Sequence[Series], header: Header, dated: Frequency | None) -> tuple[int, ...]:
    """Those given, or the calendar's. A clock may time a plant, so there one must be found."""
    spec = spec_for(series[0], header.options, header.layout)
    if spec.seasons is not None:
        return spec.seasons
    if dated and (dated.unit != "clock" or dated.slots or header.options.holidays):
        return spec.season_hints
    asked = [each.records for each in series[:SEASONS_ASKED] if _has_inputs(each)]
    found = Counter(context.seasons for places, context in cohorts(asked, spec) for _ in places)
    seasonal = sum(count for seasons, count in found.items() if seasons)
    if 3 * seasonal < max(len(asked), 1):
        return ()
    commonest = next(seasons for seasons, _ in found.most_common() if seasons)
    hinted = set(commonest) & set(spec.season_hints)
    return spec.season_hints if hinted and dated and dated.count >= 5 * MINUTE else commonest


def _has_inputs(series: Series) -> bool:
    record = series.records[0]
    return not np.isnan(record.x[~np.isnan(record.y[:, 0])]).all(axis=0).any()


def _cycles(seasons: tuple[int, ...], dated: Frequency | None) -> tuple[int, float | None]:
    """The season with a profile, and the cycle whose earlier rounds are looked up."""
    if dated and dated.unit == "day" and dated.count < YEAR_DAYS / 2:
        year = rows_in_year(dated)
        season = seasons[0] if seasons and seasons[0] < 0.9 * year else 1
        # With a week, the year is whole weeks, so that weekdays meet weekdays.
        return season, year if season == 1 else season * max(round(year / season), 1)
    if not seasons:
        return 1, None
    if seasons[0] in YEARLY_SEASONS and not (dated and dated.count < DAY):
        return 1, seasons[0]
    return seasons[0], seasons[1] if len(seasons) > 1 else None


def _newest_rows(series: Sequence[Series], cycles: Cycles, is_sales: bool) -> tuple[Series, ...]:
    """The first series, up to the limits. Long runs of zeros, which are no demand, are hidden."""
    sample, rows = [], 0
    most_rows = min(MAX_ROWS, MAX_VALUES // (1 + series[0].records[0].x.shape[1]))
    each_at_most = min(MAX_ROWS_EACH, max(most_rows // len(series), MAX_ROWS_EACH // 10))
    for each in series[:MAX_SERIES]:
        record = each.records[0]
        y, seen = record.y.T, ~np.isnan(record.y.T)
        if is_sales and (y <= 0).any():
            y = without_returns(np.nan_to_num(y), seen)
            seen &= ~read_lifecycle(y, seen, np.zeros_like(seen), cycles).dormant
            y = np.where(seen, y, np.nan)
        if not seen.any():
            continue
        first, last = np.flatnonzero(seen)[[0, -1]].tolist()
        kept = slice(max(first, last + 1 - each_at_most), last + 1)
        newest = Record(y.T[kept], record.x[kept])
        sample.append(replace(each, records=(newest,), start=each.start + kept.start))
        if (rows := rows + len(newest.y)) >= most_rows:
            break
    return tuple(sample)


def _descriptors(series: Sequence[Series], header: Header, season: int) -> Descriptors:
    layout, roles = header.layout, header.layout.roles

    def common(index: int) -> tuple[str, ...]:
        counts = Counter(each.static[index] for each in series).most_common(MAX_STATIC_LABELS)
        return tuple(label for label, n in counts if isinstance(label, str) and n >= MIN_ALIKE)

    names, column = enumerate(layout.static_cols), layout.holidays_col
    past = range(len(roles.inputs), len(roles.drivers))
    plain = Descriptors(
        labels=tuple(common(at) if name in layout.static_text else None for at, name in names),
        country=None if column else header.options.holidays,
        country_col=layout.static_cols.index(column) if column else None,
        leads=tuple(_lead(series[:SERIES_FOR_LEADS], at, season) for at in past),
    )
    if not (countries := sorted({own for each in series if (own := plain.country_of(each))})):
        return plain
    ends = {(each.calendar, each.start + row) for each in series for row in (0, each.length - 1)}
    days = np.sort([almanac(calendar, tick, 1).day[0] for calendar, tick in ends])
    # The last year is not kept: the dates of its later feasts may yet be corrected.
    years = years_around(days, 0)[:-1]
    return replace(plain, holidays={own: PublicHolidays.learned(own, years) for own in countries})


def _lead(series: Sequence[Series], column: int, season: int) -> int:
    """The lag at which a past input's changes go best with the target's, over all these series."""

    def changes(values: Floats) -> Floats:
        own = np.diff(values)
        own = np.nan_to_num(own[season:] - own[:-season] if 1 < season < len(own) // 4 else own)
        return np.asarray(own / (np.sqrt(own @ own) + TINY))

    fits = np.zeros(LONGEST_LEAD)
    for each in series:
        y, x = changes(each.records[0].y[:, 0]), changes(each.records[0].x[:, column])
        for lag in range(1, min(LONGEST_LEAD, len(y) // 4) + 1):
            fits[lag - 1] += len(y) * (y[lag:] @ x[:-lag]) ** 2
    return int(fits.argmax()) + 1
