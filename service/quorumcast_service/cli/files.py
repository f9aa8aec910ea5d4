"""The commands that work on a file, with no server."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import quorumcast
from quorumcast.data.options import ColumnOptions, ReadOptions
from quorumcast.errors import InvalidData, InvalidOption, QuorumcastError
from quorumcast.options import BacktestOptions, FitOptions, ForecastOptions
from quorumcast_service.cli.flags import given, with_flags
from quorumcast_service.cli.remote import ApiKey, Url, Version, connect
from quorumcast_service.cli.scores import show_scores
from quorumcast_service.cli.terminal import (
    File,
    Horizon,
    Output,
    progress_bar,
    report,
    say,
    show_table,
    write_table,
)
from quorumcast_worker.cores import usable_cores

if TYPE_CHECKING:
    from quorumcast.client import RemoteModel
    from quorumcast.data.table import Table

Plot = Annotated[Path | None, Option(dir_okay=False, help="Draw a chart: .png, .svg or .pdf.")]
Workers = Annotated[
    int | None, Option(min=1, help="Processes for many series.", show_default="one per core")
]


@with_flags(ForecastOptions, FitOptions, ReadOptions)
def forecast(
    file: Annotated[
        Path | None,
        Argument(metavar="FILE", help="CSV, TSV, Excel or Parquet; with --model, the history."),
    ] = None,
    horizon: Annotated[int | None, Option(help="The number of steps ahead.")] = None,
    future: Annotated[Path | None, Option(help="A file of the inputs for those steps.")] = None,
    output: Output = None,
    plot: Plot = None,
    save: Annotated[
        Path | None, Option(dir_okay=False, help="Keep the model: a .qcm file.")
    ] = None,
    workers: Workers = None,
    model: Annotated[
        str | None, Option(help="Use a trained model: its name on a server, or a .qcm file.")
    ] = None,
    publish: Annotated[
        bool, Option("--publish", help="Have the server keep the forecast, and score it later.")
    ] = False,
    version: Version = None,
    url: Url = None,
    api_key: ApiKey = None,
    **flags: Any,
) -> None:
    """Train on FILE and forecast, or forecast with a trained model. Writes CSV.

    \b
    quorumcast forecast sales.csv --horizon 12 --plot sales.png
    quorumcast forecast shops.xlsx --horizon 28 --target units --id-col shop
    quorumcast forecast load.csv --horizon 48 --inputs temp --future weather.csv
    quorumcast forecast --model sales --url http://127.0.0.1:8000
    """
    asked = given(flags, ForecastOptions)
    ForecastOptions.of(asked | {"horizon": horizon})
    _check_destinations([output, save], plot, [file, future])
    if publish:
        if model is None or model.endswith(".qcm"):
            raise InvalidOption("--publish needs a --model that is on a server")
        asked["publish"] = True
    table, ahead = (_read(path, flags) if path else None for path in (file, future))
    trained: quorumcast.Model | RemoteModel
    if model is None:
        trained, table = _fit(table, horizon, ahead, workers, flags), None
    elif unused := given(flags, FitOptions):
        raise InvalidOption(f"{next(iter(unused))}: is for training, and --model is trained")
    elif model.endswith(".qcm"):
        trained = quorumcast.load(model)
    else:
        trained = connect(url, api_key).model(model, version)
    if save:
        trained.save(save)
    result = trained.forecast(horizon, history=table, future=ahead, **asked)
    report(result.notices)
    if result.published:
        say("note", f"published as forecast {result.published['id']}")
    write_table(result.table, output)
    if plot:
        from quorumcast.plotting import MAX_PANELS

        ids = list(dict.fromkeys(result.table.get("unique_id", ())))[:MAX_PANELS] or None
        quorumcast.plot(result, trained.history(ids) if table is None else None, plot)


def _fit(
    table: "Table | None",
    horizon: int | None,
    future: "Table | None",
    workers: int | None,
    flags: Mapping[str, Any],
) -> "quorumcast.Model":
    if table is None:
        raise InvalidOption("give a FILE to train on, or a trained --model")
    if horizon is None:
        raise InvalidOption("say how many steps to forecast, as in --horizon 12")
    options = given(flags, FitOptions)
    if future is None and options.keys() & {"inputs", "controls"}:
        _check_plan(table, FitOptions.of(options | {"horizon": horizon}))
    with progress_bar("Training") as progress:
        model = quorumcast.fit(
            table, horizon, progress=progress, workers=_cores(workers), **options
        )
    report(model.notices)
    return model


def _check_plan(table: "Table", options: FitOptions) -> None:
    """With no `future`, the inputs for the steps ahead must stand in the file's last rows."""
    from quorumcast.data.dataset import prepare
    from quorumcast.data.future import Future

    found = prepare(table, options)
    plans = Future(None, found.layout, options, found.layout.roles.known, [])
    outcomes = plans.after_each(found.series, options.horizon)
    refusals = [outcome for outcome in outcomes if isinstance(outcome, QuorumcastError)]
    if len(refusals) == len(outcomes):
        raise refusals[0]


