"""A model's series after changes to its rows.

A trained series keeps its committee. A newcomer, which came after training, gets a provisional
one: a quick fit that is made again whenever its rows change.
"""

from collections.abc import Callable, Mapping
from functools import cache

from quorumcast.data.appending import append_rows
from quorumcast.data.changes import Change, PlannedChange, follow
from quorumcast.data.patches import Patch, patched
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.data.table_end import TableEnd, end_of
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.batch import fit_newcomers
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.structure import misfit
from quorumcast.options.header import Header


def plan_append(
    stored: Mapping[str, Series],
    header: Header,
    data: Data,
    allow_gap: bool = False,
    table_end: Callable[[], TableEnd] | None = None,
) -> PlannedChange:
    """What appending `data` would change, without the new series that cannot be forecast."""
    layout = header.layout
    table_end = table_end or cache(lambda: TableEnd.of(map(end_of, stored.values())))

    def check_new(patches: Mapping[str, Patch]) -> dict[str, QuorumcastError]:
        n_targets, zero = len(layout.roles.targets), layout.absent_is_zero
        new = [each for own in patches.values() if (each := patched(None, own, n_targets, zero))]
        refusals = {
            series.key: why
            for series, why in zip(new, fit_newcomers(new, header), strict=True)
            if isinstance(why, QuorumcastError)
        }
        if header.options.hierarchy:
            like = stored[next(iter(stored))]
            refusals |= {each.key: why for each in new if (why := misfit(each, like, header))}
        for refusal in refusals.values():
            refusal.args = (f"it is new, and cannot be forecast: {refusal}",)
        return refusals

    return append_rows(stored, table_end, layout, header.options, data, allow_gap, check_new)


def after_change(
    stored: Mapping[str, FittedSeries],
    change: Change,
    header: Header,
    shared: Shared | None,
) -> dict[str, FittedSeries]:
    """Every series of the changed model, with new ones last."""
    before = {key: fitted.series for key, fitted in stored.items()}
    changed = {key: follow(key, before.get(key), [change], header.layout) for key in change.patches}
    after = {key: series for key, series in (before | changed).items() if series}
    if header.layout.absent_is_zero and changed:
        end = TableEnd.of(map(end_of, after.values()))
        after = {key: end.extended(series) for key, series in after.items()}
    result = {key: stored[key] for key in after if key in stored}
    unfitted = []
    for key, series in after.items():
        if key not in stored or (series is not before[key] and stored[key].provisional):
            unfitted.append(series)
        elif series is not before[key]:
            result[key] = stored[key].with_series(series)
    for series, outcome in zip(unfitted, fit_newcomers(unfitted, header, shared), strict=True):
        if isinstance(outcome, QuorumcastError):
            raise outcome
        result[series.key] = outcome
    return result
