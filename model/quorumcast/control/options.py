"""The options of `simulate`, `linearize` and `control`. The HTTP schemas subclass these."""

from collections.abc import Collection, Iterable
from typing import Annotated

from pydantic import Field

from quorumcast.data.table import listing
from quorumcast.errors import InvalidOption
from quorumcast.option_types import Horizon, Level, Name, Options

# Products of three such numbers, as in a weighted square, stay finite.
Value = Annotated[float, Field(strict=True, ge=-1e50, le=1e50)]
Size = Annotated[float, Field(strict=True, ge=0, le=1e50)]
Ends = tuple[Value | None, Value | None]


class SeriesOptions(Options):
    """Each of these calls is about one plant."""

    unique_id: str | int | None = Field(
        default=None, description="The series, if the model has several."
    )


class SimulateOptions(SeriesOptions):
    """What a simulation holds."""

    jacobian: bool = Field(
        default=False, description="Adds the derivatives of `yhat` by the rows of `future`."
    )


class LinearizeOptions(SeriesOptions):
    """Where to linearise."""

    steady_state: dict[Name, Value] | None = Field(
        default=None,
        description="A constant value of every input and control, in place of a history. "
        "Values of the targets say where to start looking for the plant's rest.",
    )


class ControlOptions(SeriesOptions):
    """The problem that `control` solves. Every mapping is by column, in the data's units."""

    setpoint: dict[Name, Value | tuple[Value, ...]] = Field(
        default={}, description="For some or all targets: a number, or one value for each step."
    )
    weight: dict[Name, Size] = Field(
        default={}, description="Multiplies a target's squared error. Default: 1."
    )
    bounds: dict[Name, Ends] = Field(
        default={},
        description="A control's range. Default, and for a null end: the trained range.",
    )
    max_move: dict[Name, Size] = Field(
        default={}, description="The largest change of a control in one step. Default: none."
    )
    move_penalty: dict[Name, Size] = Field(
        default={},
        description="Multiplies a control's squared changes. Default: a tenth of the targets' "
        "variance over the control's.",
    )
    output_limits: dict[Name, Ends] = Field(
        default={}, description="Soft limits of a target; null leaves one side open."
    )
    limit_penalty: dict[Name, Size] = Field(
        default={},
        description="Multiplies a target's squared excess over its limits. Default: 1,000 times "
        "the targets' variance over its own.",
    )
    level: Level | None = Field(
        default=None,
        description="Keep the interval of this coverage, in percent, within `output_limits`.",
    )
    horizon: Horizon | None = Field(
        default=None,
        description="The number of moves. Default: the length of a setpoint list, or else the "
        "trained horizon.",
    )
    warm_start: dict[Name, Annotated[tuple[Value, ...], Field(min_length=1)]] = Field(
        default={}, description="The `moves` of the call one step ago, as they were returned."
    )
    offset_window: Annotated[int, Field(strict=True, ge=0, le=1000)] = Field(
        default=20,
        description="The recent rows whose errors estimate a constant disturbance; 0 for none.",
    )
    time_limit: Annotated[float, Field(strict=True, gt=0, le=60)] = Field(
        default=5.0, description="Seconds, after which the best moves so far are returned."
    )


def check_names(option: str, given: Iterable[str], valid: Collection[str], role: str) -> None:
    """Refuse an option that names a column without the `role` that it needs."""
    for name in given:
        if name not in valid:
            raise InvalidOption(
                f"{option}: {name!r} is not among the model's {role}, which are {listing(valid)}"
            )
