"""The requests and replies of the routes for a plant."""

from pydantic import BaseModel, Field

from quorumcast.basics.notices import Notice
from quorumcast.basics.option_types import Options
from quorumcast.control.options import (
    ControlOptions,
    LinearizeOptions,
    SimulateOptions,
    TrialOptions,
)
from quorumcast.control.results import Status
from quorumcast_service.http.fields import Columns, Table, VersionRef

Matrix = list[list[float]]


class PlantRequest(Options):
    """The fields that say which version of a plant to ask, and from which rows."""

    version: VersionRef | None = None
    history: Table | None = Field(
        None, description="Start from these rows in place of the stored ones. Stores nothing."
    )


class SimulateRequest(SimulateOptions, PlantRequest):
    """A request to run the model freely. Give `future` or `candidates`."""

    future: Table | None = Field(None, description="`inputs` and `controls`: a row for each step.")
    candidates: list[Table] | None = Field(None, description="Several futures of equal length.")


class LinearizeRequest(LinearizeOptions, PlantRequest):
    """A request to linearise at `steady_state`, or else at the last row of the history."""


class ControlRequest(ControlOptions, PlantRequest):
    """A request for the next moves.

    The last row of `history` is the newest measurement, and its `controls` are null.
    """

    future: Table | None = Field(None, description="Any `inputs`, for the steps ahead.")


class TrialRequest(TrialOptions):
    """A request to try a controller in closed loop. Every field is optional."""

    version: VersionRef | None = None


class PlantReply(BaseModel):
    """The fields that the replies about a plant share."""

    version: int
    notices: list[Notice]


class SimulateReply(PlantReply):
    """The free run. With `candidates`, the table has the column `candidate`, counted from 0."""

    forecast: Columns = Field(examples=[{"step": [1, 2], "yhat": [0.91, 0.95]}])
    jacobian: dict[str, dict[str, Matrix | list[Matrix]]] = Field(
        {},
        description="If asked for: `[target][column][i][j]` is the derivative of `yhat` at step "
        "i + 1 by the column in future row j. With `candidates`, a list of such matrices.",
    )


class StateEntry(BaseModel):
    """What one entry of the state x holds."""

    column: str | None = Field(description="Null for a learned state.")
    lag: int | None = Field(description="Rows before the last row of history.")
    network: int | None = Field(description="Whose own state it is; null for a shared one.")


class LinearizeReply(PlantReply):
    """A linear model around `x`, `u` and `y`.

    It is x⁺ ≈ A·x + B·u + offset and y ≈ C·x + D·u + output_offset.
    """

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    offset: list[float]
    output_offset: list[float]
    x: list[float]
    u: list[float]
    y: list[float]
    state: list[StateEntry]
    inputs: list[str] = Field(description="The columns of u.")
    outputs: list[str] = Field(description="The columns of y.")


class ControlReply(PlantReply):
    """The moves and their forecast, whose `yhat` is the model's free run plus its `offset`."""

    moves: dict[str, list[float]] = Field(
        description="Apply the first of each now.", examples=[{"u": [0.62, 0.58]}]
    )
    forecast: Columns
    cost: float
    status: Status
    iterations: int
    state: str = Field(description="Send it back with the rows since, in place of a long history.")


class Tuning(BaseModel):
    """The options of `control` that give this controller."""

    weight: dict[str, float]
    move_penalty: dict[str, float]
    offset_window: int
    horizon: int
    control_horizon: int | None = Field(description="Null where the free moves are spread out.")
    fail_safe_after: int
    history_rows: int = Field(description="Not an option: the rows that the observer reads.")


class Margins(BaseModel):
    """The loop's stability margins: the least at any operating point, while no limit is reached."""

    gain: tuple[float, float] = Field(description="The factors on the plant's gain that it bears.")
    phase: float = Field(description="In degrees.")
    delay: float | None = Field(description="The further rows of dead time that it bears.")
    peak_sensitivity: float | None


class TargetFigures(BaseModel):
    """How one target fared in one case. A figure is null where the loop ran away."""

    settles: bool
    overshoot: float | None = Field(description="As a share of the setpoint's step.")
    settling_time: int | None = Field(description="In rows; null if not before the load.")
    load_peak: float | None = Field(description="The largest error after the load.")
    final_error: float | None


class TrialCase(BaseModel):
    """The outcome of one case of a trial."""

    name: str
    settles: bool
    blocked: bool = Field(description="Whether a limit or a given bound acts in the end.")
    flagged: bool = Field(description="Whether the controller found a sensor at fault.")
    targets: dict[str, TargetFigures]
    travel: dict[str, float | None] = Field(description="The sum of each control's moves.")
    trajectory: dict[str, list[float | None]] = Field(
        description="From step 1 on: the targets without noise, and the controls before them."
    )


class TrialReply(BaseModel):
    """A trial's cases. The setpoints apply from step 1, and the `load` from `load_step`."""

    version: int
    settles: bool
    setpoint: dict[str, float]
    load: dict[str, float]
    load_step: int
    tuning: Tuning
    margins: Margins
    cases: list[TrialCase]
