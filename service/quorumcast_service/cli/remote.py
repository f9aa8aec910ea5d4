"""The commands that talk to a running server."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import quorumcast
from quorumcast.data.options import ReadOptions
from quorumcast.errors import InvalidOption
from quorumcast.options import FitOptions
from quorumcast_service.cli.flags import given, with_flags
from quorumcast_service.cli.scores import show_scores
from quorumcast_service.cli.terminal import (
    Horizon,
    Output,
    progress_bar,
    report,
    say,
    show_table,
    write_table,
)

_SERVER = "Server"
_NEWEST_JOBS = 50

Url = Annotated[
    str | None,
    Option(help="Default: $QUORUMCAST_URL, or http://127.0.0.1:8000.", rich_help_panel=_SERVER),
]
ApiKey = Annotated[
    str | None, Option(help="Default: $QUORUMCAST_API_KEY.", rich_help_panel=_SERVER)
]
Version = Annotated[
    str | None, Option(help="A version or an alias. Default: current.", rich_help_panel=_SERVER)
]
Controller = Annotated[
    str | None, Option(metavar="JSON", help="The controller's options, as in the HTTP API.")
]
Name = Annotated[str, Argument(metavar="NAME", help="The model's name on the server.")]
Upload = Annotated[Path, Argument(metavar="FILE", help="CSV, TSV, Excel or Parquet.")]


def connect(url: str | None, api_key: str | None) -> "quorumcast.Client":
    """A client that gives up within two seconds: a person is waiting."""
    return quorumcast.Client(url, api_key, retries=3)


@with_flags(FitOptions, ReadOptions)
def train(
    file: Upload,
    horizon: Horizon,
    name: Annotated[str | None, Option(help="The model's name. Default: the file's.")] = None,
    backtest: Annotated[
        bool, Option("--backtest", help="Then backtest it there, with as many windows as fit.")
    ] = False,
    wait: Annotated[bool, Option(help="Wait for the job, or print its id at once.")] = True,
    url: Url = None,
    api_key: ApiKey = None,
    **flags: Any,
) -> None:
    """Train a model on a server, as its next version.

    \b
    quorumcast train sales.csv --name sales --horizon 12
    """
    options = given(flags, FitOptions) | given(flags, ReadOptions)
    options["backtest"] = backtest or None
    job = connect(url, api_key).submit(file, horizon, name=name or file.stem, **options)
    if not wait:
        print(job.id)
        return
    try:
        with progress_bar("Training") as progress:
            job = job.wait(progress)
    except KeyboardInterrupt:
        say("note", f"job {job.id} goes on at the server")
        raise
    report(job.notices)
    if job.backtest:
        say("note", f"job {job.backtest} backtests it")
    print(f"{job.model} version {job.version}")


def accuracy(
    name: Name,
    output: Output = None,
    version: Version = None,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Score a model against what was appended. Writes each series' scores, the worst first.

    \b
    quorumcast accuracy sales -o scores.csv
    """
    live = connect(url, api_key).model(name, version).live_report()
    report(live.notices)
    write_table(live.by_series, output)
    if live.n_scored:
        show_scores(live.metrics, live.by_series)
        kept = f"{live.n_published} published forecasts"
        say("note", f"scored on {kept if live.n_published else 'forecasts made afresh'}")
    else:
        say("note", "nothing to score: no rows were appended since training")


def list_(
    what: Annotated[Literal["models", "jobs"], Argument(metavar="[models|jobs]")] = "models",
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List a server's models, or its newest jobs. Writes CSV in a pipe.

    \b
    quorumcast list
    quorumcast list jobs
    """
    client = connect(url, api_key)
    if what == "models":
        rows, names = client.models(), "name version series horizon preset updated_at"
    else:
        rows = list(map(vars, islice(client.jobs(), _NEWEST_JOBS)))
        names = "id kind model version status progress error"
    list_rows(rows, names)


def list_rows(rows: Sequence[Mapping[str, Any]], names: str) -> None:
    """Some fields of each row: as a table on a terminal, and as CSV in a pipe."""
    table = {name: [row[name] for row in rows] for name in names.split()}
    (show_table if sys.stdout.isatty() else write_table)(table)


def export(
    name: Name,
    output: Annotated[
        Path, Option("--output", "-o", dir_okay=False, help="A .qcm model file, .onnx or .c.")
    ],
    controller: Controller = None,
    version: Version = None,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Download a model: whole, one step of a plant as ONNX, or its controller as C.

    \b
    quorumcast export sales -o sales.qcm
    quorumcast export reactor -o reactor.onnx
    quorumcast export reactor -o controller.c --controller '{"bounds": {"u": [0, 1]}}'
    """
    model, suffix = connect(url, api_key).model(name, version), output.suffix.lower()
    if suffix not in (".qcm", ".onnx", ".c"):
        raise InvalidOption(f"cannot export to {output.name!r}: end the name in .qcm, .onnx or .c")
    if suffix == ".qcm":
        model.save(output)
    else:
        model.export(output, **_options(controller))


def trial(
    name: Name,
    controller: Controller = None,
    version: Version = None,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Run a plant's controller in closed loop on its model, and write the result as JSON.

    \b
    quorumcast trial reactor --controller '{"move_penalty": {"u": 0.1}}'
    """
    result = connect(url, api_key).model(name, version).trial(**_options(controller))
    print(json.dumps(result.to_reply()))
    say(
        "note",
        "the loop settles in every case"
        if result.settles
        else "the loop does not settle in every case",
    )


def _options(text: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(options := json.loads(text or "{}"), dict):
            return options
    raise InvalidOption('--controller must be a JSON object, such as {"horizon": 20}')
