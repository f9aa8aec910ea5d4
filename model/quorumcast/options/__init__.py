"""The options of fits, forecasts and backtests. The HTTP schemas subclass these."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from quorumcast.basics.option_types import (
    LISTED,
    NUMERIC,
    DeadTimes,
    Horizon,
    Levels,
    Name,
    Names,
    Number,
    Options,
    Probabilities,
    Season,
)
from quorumcast.data.options import ColumnOptions

MAX_PATHS = 10_000
MAX_WINDOWS = 1_000
MAX_LEVELS = 16
GRAND_TOTAL = "total"
# For the size of a forecast: the columns of keys and `yhat`, those that explain it beside the
# inputs' effects, and how many the paths that are drawn for sums count as.
_FIXED_COLUMNS, _EXPLAINING_COLUMNS, _SUMMING_COLUMNS = 4, 6, 10
Preset = Literal["fast", "default", "best", "paper"]
Estimate = Literal["aic", "fpe", "mdl", "split", "kfold", "bootstrap", "resample"]
ComponentRule = Literal["all", "variance", "mean_eigenvalue", "scree", "t", "chi2", "f"]
Pruning = Literal["none", "elimination", "obd", "obs"]
Decay = Literal["none", "fixed", "evidence"]
Combining = Literal["mean", "convex", "covariance", "evidence", "network"]
SumOver = int | Literal["W", "M", "Q", "Y"]


def _as_columns(level: Any) -> Any:
    if not isinstance(level, str):
        return level
    return () if level == GRAND_TOTAL else level.split("/")


def _as_period(period: Any) -> Any:
    """Any other text is refused in one sentence, and not once for each kind of period."""
    if not isinstance(period, str) or period.isdecimal():
        return period
    if period.upper() not in ("W", "M", "Q", "Y"):
        raise ValueError(f"must be a number of steps, or W, M, Q or Y, and not {period!r}")
    return period.upper()


_Period = Annotated[Horizon | Literal["W", "M", "Q", "Y"], BeforeValidator(_as_period)]
_Level = Annotated[Names, BeforeValidator(_as_columns)]


class FitOptions(ColumnOptions):
    """What to learn from a table."""

    horizon: Horizon = Field(description="The number of steps ahead to train for.")
    season_length: Season | Annotated[tuple[Season, ...], Field(max_length=4)] | None = Field(
        default=None,
        description="Steps per season: a number or a list, 1 for none. Default: found.",
    )
    holidays: Name | None = Field(
        default=None,
        description="A country or subdivision whose public holidays apply, such as `DE` or "
        "`US-NY`; or a static input that holds one for each series.",
    )
    hierarchy: Annotated[tuple[_Level, ...], Field(max_length=MAX_LEVELS), LISTED] = Field(
        default=(),
        description="Levels of totals, which are forecast with the series and add up. Each is a "
        "list of columns that describe a series, or text: `total`, `region`, `region/kind`.",
    )
    shared: bool = Field(
        default=True,
        description="Whether forecasters may learn from all series and from the calendar. `false` "
        "fits each series alone.",
    )
    pretrained: bool = Field(
        default=False,
        description="Adds the pretrained model Chronos-2 to the committee. It needs the extra "
        "`quorumcast[pretrained]`.",
    )
    dead_time: DeadTimes | None = Field(
        default=None,
        description="For some inputs or controls: the rows that pass before they act, beyond the "
        "one that a control always takes. Default: found.",
    )
    sample_every: DeadTimes | None = Field(
        default=None,
        description="For targets from a slow analyser: the rows between two samples, such as "
        '`{"quality": 20}`. Default: found.',
    )
    integrating: Names | None = Field(
        default=None,
        description="The targets that never settle unaided, such as a level. Default: found.",
    )
    preset: Preset = Field(default="default", description="How much work goes into the committee.")
    seed: Annotated[int, Field(ge=0, lt=2**32), NUMERIC] = Field(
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
    input_noise: Annotated[float, Field(ge=0, le=1), NUMERIC] | None = Field(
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
    sum_over: _Period | None = Field(
        default=None,
        description="Gives a row for each sum of steps: a count such as 4, or `W`, `M`, `Q` or `Y` "
        "for each week, month, quarter or year. A period that has begun includes its stored rows.",
    )
    explain: bool = Field(
        default=False,
        description="Adds `baseline` and a column `effect-NAME` for each input, season and the "
        "holidays. They sum to `yhat`.",
    )
    paths: Annotated[int, Field(ge=0, le=MAX_PATHS), NUMERIC] = Field(
        default=0, description="The number of joint sample paths to draw."
    )
    unique_id: Annotated[tuple[str | int, ...], Field(min_length=1), LISTED] | None = Field(
        default=None, description="The series to forecast. Default: all."
    )

    @model_validator(mode="after")
    def _horizon_holds_a_sum(self) -> Self:
        if isinstance(self.sum_over, int) and self.sum_over > (self.horizon or self.sum_over):
            raise ValueError(f"sum_over ({self.sum_over}) exceeds the horizon ({self.horizon})")
        return self

    def n_steps(self, trained: FitOptions) -> int:
        """The steps to forecast. The trained horizon is lengthened to hold one whole sum."""
        least = self.sum_over if isinstance(self.sum_over, int) else 1
        return self.horizon or max(trained.horizon, least)

    def values_per_series(self, trained: FitOptions, n_targets: int) -> int:
        """About how many values the forecast of one series holds."""
        width = _FIXED_COLUMNS + 2 * len(self.level) + len(self.quantiles) + self.paths
        width += self.explain * (_EXPLAINING_COLUMNS + 2 * len(trained.inputs + trained.controls))
        width += _SUMMING_COLUMNS * bool(self.sum_over)
        return self.n_steps(trained) * n_targets * width


class BacktestOptions(_AheadOptions):
    """Which past windows to forecast and score."""

    n_windows: Annotated[int, Field(ge=1, le=MAX_WINDOWS), NUMERIC] = Field(
        default=3, description="The number of cutoffs. The last window ends with the data."
    )
    step_size: Horizon | None = Field(
        default=None, description="Steps between cutoffs. Default: the horizon."
    )
    refit: bool = Field(default=True, description="Train at every cutoff, or only at the first.")
