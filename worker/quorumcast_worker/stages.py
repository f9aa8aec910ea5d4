"""The stages of a job whose series share forecasters, and the pieces that they hand on.

    train each part of each shared forecaster → weigh and calibrate them → fit the series

A plan is the sample that one set of shared forecasters is trained on. A job has one for each time
that it fits its series: one for a training, a second for the challengers of `if_better`, or one for
each window of a backtest that refits. A piece is a named blob that one stage stores for the next.
A stage starts when the one before has ended, and each of its chunks is leased like any other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from quorumcast.data.series import Series
from quorumcast.evaluation.backtesting import plan_backtest_shared
from quorumcast.evaluation.monitoring import plan_challenger
from quorumcast.fitting.sharing import plan_shared
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.storage.shared import read_shared
from quorumcast_worker.job_spec import JobSpec

Pieces = Mapping[str, bytes]

# The piece with the shared forecasters of a retrained version, which its committees need.
SOURCE = "source"
OWN, CHALLENGER = 0, 1  # The numbers of a training's two plans.


class Stage(IntEnum):
    """The stages of a job, in order. Their numbers are stored."""

    TRAIN = 0
    SETTLE = 1
    SERIES = 2


@dataclass(frozen=True)
class Task:
    """What a chunk is to do: its stage and, before the series, its plan and forecaster's part."""

    stage: Stage = Stage.SERIES
    plan: int = 0
    part: int = 0

    @property
    def needs(self) -> tuple[str, ...]:
        """The starts of the names of the pieces that it reads."""
        if self.stage is Stage.SERIES:
            return "shared/", SOURCE
        plan = plan_piece(self.plan)
        return (plan,) if self.stage is Stage.TRAIN else (plan, f"network/{self.plan}/")

    @property
    def makes(self) -> str:
        """The name of the piece that it writes, unless it fits series."""
        if self.stage is Stage.TRAIN:
            return trained_piece(self.plan, self.part)
        return shared_piece(self.plan)


def plan_piece(plan: int) -> str:
    """The name of the piece that holds a plan's sample."""
    return f"plan/{plan}/"


def trained_piece(plan: int, part: int) -> str:
    """The name of the piece that holds one trained part of a shared forecaster."""
    return f"network/{plan}/{part}"


def shared_piece(plan: int) -> str:
    """The name of the piece that holds a plan's finished shared forecasters."""
    return f"shared/{plan}"


def shared_in(pieces: Pieces, name: str) -> Shared | None:
    """Read the shared forecasters in the piece `name`, if there is such a piece."""
    return read_shared(pieces[name]) if name in pieces else None


def make_plans(
    spec: JobSpec, series: Sequence[Series], current: Sequence[FittedSeries]
) -> list[Sample | None]:
    """Draw a sample for each time that the job fits. None where nothing can be shared."""
    if spec.backtest is not None:
        return plan_backtest_shared(series, spec.header, spec.backtest)
    challenger = [plan_challenger(current, spec.header)] if spec.promote == "if_better" else []
    return [plan_shared(series, spec.header), *challenger]


def carried_over(current: FittedSeries, shared: Shared | None) -> FittedSeries:
    """An old committee in a new version, whose shared forecasters replace the old ones."""
    served = current.shared is not None and shared is not None and shared.serves(current.series)
    return replace(current, shared=shared if served else None)
