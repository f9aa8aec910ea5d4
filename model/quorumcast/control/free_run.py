"""The committee's own forecast beside a controller's, without the observer's disturbances.

It is what `simulate` gives, and a plan's `offset` is measured from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.records import Record
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.state_space.kalman import Belief
from quorumcast.committee.members.state_space.members import StateSpaceMembers
from quorumcast.control.mpc.prediction import HorizonMap, Predictor
from quorumcast.control.plant.plant import Plant
from quorumcast.forecasting.table import bound_columns

MAX_ESTIMATE = 1e100  # A filter with a larger state or variance has run away, and begins again.


@dataclass
class FreeRun:
    """The state of a plant's members after some row, from which their free run starts.

    beliefs: the Kalman filter's estimate for each state-space group, by its place among the groups.
        Lag networks need none, as their state is their last rows.
    """

    plant: Plant
    beliefs: dict[int, Belief]

    @classmethod
    def blank(cls, plant: Plant) -> "FreeRun":
        """Make the state before any row has been read."""
        beliefs = {
            place: Belief(
                np.zeros(own.group.filter.guess_covariance.shape[:2]),
                own.group.filter.guess_covariance.copy(),
            )
            for place, own in enumerate(plant.groups)
            if isinstance(own.group, StateSpaceMembers)
        }
        return cls(plant, beliefs)

    @property
    def depth(self) -> int:
        """The most rows that a member reads before the one that it forecasts."""
        return max(own.group.depth for own in self.plant.groups)

    def follow(self, values: Floats, measured: Floats, new: int | None) -> None:
        """Take the last `new` rows of `values`, or with None begin as a forecast does.

        values: without gaps. measured: the outputs in the same rows, NaN where they are not used.
        """
        for place, belief in self.beliefs.items():
            members = self.plant.groups[place].group
            assert isinstance(members, StateSpaceMembers)
            own, dynamics = members.filter, members.filter.dynamics
            count = max(min(len(values), members.span) - dynamics.depth, 1) if new is None else new
            if not count:
                continue
            rows = np.arange(len(values) - count, len(values))
            taps = dynamics.read(values, rows)
            if new is None:
                belief = own.begin(taps[0], values[rows[0], : dynamics.outputs])
            with np.errstate(all="ignore"):
                belief = own.follow(belief, taps[:, None], measured[rows, None])[0]
            if not np.abs(belief.covariance).max() + np.abs(belief.state).max() < MAX_ESTIMATE:
                belief = own.begin(taps[-1], values[-1, : dynamics.outputs])
            self.beliefs[place] = belief

    def predictor(self, values: Floats, steps: int) -> Predictor:
        """Make the forecast from here. `values` end with `steps` rows at the last controls."""
        plant, origin = self.plant, len(values) - steps
        states = [
            self.beliefs[place].state if place in self.beliefs else group.states(values, origin)
            for place, group in enumerate(plant.groups)
        ]
        horizon = HorizonMap.kept(
            plant.horizons, plant.whole, plant.controls, len(plant.noise), steps
        )
        taps = plant.whole.read(values, np.arange(origin, len(values)))
        return Predictor(
            horizon, np.concatenate(states, axis=None), taps, values[-1, plant.controls]
        )


def interval_margins(committee: Committee, values: Floats, moves: Floats, level: float) -> Floats:
    """Return the distances from the forecast under `moves` to both ends of its interval.

    values: the history without gaps, and then the steps ahead

    The result is (2, n_steps, n_targets).
    """
    roles, values, steps = committee.roles, values.copy(), len(moves)
    values[-steps - 1 : -1, -moves.shape[1] :] = moves
    targets, past_inputs, known = np.hsplit(values, [len(roles.targets), len(roles.forecast)])
    history = Record(targets[:-steps], np.hstack([known, past_inputs])[:-steps])
    unbounded = replace(committee, bounds=np.full_like(committee.bounds, [[-np.inf], [np.inf]]))
    start = committee.history_spec.start_one(history, known[-steps:])
    ahead = unbounded.forecast_from(start, steps)[0]
    return np.asarray(ahead.quantiles(bound_columns((level,))[1])[0] - ahead.median)
