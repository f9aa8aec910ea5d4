"""The public holidays among a series' rows and its steps ahead, by name."""

from quorumcast.data.series import Series
from quorumcast.data.table import Columns
from quorumcast.data.time.almanac import holiday_names
from quorumcast.options.header import Header


def holidays_of(series: Series, header: Header, last: int | None, horizon: int) -> Columns:
    """The `ds` and `name` of each row that holds one: of the `last` rows, and `horizon` more."""
    first = max(series.length - (last or series.length), 0)
    count = series.length + horizon - first
    names = _names(series, header, first, count)
    times = series.times(first, count) or [] if names else []
    return {"ds": [times[row] for row in names], "name": list(names.values())}


def holidays_ahead(header: Header, series: Series, horizon: int) -> list[int]:
    """Which of the days or shorter steps after a series, counted from 0, are public holidays."""
    step = series.calendar.frequency if series.calendar else None
    if step is None or not (step.unit == "clock" or (step.unit, step.count) == ("day", 1)):
        return []
    return list(_names(series, header, series.length, horizon))


def _names(series: Series, header: Header, first: int, count: int) -> dict[int, str]:
    layout, country, calendar = header.layout, header.options.holidays, series.calendar
    if layout.holidays_col:
        own = series.static[layout.static_cols.index(layout.holidays_col)]
        country = str(own) if own else None
    if not (country and calendar and calendar.dated):
        return {}
    return holiday_names(calendar, series.start + first, count, country)
