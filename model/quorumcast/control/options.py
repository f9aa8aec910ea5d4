"""The options of the calls on a plant. The HTTP schemas subclass these."""

from collections.abc import Collection, Iterable
from os import PathLike
from pathlib import PurePath
from typing import Annotated, Literal, Self, cast, get_args

from pydantic import Field, ValidationError

from quorumcast.basics.option_types import Horizon, Level, Name, Options
from quorumcast.data.table import listing
from quorumcast.errors import InvalidOption

# Products of three such numbers, as in a weighted square, stay finite.
Value = Annotated[float, Field(strict=True, ge=-1e50, le=1e50)]
Size = Annotated[float, Field(strict=True, ge=0, le=1e50)]
Ends = tuple[Value | None, Value | None]
ByStep = Value | tuple[Value, ...]
EndByStep = Value | None | tuple[Value | None, ...]
Factor = Annotated[float, Field(strict=True, ge=0.01, le=100)]
Rows = Annotated[int, Field(strict=True, ge=-1000, le=1000)]

ExportFormat = Literal["onnx", "c"]

MAX_TRIAL_STEPS = 5_000
MAX_LEVELS = 16  # A control with more levels than this is better taken as continuous.
MAX_STATE_LENGTH = 8_000_000  # The state of the largest plant has about half as many characters.


class SeriesOptions(Options):
    """The option that picks one plant of a model, which all these calls share."""

    unique_id: str | int | None = Field(
        default=None, description="The series, if the model has several."
    )


class SimulateOptions(SeriesOptions):
    """The options of `simulate`."""

    jacobian: bool = Field(
        default=False, description="Adds the derivatives of `yhat` by the rows of `future`."
    )


class LinearizeOptions(SeriesOptions):
    """The options of `linearize`, which say at which point to linearise."""

    steady_state: dict[Name, Value] | None = Field(
        default=None,
        description="A constant value of every input and control, in place of a history. "
        "Values of the targets say where to start looking for the plant's rest.",
    )


class ControllerOptions(SeriesOptions):
    """The problem that a controller solves. Every mapping is by column, in the data's units."""

    setpoint: dict[Name, ByStep] = Field(
        default_factory=dict,
        description="For some or all targets: a number, or one value for each step.",
    )
    weight: dict[Name, Size] = Field(
        default_factory=dict,
        description="Multiplies a target's squared error. Default: 1 for the first tracked "
        "target, and for any other so that a standard deviation of it costs the same.",
    )
    bounds: dict[Name, tuple[EndByStep, EndByStep]] = Field(
        default_factory=dict,
        description="A control's range. Either end may have one value for each step. Default, and "
        "for a null end: the trained range.",
    )
    max_move: dict[Name, Size] = Field(
        default_factory=dict,
        description="The largest change of a control in one step. Default: none.",
    )
    move_penalty: dict[Name, Size] = Field(
        default_factory=dict,
        description="Multiplies a control's squared changes. Default: tuned, so that the loop "
        "tolerates half or twice the gain.",
    )
    output_limits: dict[Name, tuple[EndByStep, EndByStep]] = Field(
        default_factory=dict,
        description="Soft limits of a target. Either end may have one value for each step, and "
        "null leaves it open.",
    )
    limit_penalty: dict[Name, Size] = Field(
        default_factory=dict,
        description="Multiplies a target's squared excess over its limits. Default: 1,000 times "
        "the targets' variance over its own.",
    )
    horizon: Horizon | None = Field(
        default=None,
        description="The number of moves. Default: the length of any list by step, or else the "
        "trained horizon.",
    )
    control_horizon: Horizon | None = Field(
        default=None,
        description="The moves that are free; the last of them is held. Default: all of a short "
        "horizon. In a long one, later moves run in straight lines between free ones.",
    )
    control_target: dict[Name, Value] = Field(
        default_factory=dict,
        description="Where a spare control should rest, once the setpoints are met.",
    )
    control_weight: dict[Name, Size] = Field(
        default_factory=dict,
        description="Multiplies a control's squared distance from its `control_target`. "
        "Default: a hundredth of its move penalty.",
    )
    offset_window: Annotated[int, Field(strict=True, ge=0, le=1000)] | None = Field(
        default=None,
        description="About the rows over which the observer comes to believe a disturbance; 0 "
        "for no observer. Default: tuned, so that the loop tolerates half or twice the gain.",
    )
    control_cost: dict[Name, ByStep] = Field(
        default_factory=dict,
        description="The price of one unit of a control for one step: a number, or one value for "
        "each step. Default: none.",
    )
    control_levels: dict[
        Name, Annotated[tuple[Value, ...], Field(min_length=2, max_length=MAX_LEVELS)]
    ] = Field(
        default_factory=dict,
        description="The only values that a control can take, such as off and on.",
    )
    valid_range: dict[Name, Ends] = Field(
        default_factory=dict,
        description="The readings of a target or an input that are believed. Default, and for a "
        "null end: the trained range, and three times its width on either side, or nine "
        "times for a target that integrates.",
    )
    fail_safe: dict[Name, Value] = Field(
        default_factory=dict,
        description="A control's value while a sensor's fault lasts. Default: the last that was "
        "chosen on good readings, or one that settles at the setpoint if that was in mid-move.",
    )
    fail_safe_after: Annotated[int, Field(strict=True, ge=0, le=10_000)] | None = Field(
        default=None,
        description="The rows for which the controller runs on the model alone before it fails "
        "safe. Default: the horizon, and at least four samples.",
    )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the options from JSON. Raises InvalidOption if they are not valid."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise InvalidOption(f"controller: {cls._explain(error)}") from None


