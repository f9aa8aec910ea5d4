"""The commands that change a stored model's rows, list those changes and undo them."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from quorumcast.data.options import ReadOptions
from quorumcast_service.cli.flags import given, with_flags
from quorumcast_service.cli.remote import ApiKey, Name, Upload, Url, connect, list_rows
from quorumcast_service.cli.terminal import report, say

if TYPE_CHECKING:
    from quorumcast.client import RemoteModel

DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")]


@with_flags(ReadOptions)
def append(
    name: Name,
    file: Upload,
    allow_gap: Annotated[
        bool, Option("--allow-gap", help="Confirm rows with odd dates, such as after a long gap.")
    ] = False,
    dry_run: DryRun = False,
    url: Url = None,
    api_key: ApiKey = None,
    **flags: Any,
) -> None:
    """Add new or corrected observations, and new series, to a model, with no refit.

    \b
    quorumcast append sales last-week.csv --dry-run
    quorumcast append sales last-week.csv
    """
    model, reading = connect(url, api_key).model(name), given(flags, ReadOptions)
    _tell(model.append(file, allow_gap=allow_gap, dry_run=dry_run, **reading), dry_run)


def remove(
    name: Name,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="The series, if there are several.")
    ] = None,
    start: Annotated[str | None, Option("--from", help="The first time to remove.")] = None,
    end: Annotated[str | None, Option("--to", help="The last time to remove.")] = None,
    dry_run: DryRun = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Remove rows from a model's series. Either end may be left open.

    \b
    quorumcast remove sales north --from 2025-01-01
    """
    model = connect(url, api_key).model(name)
    _tell(model.remove(ids or None, start=start, end=end, dry_run=dry_run), dry_run)


def retire(
    name: Name,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The series.")],
    dry_run: DryRun = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Take series out of a model, with their rows.

    \b
    quorumcast retire sales north south
    """
    _tell(connect(url, api_key).model(name).retire(ids, dry_run=dry_run), dry_run)


def _tell(changed: "RemoteModel", dry_run: bool) -> None:
    report(changed.notices)
    if (change := changed.change) is None:
        return
    done = {
        "append": f"rows added: {change.added:,}, rows corrected: {change.corrected:,}, "
        f"new series: {len(change.new_series):,}",
        "remove": f"rows removed: {change.removed:,}",
        "retire": f"series retired: {change.removed:,}",
    }[change.kind]
    span = "" if change.start is None else f", from {change.start} to {change.end}"
    kind = "dry run" if dry_run else "note" if change.id is None else f"change {change.id}"
    say(kind, done + span)


def changes(name: Name, url: Url = None, api_key: ApiKey = None) -> None:
    """List a model's appends, removals and retirements, newest first. Writes CSV in a pipe.

    \b
    quorumcast changes sales
    """
    names = "id created_at kind series added corrected removed start end undone undoable"
    list_rows(connect(url, api_key).model(name).changes(), names)


def undo(
    name: Name,
    change: Annotated[int, Argument(metavar="ID", help="As `quorumcast changes` lists it.")],
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Take back an append, a removal or a retirement. Later changes stay.

    \b
    quorumcast undo sales 12
    """
    connect(url, api_key).model(name).undo(change)
    say("note", f"change {change} is undone")
