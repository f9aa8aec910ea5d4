"""Telling the user, before a fit, where the option `holidays` cannot act."""

from collections.abc import Sequence

from quorumcast.basics.notices import Notice
from quorumcast.data.series import Series
from quorumcast.data.time.public_holidays import check_country
from quorumcast.errors import InvalidOption
from quorumcast.forecasters.asking_the_calendar import unknown_holidays
from quorumcast.forecasters.gaussian_process.forecaster import GaussianProcess
from quorumcast.forecasters.networks.forecaster import SharedNetworks
from quorumcast.forecasters.sample import Sample
from quorumcast.options.header import Header

_NOT_SHARED = (
    "it acts through the shared forecasters, which need `shared`, one target, no controls, "
    "a preset other than `paper`, and a series of 8 rows that varies"
)
_NOT_READ = "no forecaster that suits this table reads the holidays of its rows"


def check_holidays(series: Sequence[Series], header: Header) -> None:
    """Refuse a table without dates, and a country without a list of holidays."""
    layout, countries = header.layout, {header.options.holidays}
    if not any(each.calendar and each.calendar.dated for each in series):
        raise InvalidOption("`holidays` needs dates, and the table has none")
    if layout.holidays_col:
        column = layout.static_cols.index(layout.holidays_col)
        countries = {str(each.static[column]) for each in series if each.static[column]}
    for country in sorted(filter(None, countries)):
        check_country(country)


def holiday_notices(sample: Sample | None) -> tuple[Notice, ...]:
    """Why holidays have no effect, or in which of the sample's years they are not known."""
    if sample is None:
        return (Notice("holidays_ignored", f"`holidays` has no effect: {_NOT_SHARED}"),)
    by_networks = sample.is_fine and SharedNetworks.prior_weight(sample)
    if not (by_networks or GaussianProcess.prior_weight(sample)):
        return (Notice("holidays_ignored", f"`holidays` has no effect: {_NOT_READ}"),)
    longest = {
        holidays: each
        for each in sorted(sample.series, key=lambda each: each.length)
        if (holidays := sample.descriptors.holidays_of(each))
    }
    return tuple(
        notice
        for holidays, each in longest.items()
        for notice in unknown_holidays(holidays, each.calendar, each.start, each.length)
    )
