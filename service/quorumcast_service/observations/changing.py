"""Changing a model's rows. Each change is worked out with no lock held, then stored at once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from quorumcast.basics.notices import Notice
from quorumcast.data.changes import PlannedChange
from quorumcast.fitting.updating import plan_append
from quorumcast_service.backend import Backend, OpenModel
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.limits import check_limit, count_rows
from quorumcast_service.observations.schemas import AppendRequest, ChangeReply
from quorumcast_service.series_loading import StoredRows
from quorumcast_worker.errors import Overtaken
from quorumcast_worker.store.changes import has_other_lineage
from quorumcast_worker.store.intake import reaches_current, save_change

Planner = Callable[[OpenModel], PlannedChange]

_TRIES = 200  # A change that other requests overtake so often is refused.
# An append of more rows is no light work, since each may be of another series in another block.
_LIGHT_ROWS = 50


def appending(backend: Backend, asked: AppendRequest) -> Planner:
    """Make the planner of an append, which holds it to the server's limits."""
    if count_rows(asked.data) > _LIGHT_ROWS:
        backend.require(Weight.MEDIUM)

    def plan(opened: OpenModel) -> PlannedChange:
        header, stored = opened.version.header, StoredRows(opened.series)
        planned = plan_append(stored, header, asked.data, asked.allow_gap, opened.series.table_end)
        if new := len(planned.summary.new_series):
            check_limit(backend.settings, "max_series", len(stored) + new, "series")
        return planned

    return plan


async def make_change(
    backend: Backend, name: str, version: int | str | None, plan: Planner, dry_run: bool
) -> ChangeReply:
    """Plan a change and, unless this is a dry run, store it. Starts again if it is overtaken."""
    for _ in range(_TRIES):
        with suppress(Overtaken):
            opened = await backend.open_model(name, version)
            return await backend.run_writing(partial(_make, backend, opened, plan, dry_run))
    raise Overtaken


def _make(backend: Backend, opened: OpenModel, plan: Planner, dry_run: bool) -> ChangeReply:
    planned, database, version = plan(opened), backend.database, opened.version
    # Another upload may lack even the rows that this version has already.
    change = planned.sent if has_other_lineage(database, version) else planned.change
    change_id, seen = None, opened.series.revision
    if dry_run or not (change.patches or change.reported):
        is_live = opened.is_current or reaches_current(database, version)
    else:
        summary = planned.summary
        change_id, is_live = save_change(
            database, version, change, summary, seen, opened.is_current
        )
    notices = list(planned.notices)
    if not is_live:
        message = f"version {version.number} is of another upload than the current version"
        notices.append(Notice("not_current", f"{message}, which does not get this change"))
    return ChangeReply(
        **vars(replace(planned.summary, id=change_id)),
        version=version.number,
        revision=change_id or seen,
        dry_run=dry_run,
        reaches_current=is_live,
        notices=notices,
    )
