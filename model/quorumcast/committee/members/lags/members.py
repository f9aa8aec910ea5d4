"""Members that read recent values: networks and linear models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import Aligned
from quorumcast.committee.members.lags.embedding import Embedding
from quorumcast.committee.members.lags.network import Topology
from quorumcast.committee.members.lags.rollout import Rollout, finite
from quorumcast.committee.members.lags.sensitivity import LagRun


@dataclass(frozen=True, kw_only=True)
class LagMembers:
    """One series' networks or linear models of one design, as `Members` describes them.

    Each member is the mean of its replicas, which step on their own forecasts.

    weights: (n_members, n_replicas, n_weights)
    """

    TAG: ClassVar[str] = "lags"

    names: tuple[str, ...]
    embedding: Embedding
    topology: Topology
    weights: Floats

    recursive = True

    @property
    def kind(self) -> str:
        return "network" if self.topology.hidden else "linear"

    @property
    def depth(self) -> int:
        return self.embedding.depth

    @property
    def span(self) -> int:
        return self.embedding.depth

    @property
    def networks(self) -> Floats:
        """The weights of all replicas of all members: (n_members × n_replicas, n_weights)."""
        return self.weights.reshape(-1, self.topology.size)

    def only(self, members: Ints) -> "LagMembers":
        names = tuple(self.names[index] for index in members)
        return replace(self, names=names, weights=self.weights[members])

    def take(self, series: Ints) -> "LagMembers":
        return self

    def forecast(self, rows: Aligned, origins: Ints, steps: int) -> Floats:
        embedding, (count, length, columns) = self.embedding, rows.values.shape
        standard, seen = embedding.standardise(rows.values), None
        if embedding.limits is not None:
            past = standard[:, : rows.end, : embedding.fed_back]
            seen = np.array([np.minimum.reduce(past, 1), np.maximum.reduce(past, 1)]).mT
            seen = seen.repeat(origins.shape[1], axis=2) if count > 1 else seen
        end_to_end = (origins + np.arange(0, count * length, length)[:, None]).ravel()
        windows = embedding.windows(standard.reshape(-1, columns), end_to_end, steps, seen=seen)
        outputs = embedding.restore(finite(self._rollout.run(windows)))
        outputs = outputs.reshape(*self.weights.shape[:2], *origins.shape, steps, -1)
        return outputs.transpose(2, 0, 1, 3, 4, 5)

    def run(self, values: Floats, origins: Ints, steps: int) -> Floats:
        """Forecast one series' `values` (n_rows, n_columns), without the axis of series."""
        runs: Floats = self.forecast(Aligned.whole(values, int(origins[-1])), origins[None], steps)[
            0
        ]
        return runs

    def respond(self, values: Floats, origin: int) -> LagRun:
        return LagRun(self.embedding, self.topology, self.weights, values, origin)

    def settings(self, member: int, roles: Roles, in_full: bool) -> dict[str, Any]:
        """Describe a member. In full, a network comes with its weights, for drawing."""
        settings: dict[str, Any] = {
            "transform": self.embedding.transform.name,
            "topology": str(self.topology),
            "replicas": self.weights.shape[1],
        }
        if in_full and self.topology.hidden:
            matrices, _, skip = self.topology.split(self.weights[member, :1])
            settings["layers"] = [matrix[0] for matrix in matrices]
            settings["skip"] = None if skip is None else skip[0]
        return settings

    def to_stored(self) -> Tree:
        return {
            "names": self.names,
            "embedding": self.embedding.to_stored(),
            "topology": self.topology.to_stored(),
            "weights": self.weights,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        names = stored.value("names", tuple[str, ...])
        embedding = Embedding.from_stored(stored.section("embedding"), roles)
        topology = Topology.from_stored(stored.section("topology"))
        ends = len(embedding.projection), embedding.fed_back
        require((topology.inputs, topology.outputs) == ends, "a network does not fit its inputs")
        weights = stored.finite("weights", len(names), None, topology.size)
        return cls(names=names, embedding=embedding, topology=topology, weights=weights)

    @cached_property
    def _rollout(self) -> Rollout:
        return Rollout.of(self.topology, self.networks)
