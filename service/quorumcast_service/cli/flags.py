"""The library's options as flags, so that each name, default and description stands once."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Option

from quorumcast.basics.option_types import Options
from quorumcast.data.options import ColumnOptions, ReadOptions
from quorumcast.errors import InvalidOption
from quorumcast.options import BacktestOptions, FitOptions, ForecastOptions

Command = TypeVar("Command", bound=Callable[..., None])

_PANELS: dict[type[Options], str] = {
    ForecastOptions: "Forecast",
    BacktestOptions: "Backtest",
    FitOptions: "Training",
    ColumnOptions: "Columns",
    ReadOptions: "Reading the file",
}
_OWN_FLAGS = ("future", "url", "api_key", "name", "allow_gap")
_NAMES = "|".join({*_OWN_FLAGS, *(name for options in _PANELS for name in options.model_fields)})


def with_flags(*groups: type[Options]) -> Callable[[Command], Command]:
    """Give a command a flag for each field of `groups`. They arrive in its `**flags`."""

    def add(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = {each.name: each for each in own if each.kind != each.VAR_KEYWORD}
        for group in groups:
            for name, field in group.model_fields.items():
                panel = _PANELS[ColumnOptions if name in ColumnOptions.model_fields else group]
                if name != "paths":  # They do not fit in the one table that a command writes.
                    parameters.setdefault(name, _parameter(name, field, panel))
        command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: each.annotation for name, each in parameters.items()}
        return command

    return add


def _parameter(name: str, field: FieldInfo, panel: str) -> inspect.Parameter:
    """One flag. Its value stays text, which the library converts and checks."""
    parts = list(_parts(field.annotation))
    several = any(get_origin(part) is tuple for part in parts)
    by_column = any(get_origin(part) is dict for part in parts)
    kind: Any = bool if bool in parts else list[str] if several or by_column else str
    listed = "NAME=N" if by_column else "A,B"
    choices = [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    text = field.description or ""
    if len(choices) > 2 and all(map(str.isalnum, choices)):
        text += f" One of {', '.join(choices)}."
    if (default := field.default) and kind is not bool:
        shown = ",".join(f"{each:g}" for each in default) if several else default
        text += f" Default: {shown}."
    option = Option(
        help=text,
        rich_help_panel=panel,
        metavar=None if kind is bool else "VALUE" if kind is str else listed,
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def given(flags: Mapping[str, Any], group: type[Options]) -> dict[str, Any]:
    """The flags of one group that were given."""
    chosen = {name: flags.get(name) for name in group.model_fields}
    return {name: _value(name, value) for name, value in chosen.items() if value not in (None, [])}


def _value(name: str, value: Any) -> Any:
    if name == "delimiter" and value in ("tab", r"\t"):
        return "\t"
    if not isinstance(value, list) or name == "missing":
        return value
    # A comma before a space belongs to a name, as in "Sales, net".
    items = [item for text in value for item in re.split(",(?! )", text)]
    if name in ("dead_time", "sample_every"):
        return dict(_named_count(name, item) for item in items)
    return items[0] if len(items) == 1 else items


def _named_count(option: str, text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not (name and count.isdecimal()):
        raise InvalidOption(f"{option}: write a column and its rows, such as u=70, not {text!r}")
    return name, int(count)


def as_flags(message: str) -> str:
    """Spell the options that a message names as they are typed here."""
    message = message.replace("turn `missing_codes` off", "give --no-missing-codes")
    return re.sub(
        f"`({_NAMES})`|^({_NAMES})(?=: )",
        lambda match: "--" + (match[1] or match[2]).replace("_", "-"),
        message,
    )
