"""Every option with its default and range. The HTTP schemas subclass these."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from quorumcast.committee.recipe import Combining, ComponentRule, Decay, Estimate, Preset, Pruning
from quorumcast.errors import InvalidOption
from quorumcast.time.frequency import parse_frequency

MAX_HORIZON = 10_000
MAX_PATHS = 10_000
MAX_WINDOWS = 1_000
MAX_COLUMNS_PER_ROLE = 200
MAX_NAME_LENGTH = 200


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(sorted(set(values)))


def _known_frequency(text: str) -> str:
    parse_frequency(text)
    return text


_NUMBER = BeforeValidator(_no_boolean)
_LIST = BeforeValidator(_listed)

Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON), _NUMBER]
Season = Annotated[int, Field(ge=1, le=100_000), _NUMBER]
Number = Annotated[float, _NUMBER]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_COLUMNS_PER_ROLE), _LIST]
Level = Annotated[float, Field(gt=0, lt=100), _NUMBER]
Levels = Annotated[tuple[Level, ...], Field(max_length=50), _LIST, AfterValidator(_ascending)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Probabilities = Annotated[
    tuple[Probability, ...], Field(max_length=199), _LIST, AfterValidator(_ascending)
]


class Options(BaseModel):
    """A frozen set of options that refuses unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, where None means the default. Raises InvalidOption."""
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None})
        except ValidationError as error:
            raise InvalidOption(cls._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors(include_input=False)[0]
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            message = f"unknown option; the options are {', '.join(cls.model_fields)}"
        return f"{first['loc'][0]}: {message}" if first["loc"] else message


class ColumnOptions(Options):
    """Which column is which, and how its rows are spaced."""

    target: Name | Annotated[Names, Field(min_length=1)] | None = Field(
        default=None,
        description="The column to forecast, or several outputs of one plant. Default: `y`.",
    )
    time_col: Name | None = Field(default=None, description="The column of times. Default: `ds`.")
    id_col: Name | None = Field(
        default=None, description="The column that names each row's series. Default: `unique_id`."
    )
    experiment_col: Name | None = Field(
        default=None, description="A column that separates several records of one plant."
    )
    inputs: Names = Field(
        default=(), description="Known over the horizon; act in their own row and later."
    )
    controls: Names = Field(
        default=(), description="Chosen over the horizon; act from the next row on."
    )
    past_inputs: Names = Field(
        default=(), description="Unknown over the horizon; act from the next row."
    )
    freq: Annotated[str, Field(max_length=20), AfterValidator(_known_frequency)] | None = Field(
        default=None,
        description="The time step, such as `15min`, `h`, `B` or `ME`. Default: from `ds`.",
    )
    resample: Literal["mean", "sum", "last"] | None = Field(
        default=None,
        description="Combine the rows within each step of `freq`: for irregular times.",
    )


class FitOptions(ColumnOptions):
    """What to learn from a table."""

    horizon: Horizon = Field(description="The number of steps ahead to train for.")
    season_length: Season | Annotated[tuple[Season, ...], Field(max_length=4)] | None = Field(
        default=None,
        description="Steps per season: a number or a list, 1 for none. Default: found.",
    )
    preset: Preset = Field(default="default", description="How much work goes into the committee.")
    seed: Annotated[int, Field(ge=0, lt=2**32), _NUMBER] = Field(
        default=0, description="The same data, options and seed give the same model."
    )
    floor: Number | Literal["none"] | None = Field(
        default=None,
        description="The lowest possible value. Default: zero for a target that was never "
        "negative; `none` lifts that.",
    )
    cap: Number | None = Field(default=None, description="The highest possible value.")
    generalisation: Estimate | None = Field(
        default=None, description="How the error on new data is estimated. Default: the preset's."
    )
    components: ComponentRule | None = Field(
        default=None, description="How principal components are chosen. Default: the preset's."
    )
    pruning: Pruning | None = Field(
        default=None, description="How weights are removed. Default: the preset's."
    )
    decay: Decay | None = Field(
        default=None, description="How weight decay is set. Default: the preset's."
    )
    combiner: Combining | None = Field(
        default=None, description="How the members' forecasts are combined. Default: the preset's."
    )
    input_noise: Annotated[float, Field(ge=0, le=1), _NUMBER] | None = Field(
        default=None, description="Noise added to training inputs, in standard deviations."
    )

    @model_validator(mode="after")
    def _floor_is_below_cap(self) -> Self:
        if isinstance(self.floor, float) and self.cap is not None and self.floor >= self.cap:
            raise ValueError(f"floor ({self.floor:g}) must be below cap ({self.cap:g})")
        return self


class _AheadOptions(Options):
    horizon: Horizon | None = Field(
        default=None, description="Steps ahead. Default: the trained horizon."
    )
    level: Levels = Field(default=(80.0, 95.0), description="The intervals' coverage, in percent.")


class ForecastOptions(_AheadOptions):
    """What a forecast holds."""

    quantiles: Probabilities = Field(default=(), description="Adds columns such as `q-0.025`.")
    mean: bool = Field(default=False, description="Adds a `mean` column, which is the one to sum.")
    paths: Annotated[int, Field(ge=0, le=MAX_PATHS), _NUMBER] = Field(
        default=0, description="The number of joint sample paths to draw."
    )
    unique_id: Annotated[tuple[str | int, ...], Field(min_length=1), _LIST] | None = Field(
        default=None, description="The series to forecast. Default: all."
    )

    def values_per_series(self, trained: FitOptions, n_targets: int) -> int:
        """About how many values the forecast of one series holds."""
        width = 4 + 2 * len(self.level) + len(self.quantiles) + self.paths
        return (self.horizon or trained.horizon) * n_targets * width


class BacktestOptions(_AheadOptions):
    """Which past windows to forecast and score."""

    n_windows: Annotated[int, Field(ge=1, le=MAX_WINDOWS), _NUMBER] = Field(
        default=3, description="The number of cutoffs. The last window ends with the data."
    )
    step_size: Horizon | None = Field(
        default=None, description="Steps between cutoffs. Default: the horizon."
    )
    refit: bool = Field(default=True, description="Train at every cutoff, or only at the first.")


class ReadOptions(Options):
    """Settles what a file leaves ambiguous. Each is found from the file when absent."""

    delimiter: Literal[",", ";", "\t", "|", " "] | None = Field(
        default=None, description="The character between cells."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order of day, month and year in dates such as 01/02/03."
    )
    header_row: Annotated[int, Field(ge=0, le=1000), _NUMBER] | None = Field(
        default=None,
        description="The line of the column names, counted from 1; 0 if there is none.",
    )
    sheet: Name | None = Field(default=None, description="The sheet of a workbook.")
    encoding: Annotated[str, Field(max_length=40)] = Field(
        "utf-8", description="The text encoding, such as `cp1252` or `utf-16`."
    )
    missing: Names = Field(default=(), description="More cell values that mean a missing value.")
