"""A model's series after changes to its rows.

A trained series keeps its committee. A newcomer, which came after training, gets a quick fit
that is made again whenever its rows change.
"""

from collections.abc import Iterable, Mapping

from quorumcast.data.appending import Appended, append_rows
from quorumcast.data.changes import Change
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.batch import fit_newcomers
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.structure import misfit
from quorumcast.header import Header


def follow(key: str, series: Series | None, changes: Iterable[Change]) -> Series | None:
    """The rows of one series after each change in turn. None while the model has no such series."""
    for change in changes:
        if key in change.keys:
            series = change.apply(key, series)
    return series


def plan_append(
    stored: Mapping[str, Series], header: Header, data: Data, allow_gap: bool = False
) -> Appended:
    """What appending `data` would change, without the new series that cannot be forecast."""
    appended = append_rows(stored, header.layout, header.options, data, allow_gap)
    new = [appended.change.patches[key] for key in appended.new_series]
    outcomes = zip(appended.new_series, fit_newcomers(new, header), strict=True)
    refusals = {key: why for key, why in outcomes if isinstance(why, QuorumcastError)}
    if new and header.options.hierarchy:
        like = stored[next(iter(stored))]
        refusals |= {each.key: why for each in new if (why := misfit(each, like, header))}
    return appended.without(refusals)


def after_change(
    stored: Mapping[str, FittedSeries],
    newcomers: frozenset[str],
    change: Change,
    header: Header,
    shared: Shared | None,
) -> tuple[dict[str, FittedSeries], frozenset[str]]:
    """Every series of the changed model, with new ones last, and the keys of its newcomers."""
    result, unfitted = dict(stored), []
    for key in change.keys:
        before = result.get(key)
        series = change.apply(key, before.series if before else None)
        if series is None:
            result.pop(key, None)
        elif before is None or key in newcomers:
            unfitted.append(series)
        else:
            result[key] = before.with_series(series)
    for series, outcome in zip(unfitted, fit_newcomers(unfitted, header, shared), strict=True):
        if isinstance(outcome, QuorumcastError):
            raise outcome
        result[series.key] = outcome
    return result, frozenset(result).intersection([*newcomers, *(each.key for each in unfitted)])