class ExportOptions(ControllerOptions):
    """The options of a controller that is exported as C."""

    prefix: Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", max_length=24)] = Field(
        default="qc",
        description="Begins every name in the file, so that several controllers fit in one "
        "program. Lower-case letters, digits and underscores.",
    )


class ControlOptions(ControllerOptions):
    """The options of one call of `control`."""

    level: Level | None = Field(
        default=None,
        description="Keep the interval of this coverage, in percent, within `output_limits`.",
    )
    state: Annotated[str, Field(max_length=MAX_STATE_LENGTH)] | None = Field(
        default=None,
        description="The `state` of the last reply. It carries the observer, the faults and the "
        "warm start, so that `history` needs only the rows since.",
    )
    warm_start: dict[Name, Annotated[tuple[Value, ...], Field(min_length=1)]] = Field(
        default_factory=dict,
        description="The `moves` of the call one step ago, as they were returned.",
    )
    time_limit: Annotated[float, Field(strict=True, gt=0, le=60)] = Field(
        default=5.0, description="Seconds, after which the best moves so far are returned."
    )


class TrialOptions(ControllerOptions):
    """A controller, and what it is tried against. By default, each target takes a small step."""

    gain_factors: Annotated[tuple[Factor, ...], Field(max_length=8)] = Field(
        default=(0.5, 2.0), description="One case for each, with the plant's gain times that."
    )
    delay_errors: Annotated[tuple[Rows, ...], Field(max_length=8)] | None = Field(
        default=None,
        description="One case for each, with so many more rows of dead time, or fewer. Default: "
        "a fifth of the dead time, and at least one row, either way.",
    )
    sensor_faults: bool = Field(
        default=True,
        description="Adds a case in which a sensor is lost, and one in which it sticks.",
    )
    noise: dict[Name, Size] = Field(
        default_factory=dict,
        description="A target's noise, as a standard deviation. Default: the log's.",
    )
    load: dict[Name, Value] | None = Field(
        default=None,
        description="What is added to each control halfway, unknown to the controller. Default: "
        "about a twentieth of its trained range.",
    )
    steps: Annotated[int, Field(strict=True, ge=8, le=MAX_TRIAL_STEPS)] | None = Field(
        default=None, description="The rows of each case. Default: enough to settle twice."
    )
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = Field(
        default=0, description="Of the noise."
    )


def check_names(option: str, given: Iterable[str], valid: Collection[str], role: str) -> None:
    """Refuse an option that names a column without the `role` that it needs."""
    for name in given:
        if name not in valid:
            raise InvalidOption(
                f"{option}: {name!r} is not among the model's {role}, which are {listing(valid)}"
            )


def export_format(path: str | PathLike[str], format: str | None = None) -> ExportFormat:
    """Return the `format` that is given, or else the one that the path's suffix names."""
    known, suffix = get_args(ExportFormat), PurePath(path).suffix.lower().removeprefix(".")
    if format is None and suffix not in known:
        raise InvalidOption(
            f"cannot export to {PurePath(path).name!r}: end the name in .onnx for the model, "
            "or in .c for the controller"
        )
    if format is not None and format not in known:
        raise InvalidOption(f"format: cannot be {format!r}; choose from {', '.join(known)}")
    if format and suffix in known and suffix != format:
        raise InvalidOption(f"format: is {format!r}, but the file's name ends in .{suffix}")
    return cast(ExportFormat, format or suffix)
