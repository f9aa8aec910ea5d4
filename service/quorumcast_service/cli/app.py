"""The list of commands."""

from typer import Typer

from quorumcast_service.cli import servers

app = Typer(name="quorumcast", no_args_is_help=True, pretty_exceptions_enable=False)
for command in (servers.serve, servers.api, servers.worker):
    app.command(rich_help_panel="Run the service")(command)


def run() -> None:
    """Run the command that the arguments name."""
    app(prog_name="quorumcast")
