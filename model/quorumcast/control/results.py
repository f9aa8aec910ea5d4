"""What the calls on a plant return, and each one's form as an HTTP reply."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, Self, cast

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.data.table import Columns
from quorumcast.notices import Notice, notices_of
from quorumcast.results import Forecast

Jacobian = dict[str, dict[str, Floats]]
Status = Literal["converged", "time_limit", "iteration_limit", "stalled"]

_ARRAYS = ("A", "B", "C", "D", "offset", "output_offset", "x", "u", "y")


@dataclass(frozen=True, kw_only=True)
class Simulation(Forecast):
    """A free run. With candidates, the table has the column `candidate`, counted from 0.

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


class _Deferred:
    """The field `table`, which may be given as a function that is called at its first reading."""

    def __get__(self, plan: "Plan | None", _: type) -> Columns:
        if plan is None:
            raise AttributeError("table")  # which tells the dataclass that there is no default
        if callable(table := vars(plan)["table"]):
            table = vars(plan)["table"] = table()
        return cast(Columns, table)

    def __set__(self, plan: "Plan", table: Columns | Callable[[], Columns]) -> None:
        vars(plan)["table"] = table


@dataclass(frozen=True)
class Plan(Forecast):
    """The moves, of which the first is to be applied now, and the forecast under them.

    The table's `yhat` is the model's free run plus the table's `offset`. That run is a quarter of
    a call's work and a loop needs only the moves, so the table is made when it is first read.
    """

    table: _Deferred = _Deferred()
    _: KW_ONLY
    moves: dict[str, list[float]]
    cost: float
    status: Status
    iterations: int

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds the table, and not the model that would make it."""
        return vars(self) | {"table": self.table}

    def to_reply(self) -> dict[str, Any]:
        return {
            "moves": self.moves,
            "forecast": self.table,
            "cost": self.cost,
            "status": self.status,
            "iterations": self.iterations,
            "notices": self.notices,
        }

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Self:
        own = {name: reply[name] for name in ("moves", "cost", "status", "iterations")}
        return cls(reply["forecast"], notices_of(reply), **own)


@dataclass(frozen=True, kw_only=True)
class Linearization:
    """x⁺ ≈ A·x + B·u + offset and y ≈ C·x + D·u + output_offset, around the point `x`, `u`, `y`.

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
        values = {field.name: reply[field.name] for field in fields(cls)}
        values |= {name: np.array(reply[name], dtype=float) for name in _ARRAYS}
        values["notices"] = notices_of(reply)
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The controller in closed loop, in several `cases`. It `settles` if all of them do.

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
        return cls(**{field.name: reply[field.name] for field in fields(cls)})


def _each_block(
    jacobian: Mapping[str, Mapping[str, Any]], convert: Callable[[Any], Any]
) -> dict[str, dict[str, Any]]:
    return {
        target: {column: convert(block) for column, block in blocks.items()}
        for target, blocks in jacobian.items()
    }
