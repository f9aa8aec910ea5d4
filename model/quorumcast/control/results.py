"""What the calls on a plant return, and each one's form as an HTTP reply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice, notices_of
from quorumcast.results import Forecast

Jacobian = dict[str, dict[str, Floats]]
Status = Literal["converged", "time_limit", "iteration_limit", "stalled"]

_ARRAYS = ("A", "B", "C", "D", "offset", "output_offset", "x", "u", "y")


@dataclass(frozen=True, kw_only=True)
class Simulation(Forecast):
    """The result of `simulate`: the model's free run under given inputs and controls.

    With candidates, the table has the column `candidate`, counted from 0.

    jacobian: `[target][column][i, j]` is ∂ yhat at step i + 1 / ∂ column in future row j.
        With candidates, each array has one more axis in front, which runs over them.
    """

    jacobian: Jacobian | None = None

    def to_reply(self) -> dict[str, Any]:
        reply = {"forecast": self.table, "notices": self.notices}
        if self.jacobian is None:
            return reply
        return reply | {"jacobian": _each_block(self.jacobian, np.ndarray.tolist)}

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Self:
        jacobian = _each_block(reply["jacobian"], np.array) if "jacobian" in reply else None
        return cls(reply["forecast"], notices_of(reply), jacobian=jacobian)


@dataclass(frozen=True, kw_only=True)
class Plan(Forecast):
    """The result of `control`: the moves, and the forecast under them. Apply the first move now.

    The table's `yhat` is the model's free run plus the table's `offset`.
    state: opaque text for the next call, which then needs only the rows since this one
    """

    moves: dict[str, list[float]]
    cost: float
    status: Status
    iterations: int
    state: str = field(repr=False)

    def to_reply(self) -> dict[str, Any]:
        return {
            "moves": self.moves,
            "forecast": self.table,
            "cost": self.cost,
            "status": self.status,
            "iterations": self.iterations,
            "state": self.state,
            "notices": self.notices,
        }

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Self:
        own = {name: reply[name] for name in ("moves", "cost", "status", "iterations", "state")}
        return cls(reply["forecast"], notices_of(reply), **own)


@dataclass(frozen=True, kw_only=True)
class Linearization:
    """The result of `linearize`: a linear state-space model around the point `x`, `u`, `y`.

    It is x⁺ ≈ A·x + B·u + offset and y ≈ C·x + D·u + output_offset.

    state: for each entry of x, its `network`, and its `column` and `lag` unless it is learned
    inputs, outputs: the columns of u and of y
    """

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    offset: Floats
    output_offset: Floats
    x: Floats
    u: Floats
    y: Floats
    state: list[dict[str, Any]]
    inputs: list[str]
    outputs: list[str]
    notices: tuple[Notice, ...] = ()

    def to_reply(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name).tolist() for name in _ARRAYS}

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Self:
        values = {own.name: reply[own.name] for own in fields(cls)}
        values |= {name: np.array(reply[name], dtype=float) for name in _ARRAYS}
        values["notices"] = notices_of(reply)
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The result of `trial`: the controller in closed loop, in several `cases`.

    It `settles` if all of them do.

    load_step: the first step with the `load` on the controls. The setpoints apply from step 1.
    tuning: the options that give this controller, and the `history_rows` that it reads
    margins: `gain` (the least and greatest factor), `phase`, `delay` and `peak_sensitivity`
    cases: each with its `name`, whether it `settles`, the figures of its `targets`, each control's
        `travel`, and its `trajectory`
    """

    settles: bool
    setpoint: dict[str, float]
    load: dict[str, float]
    load_step: int
    tuning: dict[str, Any]
    margins: dict[str, Any]
    cases: list[dict[str, Any]]

    def to_reply(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Self:
        return cls(**{own.name: reply[own.name] for own in fields(cls)})


def _each_block(
    jacobian: Mapping[str, Mapping[str, Any]], convert: Callable[[Any], Any]
) -> dict[str, dict[str, Any]]:
    return {
        target: {column: convert(block) for column, block in blocks.items()}
        for target, blocks in jacobian.items()
    }
