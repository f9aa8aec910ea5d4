"""The command that reads a model's published forecasts."""

from typing import Annotated

from typer import Argument

from quorumcast.errors import InvalidOption
from quorumcast_service.cli.remote import ApiKey, Name, Url, connect, list_rows
from quorumcast_service.cli.terminal import Output, report, write_table


def published(
    name: Name,
    which: Annotated[
        str | None, Argument(metavar="[ID|latest]", help="Write this forecast, and not the list.")
    ] = None,
    output: Output = None,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the forecasts that `forecast --publish` has kept, or write one as it was given.

    \b
    quorumcast published sales
    quorumcast published sales latest -o forecast.csv
    """
    model = connect(url, api_key).model(name)
    if which is None and output is None:
        return list_rows(model.forecasts(), "id created_at version series start end expires_at")
    if which not in (None, "latest") and not which.isdecimal():
        raise InvalidOption(f"name a published forecast by its id or as latest, not as {which!r}")
    forecast = model.published(int(which) if which and which.isdecimal() else None)
    report(forecast.notices)
    return write_table(forecast.table, output)
