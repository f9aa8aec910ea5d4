"""A committee as one map x⁺ = f(x, u), y = C·x, in the data's units.

The state at row k holds, newest first,

    for each network: its own outputs in rows k, k − 1, …   (the measured ones, at the start)
    shared: each input in rows k, k − 1, …, and each control in rows k − 1, k − 2, …

as far back as anything reads them. u holds what acts on row k + 1 for the first time: the inputs
of row k + 1, then the controls of row k. With v = (x, u), and scaling and principal components
folded into the first layer,

    f(v) = linear · v + bias + Σ over groups of their hidden layers' output.

`linear` shifts the lags, and holds the linear members and the networks' skip paths.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Signals, Topology
from quorumcast.data.table import TooLarge
from quorumcast.errors import Unsupported

MAX_STATES = 3_000  # the matrices are dense: 72 MB at this size
SHARED = -1


class Entry(NamedTuple):
    """One number of v: a column's value `lag` rows before row k, for a network or shared."""

    network: int
    column: int
    lag: int


class Branch(NamedTuple):
    """One group's hidden layers side by side, and the matrix from the last of them to x⁺."""

    topology: Topology
    layers: list[tuple[Signals, Signals]]
    exit: Floats


def obstacle(committee: Committee) -> str | None:
    """Why the committee is not one smooth state-space map, if it is not."""
    ensemble = committee.ensemble
    if not committee.roles.known:
        return "it has no `inputs` or `controls`"
    if not all(isinstance(group, LagMembers) for group in ensemble.groups):
        cause = "it seats exponential smoothers, which re-estimate from the whole history"
    elif any(group.embedding.transform.name != "none" for group in _lagged(committee)):
        cause = "it forecasts a square root or a logarithm of the target"
    elif not ensemble.constant_weights or ensemble.network is not None:
        cause = "its members' weights change from step to step"
    else:
        return None
    return f"{cause}; a model trained with `controls` never does"


def plant_groups(committee: Committee, purpose: str) -> list[LagMembers]:
    """The groups of a committee that is a state-space map. Refuses any other."""
    if reason := obstacle(committee):
        raise Unsupported(f"the model has no state-space form to {purpose}: {reason}")
    return _lagged(committee)


def _lagged(committee: Committee) -> list[LagMembers]:
    return [group for group in committee.ensemble.groups if isinstance(group, LagMembers)]


def network_shares(committee: Committee) -> Floats:
    """Each network's weight in each target's forecast: (n_networks, n_targets)."""
    replicas = [g.weights.shape[1] for g in _lagged(committee) for _ in g.names]
    shares = committee.ensemble.weights[0, :, 0] / np.array(replicas)[:, None]
    return np.repeat(shares, replicas, axis=0)


def feedback_depth(group: LagMembers) -> int:
    """The rows of its own outputs that a network keeps."""
    columns, lags = group.embedding.taps
    return int(lags[columns < group.embedding.fed_back].max())


@dataclass(frozen=True)
class StateSpace:
    """entries: those of v. linear: (n_states, n_entries). output: C, (n_targets, n_states)."""

    committee: Committee
    entries: list[Entry]
    linear: Floats
    bias: Floats
    branches: list[Branch]
    output: Floats

    @property
    def size(self) -> int:
        return len(self.bias)

    @cached_property
    def layout(self) -> list[dict[str, Any]]:
        """The entries of x, as JSON."""
        names = self.committee.roles.columns
        return [
            {"column": names[column], "lag": lag, "network": None if owner == SHARED else owner}
            for owner, column, lag in self.entries[: self.size]
        ]

    def read(self, values: Floats, row: int) -> Floats:
        """v at `row` of `values`, which reach one row further."""
        _, columns, lags = np.array(self.entries).T
        point: Floats = values[row - lags, columns]
        return point

    def expand(self, point: Floats) -> tuple[Floats, Floats]:
        """f and its derivative (n_states, n_entries) at v = `point`."""
        value, slope = self.linear @ point + self.bias, self.linear.copy()
        for topology, layers, exit in self.branches:
            signal: Signals = point
            chain: Signals = np.eye(len(point))
            for matrix, bias in layers:
                signal = topology.activate(matrix @ signal + bias)
                chain = topology.slope(signal)[:, None] * (matrix @ chain)
            value += exit @ signal
            slope += exit @ chain
        return value, slope