@with_flags(BacktestOptions, FitOptions, ReadOptions)
def backtest(
    file: File,
    horizon: Horizon,
    output: Output = None,
    by_series: Annotated[
        Path | None, Option(dir_okay=False, help="Write each series' scores here, by MASE.")
    ] = None,
    plot: Plot = None,
    workers: Workers = None,
    **flags: Any,
) -> None:
    """Forecast from past cutoffs of FILE. Writes the rows as CSV, and shows the scores.

    \b
    quorumcast backtest sales.csv --horizon 12 --n-windows 5 -o rows.csv
    """
    _check_destinations([output, by_series], plot, [file])
    table, options = _read(file, flags), given(flags, FitOptions) | given(flags, BacktestOptions)
    with progress_bar("Backtesting") as progress:
        result = quorumcast.backtest(
            table, horizon, progress=progress, workers=_cores(workers), **options
        )
    report(result.notices)
    write_table(result.table, output)
    if by_series:
        write_table(result.by_series, by_series)
    windows = result.windows
    say("note", f"scored from {min(windows['start'])} to {max(windows['end'])}")
    show_scores(result.metrics, result.by_series)
    if plot:
        quorumcast.plot(result, path=plot)


@with_flags(ColumnOptions, ReadOptions)
def preview(file: File, **flags: Any) -> None:
    """Show how FILE is understood: its columns, their roles and its series.

    \b
    quorumcast preview sales.xlsx --sheet 2024
    """
    from quorumcast.fitting.previewing import preview_fit

    seen = preview_fit(_read(file, flags), ColumnOptions.of(given(flags, ColumnOptions)))
    print(f"{seen.n_rows} rows;", ", ".join(f"{k} {v!r}" for k, v in seen.source.items()), "\n")
    columns = [vars(each) | {"cells": " | ".join(each.cells[:3])} for each in seen.columns]
    for rows in filter(None, (columns, list(map(vars, seen.series)))):
        show_table({name: [row[name] for row in rows] for name in rows[0]})
        print()
    report(seen.notices)
    if seen.problem:
        raise InvalidData(seen.problem)


def _read(path: Path, flags: Mapping[str, Any]) -> "Table":
    source = sys.stdin.buffer.read() if str(path) == "-" else path
    return quorumcast.read_table(source, **given(flags, ReadOptions))


def _cores(workers: int | None) -> int:
    return workers or usable_cores()


def _check_destinations(
    written: list[Path | None], plot: Path | None, read: list[Path | None]
) -> None:
    """Refuse before training what would fail after it, or would overwrite the data."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidOption(f"cannot draw {plot}: the name must end in .png, .svg or .pdf")
    taken = {path.resolve() for path in read if path}
    for path in filter(None, [*written, plot]):
        if not path.parent.is_dir():
            raise InvalidOption(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in taken:
            raise InvalidOption(f"cannot write {path}: this command already uses that file")
        taken.add(path.resolve())
