"""The list of commands, and what a person sees when one fails."""

import sys
from typing import Annotated

from typer import Exit, Option, Typer

from quorumcast.errors import QuorumcastError
from quorumcast_service.cli import changes, files, pretrained, published, remote, servers
from quorumcast_service.cli.terminal import say

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for panel, commands in {
    "Forecast a file": (files.forecast, files.backtest, files.preview),
    "Use a server": (
        remote.train,
        changes.append,
        changes.remove,
        changes.retire,
        changes.changes,
        changes.undo,
        published.published,
        remote.accuracy,
        remote.list_,
        remote.export,
        remote.trial,
    ),
    "Run the service": (servers.serve, servers.api, servers.worker, pretrained.pretrained),
}.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"quorumcast {version('quorumcast')}")
        raise Exit


@app.callback()
def _introduce(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Forecasts from committees of small neural networks.

    \b
    quorumcast forecast sales.csv --horizon 12 --plot sales.png
    quorumcast serve
    """


def run() -> None:
    """Run the command that the arguments name."""
    try:
        app(prog_name="quorumcast")
    except QuorumcastError as error:
        say("error", str(error))
        sys.exit(1)
    except OSError as error:
        say("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
