"""The options that say how a file and its columns are to be understood."""

import codecs
import re
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from quorumcast.basics.option_types import LISTED, NUMERIC, Name, Names, Options
from quorumcast.data.time.frequency import parse_frequency

MAX_EXCLUDED = 10_000


def _known_frequency(text: str) -> str:
    parse_frequency(text)
    return text


def _known_encoding(name: str) -> str:
    from charset_normalizer.utils import iana_name

    try:
        return iana_name(codecs.lookup(name).name.removesuffix("-sig"))
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a known text encoding") from None


def _each_word(entries: tuple[str, ...]) -> tuple[str, ...]:
    """A list may be typed with commas, as long as that splits no number such as -99,9."""
    words = (word.strip() for entry in entries for word in re.split(r"(?<!\d),|,(?!\d)", entry))
    return tuple(dict.fromkeys(filter(None, [*entries, *words])))


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"unknown zone {name!r}; write it as in Europe/Berlin or UTC") from None
    return name


Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Zone = Annotated[Name, AfterValidator(_known_zone)]


class ColumnOptions(Options):
    """Which column is which, and how its rows are spaced."""

    target: Name | Annotated[Names, Field(min_length=1)] | None = Field(
        default=None,
        description="The column to forecast, or several outputs of one plant. Default: `y`.",
    )
    time_col: Name | None = Field(
        default=None, description="The column of times, or `none` for row order. Default: `ds`."
    )
    id_col: Name | Annotated[Names, Field(min_length=1)] | None = Field(
        default=None,
        description="The column that names each row's series, or several, which are joined by `/` "
        "and are static inputs. Default: `unique_id`.",
    )
    exclude: Annotated[tuple[Name | int, ...], Field(max_length=MAX_EXCLUDED), LISTED] = Field(
        default=(), description="The ids of series to leave out, such as a row of totals."
    )
    experiment_col: Name | None = Field(
        default=None, description="A column that separates several records of one plant."
    )
    inputs: Names = Field(
        default=(),
        description="Numbers or text, known over the horizon; act in their own row and later.",
    )
    controls: Names = Field(
        default=(), description="Chosen over the horizon; act from the next row on."
    )
    past_inputs: Names = Field(
        default=(), description="Unknown over the horizon; act from the next row."
    )
    static_inputs: Names = Field(
        default=(), description="Numbers or text that describe a series and do not change."
    )
    timezone: Zone | None = Field(
        default=None,
        description="The zone of times written without an offset, such as `Europe/Berlin`.",
    )
    freq: Annotated[str, Field(max_length=20), AfterValidator(_known_frequency)] | None = Field(
        default=None,
        description="The time step, such as `15min`, `h`, `B` or `ME`. Default: from `ds`.",
    )
    resample: Literal["mean", "sum", "last"] | None = Field(
        default=None,
        description="Combine the rows within each step of `freq`: for irregular times.",
    )
    absent: Literal["missing", "zero"] | None = Field(
        default=None,
        description="What a step without a row means: `zero`, as in a list of sales, or `missing`. "
        "Default: from the data.",
    )
    missing_codes: bool = Field(
        default=True, description="Take codes such as -9999 as missing, where they stand apart."
    )


class ReadOptions(Options):
    """Settles what a file leaves ambiguous. Each is found from the file when absent."""

    delimiter: Literal[",", ";", "\t", "|", " "] | None = Field(
        default=None, description="The character between cells."
    )
    decimal: Decimal | None = Field(default=None, description="The decimal mark.")
    date_order: DateOrder | None = Field(
        default=None, description="The order of day, month and year in dates such as 01/02/03."
    )
    header_row: Annotated[int, Field(ge=0, le=1000), NUMERIC] | None = Field(
        default=None,
        description="The line of the column names, counted from 1; 0 if there is none.",
    )
    sheet: Name | None = Field(default=None, description="The sheet of a workbook.")
    encoding: Annotated[str, Field(max_length=40), AfterValidator(_known_encoding)] | None = Field(
        default=None, description="The text encoding, if not Unicode or `cp1252`: `cp1251`, say."
    )
    missing: Annotated[Names, AfterValidator(_each_word)] = Field(
        default=(), description="More cell values that mean a missing value."
    )
