"""Lag members of several designs, stepped as one batch.

From a single origin, a rollout's time goes to the number of numpy calls and not to their size. So
every network is padded with zeros to one topology, which reads all designs' inputs side by side.
"""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Topology
from quorumcast.committee.members.lags.rollout import Roller, Windows


@dataclass(frozen=True)
class Lockstep:
    """places: for each group, its networks and its inputs within the batch"""

    groups: list[LagMembers]
    places: list[tuple[slice, slice]]
    roller: Roller

    @classmethod
    def of(cls, groups: list[LagMembers]) -> "Lockstep":
        """The groups' networks have equally many layers, and the others are linear."""
        shapes = [group.topology for group in groups]
        topology = Topology(
            inputs=sum(shape.inputs for shape in shapes),
            hidden=tuple(map(max, zip_longest(*(shape.hidden for shape in shapes), fillvalue=0))),
            outputs=shapes[0].outputs,
            skip=True,
            activation=shapes[0].activation,
        )
        weights = np.zeros((sum(len(group.networks) for group in groups), topology.size))
        places, some, inputs = [], slice(0, 0), slice(0, 0)
        for group in groups:
            some = slice(some.stop, some.stop + len(group.networks))
            inputs = slice(inputs.stop, inputs.stop + group.topology.inputs)
            _place(group, topology, weights[some], inputs)
            places.append((some, inputs))
        return cls(groups, places, Roller.of(topology, weights))

    def forecast(self, values: Floats, origins: Ints, steps: int) -> list[Floats]:
        """What each group's own `forecast` gives."""
        parts = [group.windows(values, origins, steps) for group in self.groups]
        topology, count = self.roller.topology, self.places[-1][0].stop
        feedback = np.zeros((topology.inputs, max(part.feedback.shape[1] for part in parts)))
        limits = _UNLIMITED * np.ones((count, topology.outputs, 1))
        for part, (some, inputs) in zip(parts, self.places, strict=True):
            feedback[inputs, feedback.shape[1] - part.feedback.shape[1] :] = part.feedback
            if part.limits is not None:
                limits[:, some] = part.limits[:, None]
        known = np.concatenate([part.known for part in parts])
        outputs = self.roller.run(Windows(known, feedback, limits))
        return [
            group.restore(outputs[some])
            for group, (some, _) in zip(self.groups, self.places, strict=True)
        ]


_UNLIMITED = np.array([-np.inf, np.inf])[:, None, None, None]


def _place(group: LagMembers, topology: Topology, weights: Floats, inputs: slice) -> None:
    """Write a group's networks into their rows of the batch."""
    own, (matrices, biases, skip) = group.topology.split(group.networks), topology.split(weights)
    assert skip is not None
    if not group.topology.hidden:
        skip[:, :, inputs], biases[-1][:] = own.matrices[0], own.biases[0]
        return
    if own.skip is not None:
        skip[:, :, inputs] = own.skip
    matrices[0] = matrices[0][:, :, inputs]
    for block, source in zip([*matrices, *biases], [*own.matrices, *own.biases], strict=True):
        block[:, : source.shape[1], : source.shape[2]] = source