def state_space(committee: Committee, purpose: str) -> StateSpace:
    """Fold the committee into matrices. `purpose` is a verb, for the refusal."""
    groups, roles = plant_groups(committee, purpose), committee.roles
    entries = _entries(committee, groups)
    size, place = len(entries) - len(roles.known), {e: i for i, e in enumerate(entries)}
    if size > MAX_STATES:
        raise TooLarge(
            f"the model has {size:,} states, too many to {purpose}; the limit is {MAX_STATES:,}: "
            "train with a smaller preset or a shorter season"
        )
    linear, bias, branches, first = np.zeros((size, len(entries))), np.zeros(size), [], 0
    for row, entry in enumerate(entries[:size]):
        if (newer := entry._replace(lag=entry.lag - 1)) in place:
            linear[row, place[newer]] = 1
    for group in groups:
        networks = range(first, first + len(group.networks))
        branches += _fold(group, *_wiring(group, networks, place), linear, bias)
        first = networks.stop
    output = np.zeros((len(roles.targets), size))
    for (network, target), share in np.ndenumerate(network_shares(committee)):
        output[target, place[Entry(network, target, 0)]] = share
    return StateSpace(committee, entries, linear, bias, branches, output)


def _entries(committee: Committee, groups: list[LagMembers]) -> list[Entry]:
    roles = committee.roles
    depths = [depth for group in groups for depth in [feedback_depth(group)] * len(group.networks)]
    entries = [
        Entry(network, column, lag)
        for network, depth in enumerate(depths)
        for column in range(len(roles.forecast))
        for lag in range(depth)
    ]
    arriving = []
    for column, name in enumerate(roles.known, start=len(roles.forecast)):
        newest = -1 if name in roles.inputs else 0
        deepest = max(max(group.embedding.lags[column], default=0) for group in groups)
        entries += [Entry(SHARED, column, lag) for lag in range(newest + 1, deepest)]
        arriving.append(Entry(SHARED, column, newest))
    return entries + arriving


def _wiring(group: LagMembers, networks: range, place: dict[Entry, int]) -> tuple[Ints, Ints]:
    """Where in v each network's taps lie, and where in x⁺ its outputs go."""
    fed_back = group.embedding.fed_back
    taps = list(zip(*(part.tolist() for part in group.embedding.taps), strict=True))
    sources = [
        [
            place[Entry(own if column < fed_back else SHARED, column, lag - 1)]
            for column, lag in taps
        ]
        for own in networks
    ]
    sinks = [[place[Entry(own, column, 0)] for column in range(fed_back)] for own in networks]
    return np.array(sources), np.array(sinks)


def _fold(
    group: LagMembers, sources: Ints, sinks: Ints, linear: Floats, bias: Floats
) -> list[Branch]:
    """Add the group's affine part to `linear` and `bias`. Its hidden layers are a branch."""
    from scipy.linalg import block_diag

    embedding = group.embedding
    matrices, biases, skip = group.topology.split(group.networks)
    columns, scale = embedding.taps[0], embedding.scale[: embedding.fed_back, None]

    def on_entries(matrix: Signals) -> tuple[Floats, Floats]:
        """A matrix on the networks' inputs as one on v, and what centring adds."""
        on_taps = matrix @ embedding.projection / embedding.scale[columns]
        wide = np.zeros((*on_taps.shape[:2], linear.shape[1]))
        np.put_along_axis(wide, sources[:, None], on_taps, axis=2)
        return wide, -on_taps @ embedding.centre[columns]

    bias[sinks] = embedding.centre[: embedding.fed_back] + (scale * biases[-1])[..., 0]
    direct = skip if group.topology.hidden else matrices[0]
    if direct is not None:
        linear[sinks], centring = on_entries(scale * direct)
        bias[sinks] += centring
    if not group.topology.hidden:
        return []
    wide, centring = on_entries(matrices[0])
    layers: list[tuple[Signals, Signals]] = [
        (np.concatenate(wide), (biases[0][..., 0] + centring).ravel())
    ]
    layers += [
        (block_diag(*m), b.ravel()) for m, b in zip(matrices[1:-1], biases[1:-1], strict=True)
    ]
    exit = np.zeros((len(linear), len(layers[-1][1])))
    exit[sinks.ravel()] = block_diag(*(scale * matrices[-1]))
    return [Branch(group.topology, layers, exit)]
