"""A committee's members as maps of one form, whatever their kind."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.lags.dynamics import kept_lags, lag_dynamics
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.committee.members.state_space.members import StateSpaceMembers
from quorumcast.control.plant.equilibrium import Statics
from quorumcast.errors import Unsupported


class StateSlot(NamedTuple):
    """What one entry of a state holds: a column's value `lag` rows before the last.

    Both are None for a learned state.
    """

    column: int | None
    lag: int | None


@dataclass(frozen=True, kw_only=True)
class Replicas:
    """The replicas of one group of members as state-space maps, along each array's first axis.

    plant: the `dynamics` without the states of the noise. rivals: other plants that the log allows.
    shares: (n_replicas, n_targets), each one's weight in each target's forecast
    usual: (n_plant_states,), about where the state lies
    centre, scale: (n_columns,), the means and standard deviations in training
    """

    group: LagMembers | StateSpaceMembers
    dynamics: Dynamics
    plant: Dynamics
    rivals: Dynamics
    shares: Floats
    entries: list[StateSlot]
    usual: Floats
    centre: Floats
    scale: Floats

    def states(self, values: Floats, origin: int) -> Floats:
        """Return the states (n_replicas, n_states) before row `origin`, as a forecast has them."""
        if isinstance(self.group, StateSpaceMembers):
            return self.group.states(values, np.array([origin]))[:, 0]
        columns, lags = np.array(self.entries).T
        return np.tile(values[origin - 1 - lags, columns], (len(self.shares), 1))

    def near(self, levels: Floats) -> Floats:
        """Guess each replica's plant state (n_replicas, n_states) at steady `levels`."""
        if isinstance(self.group, StateSpaceMembers):
            return self.group.filter.near(levels)[:, : self.plant.states]
        return np.tile(levels[np.array(self.entries)[:, 0]], (len(self.shares), 1))

    def statics(self, dynamics: Dynamics) -> Statics:
        """Make the solver for the equilibria of `dynamics`, which is `plant` or `rivals`."""
        entries = self.entries[: dynamics.states]
        sizes = [1.0 if column is None else self.scale[column] for column, _ in entries]
        return Statics(dynamics, self.scale, np.array(sizes))

    def mixes(self) -> list[Floats]:
        """Return each replica's matrix from its outputs to its part of the committee's."""
        others = self.dynamics.outputs - self.shares.shape[1]  # past inputs go by the first target
        return [np.diag(np.append(own, [own[0]] * others)) for own in self.shares]


def obstacle(committee: Committee) -> str | None:
    """Say why the committee is not one smooth state-space map, or return None if it is one."""
    ensemble = committee.ensemble
    lagged = [group for group in ensemble.groups if isinstance(group, LagMembers)]
    if not committee.roles.known:
        return "it has no `inputs` or `controls`"
    if not all(isinstance(group, LagMembers | StateSpaceMembers) for group in ensemble.groups):
        cause = "it has members that re-estimate from the whole history, such as smoothers"
    elif any(group.embedding.transform.name != "none" for group in lagged):
        cause = "it forecasts a square root or a logarithm of the target"
    elif not ensemble.constant_weights or ensemble.network is not None:
        cause = "its members' weights change from step to step"
    else:
        return None
    return f"{cause}; a model trained with `controls` never does"


def replicas_of(committee: Committee, purpose: str) -> list[Replicas]:
    """Return each group of members as maps. Refuses a committee that has no such form.

    purpose: a verb such as "control", for the message of that refusal
    """
    if reason := obstacle(committee):
        raise Unsupported(f"the model has no state-space form to {purpose}: {reason}")
    ensemble, found = committee.ensemble, []
    for group, place in zip(ensemble.groups, ensemble.places, strict=True):
        weights = ensemble.weights[0, place, 0]
        if isinstance(group, LagMembers):
            found.append(_of_lags(group, weights))
        elif isinstance(group, StateSpaceMembers):
            found.append(_of_states(group, weights))
    return found


def _of_lags(group: LagMembers, weights: Floats) -> Replicas:
    embedding, dynamics, count = group.embedding, lag_dynamics(group), group.weights.shape[1]
    kept = kept_lags(embedding)
    return Replicas(
        group=group,
        dynamics=dynamics,
        plant=dynamics,
        rivals=dynamics,
        shares=np.repeat(weights / count, count, axis=0),
        entries=[StateSlot(*own) for own in kept.tolist()],
        usual=embedding.centre[kept[:, 0]],
        centre=embedding.centre,
        scale=embedding.scale,
    )


def _of_states(group: StateSpaceMembers, weights: Floats) -> Replicas:
    dynamics = group.filter.dynamics
    plant, count = dynamics.first_states(group.plant_states), len(dynamics.bias)
    return Replicas(
        group=group,
        dynamics=dynamics,
        plant=plant,
        rivals=group.rivals or plant,
        shares=np.repeat(weights / count, count, axis=0),
        entries=[StateSlot(None, None)] * dynamics.states,
        usual=np.zeros(plant.states),
        centre=group.centre,
        scale=group.scale,
    )
