"""The public holidays among a series' rows and its steps ahead, by name."""

from quorumcast.data.series import Series
from quorumcast.data.table import Columns
from quorumcast.data.time.almanac import holiday_names
from quorumcast.header import Header


def holidays_of(series: Series, header: Header, last: int | None, horizon: int) -> Columns:
    """The `ds` and `name` of each row that holds one: of the `last` rows, and `horizon` more."""
    layout, country, calendar = header.layout, header.options.holidays, series.calendar
    if layout.holidays_col:
        own = series.static[layout.static_cols.index(layout.holidays_col)]
        country = str(own) if own else None
    first = max(series.length - (last or series.length), 0)
    count = series.length + horizon - first
    if not (country and calendar and calendar.dated):
        return {"ds": [], "name": []}
    names = holiday_names(calendar, series.start + first, count, country)
    times = calendar.labels(series.start + first, count)
    return {"ds": [times[row] for row in names], "name": list(names.values())}
