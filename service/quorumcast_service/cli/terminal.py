"""Results go to standard output or a file; progress, notices and errors to standard error."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from quorumcast.basics.notices import Notice
from quorumcast.basics.progress import Progress
from quorumcast_service.cli.flags import as_flags

NOTICES_PER_CODE = 5

File = Annotated[
    Path, Argument(help="CSV, TSV, Excel or Parquet; - is standard input.", metavar="FILE")
]
Horizon = Annotated[int, Option(help="The number of steps ahead.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", dir_okay=False, help="Write the table to a .csv, .xlsx or .parquet."),
]


def say(kind: str, message: str) -> None:
    """Print one line on standard error, with any control characters from a file escaped."""
    print(f"{kind}: {_printable(as_flags(message))}", file=sys.stderr)


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def report(notices: Iterable[Notice]) -> None:
    """Print notices, and only a count of those that repeat over many series."""
    from quorumcast.data.isolation import SKIPPED

    counts = Counter[str]()
    for notice in dict.fromkeys(notices):
        counts[notice.code] += notice.code != SKIPPED  # Every series left out is named.
        if counts[notice.code] <= NOTICES_PER_CODE:
            named = notice.unique_id is None or notice.code == SKIPPED
            say(
                "note",
                notice.message if named else f"series {notice.unique_id!r}: {notice.message}",
            )
    for code, count in counts.items():
        if count > NOTICES_PER_CODE:
            say("note", f"{count - NOTICES_PER_CODE} more of the kind {code}")


@contextmanager
def progress_bar(label: str) -> Iterator[Progress | None]:
    """A bar on a terminal, and nothing in a pipe."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def write_table(table: dict[str, list[Any]], output: Path | None = None) -> None:
    """CSV on standard output, or a file of the format that its suffix names."""
    from quorumcast.data.files.spreadsheets import to_spreadsheet_csv, to_xlsx
    from quorumcast.data.files.writing import to_csv, to_parquet

    if output is None:
        sys.stdout.buffer.write(to_csv(table))
        sys.stdout.buffer.flush()
    else:
        writers = {".parquet": to_parquet, ".xlsx": to_xlsx}
        output.write_bytes(writers.get(output.suffix.lower(), to_spreadsheet_csv)(table))


def show_table(table: dict[str, list[Any]], *, stderr: bool = False) -> None:
    """A table for a person to read."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    view = Table(*map(_printable, table), box=box.SIMPLE_HEAD, show_edge=False)
    for row in zip(*table.values(), strict=True):
        view.add_row(*map(_shown, row))
    Console(stderr=stderr, markup=False, emoji=False, highlight=False).print(view)


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return "" if cell is None else _printable(str(cell))
