"""A committee as one map x⁺ = f(x, u), y = C·x, in the data's units, for other tools.

The state at row k holds

    for each replica: its learned state, or its own outputs in rows k, k − 1, …
    the targets in row k
    each input in rows k, k − 1, …, and each control in rows k − 1, k − 2, …

as far back as anything reads them. u holds what acts on row k + 1 for the first time: the inputs
of row k + 1, then the controls of row k.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.records import Roles
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.state_space.dynamics import Dynamics, side_by_side
from quorumcast.control.plant.replicas import Replicas, StateSlot, replicas_of
from quorumcast.data.table import TooLarge

MAX_STATES = 3_000  # the matrices are dense: 72 MB at this size


@dataclass(frozen=True)
class StateSpace:
    """A committee as one state-space map, for `linearize` and the ONNX export.

    shared: the entries of the state that follow the replicas' own
    dynamics: f, with u as its taps and no outputs
    """

    roles: Roles
    groups: list[Replicas]
    shared: list[StateSlot]
    dynamics: Dynamics

    @property
    def size(self) -> int:
        """The number of states."""
        return self.dynamics.states

    @cached_property
    def output(self) -> Floats:
        """The output matrix C, (n_targets, n_states)."""
        return np.eye(len(self.roles.targets), self.size, k=self.size - len(self.shared))

    @cached_property
    def layout(self) -> list[dict[str, Any]]:
        """The entries of x, as JSON."""
        each = [group.entries for group in self.groups for _ in group.shares]
        return [
            {"column": None if at is None else self.roles.columns[at], "lag": lag, "network": owner}
            for owner, entries in [*enumerate(each), (None, self.shared)]
            for at, lag in entries
        ]

    def state(self, replicas: list[Floats], values: Floats) -> Floats:
        """Assemble x from each group's states, and from `values`, whose last row is row k."""
        columns, lags = np.array(self.shared).T
        shared = values[np.maximum(len(values) - 1 - lags, 0), columns]
        return np.concatenate([*replicas, shared], axis=None)


def whole(groups: list[Replicas]) -> Dynamics:
    """Join all replicas side by side in one map, whose outputs are the committee's."""
    parts = [own for group in groups for own in group.dynamics.apart()]
    return side_by_side(parts, [mix for group in groups for mix in group.mixes()])


def state_space(committee: Committee, purpose: str) -> StateSpace:
    """Build the committee's map. `purpose` is a verb, for the message if it is refused."""
    groups, roles = replicas_of(committee, purpose), committee.roles
    taps = np.concatenate([group.dynamics.taps for group in groups])
    shared, arriving = [StateSlot(column, 0) for column in range(len(roles.targets))], []
    for column, name in enumerate(roles.known, start=len(roles.forecast)):
        newest, deepest = -(name in roles.inputs), taps[taps[:, 0] == column, 1].max(initial=0)
        shared += [StateSlot(column, lag) for lag in range(newest + 1, deepest)]
        arriving.append(StateSlot(column, newest))
    own = sum(group.dynamics.states * len(group.shares) for group in groups)
    check_size(own + len(shared), MAX_STATES, purpose)

    joined, size, targets = whole(groups), own + len(shared), len(roles.targets)
    place = {entry: at for at, entry in enumerate([*shared, *arriving], start=own)}
    read = [
        *range(own),
        *(place[StateSlot(column, lag - 1)] for column, lag in joined.taps.tolist()),
    ]
    out = np.eye(size, len(joined.linear)) * (np.arange(size) < own + targets)[:, None]
    shift = np.zeros((size, size + len(arriving)))
    for row, (at, lag) in enumerate(np.array(shared)[targets:].tolist(), start=own + targets):
        shift[row, place[StateSlot(at, lag - 1)]] = 1
    dynamics = joined.rewired(np.array(arriving), np.eye(shift.shape[1])[read], out).plus(shift)
    return StateSpace(roles, groups, shared, dynamics)


def check_size(states: int, limit: int, purpose: str) -> None:
    """Refuse a model with more `states` than the `limit` for this `purpose`."""
    if states > limit:
        raise TooLarge(
            f"the model has {states:,} states, too many to {purpose}; the limit is {limit:,}: "
            "train with a smaller preset, a shorter season or fewer rows to the dead time"
        )
