"""Lag networks as state-space maps, with their scaling and principal components folded in."""

from typing import Any

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.committee.members.lags.embedding import Embedding
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.state_space.dynamics import Dynamics, Layer


def kept_lags(embedding: Embedding) -> Ints:
    """Return the column of each state, and its rows before the newest: (n_states, 2)."""
    columns, lags = embedding.taps
    depth = int(lags[columns < embedding.fed_back].max())
    return np.indices((embedding.fed_back, depth)).reshape(2, -1).T


def lag_dynamics(group: LagMembers) -> Dynamics:
    """Turn each network into a map whose state is its own recent outputs, in the data's units."""
    embedding, (columns, lags) = group.embedding, group.embedding.taps
    outputs, kept = embedding.fed_back, kept_lags(embedding)
    fed, size = columns < outputs, len(kept)
    places = np.where(fed, columns * (size // outputs) + lags - 1, size + np.cumsum(~fed) - 1)
    into = np.zeros((len(columns), size + np.count_nonzero(~fed)))
    into[np.arange(len(columns)), places] = 1 / embedding.scale[columns]
    centring = -embedding.projection @ (embedding.centre / embedding.scale)[columns]
    read = np.vstack([kept[:, :1] == np.arange(outputs), np.eye(outputs)])
    read[:size] *= kept[:, 1:] == 0
    shift = np.eye(size + outputs, into.shape[1], k=-1) * (1 - read.sum(axis=1, keepdims=True))
    taps = np.column_stack([columns, lags])[~fed]
    network = _network(group).shifted(centring)
    folded = network.rewired(taps, embedding.projection @ into, read * embedding.scale[:outputs])
    return folded.plus(shift, read @ embedding.centre[:outputs])


def _network(group: LagMembers) -> Dynamics:
    """From inputs to outputs alone. A sigmoid is the tanh that it equals: ½ + ½·tanh(z / 2)."""
    matrices, biases, skip = group.topology.split(group.networks)
    shift, gain = (0.0, 1.0) if group.topology.activation == "tanh" else (0.5, 0.5)
    layers: list[tuple[Any, Any]] = []
    for depth, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        layers.append(
            (gain * matrix, bias[..., 0] + shift * matrix.sum(axis=2))
            if depth
            else (matrix, bias[..., 0])
        )
    *hidden, (last, bias) = layers
    taps = np.empty((0, 2), dtype=np.int64)
    if not hidden:
        return Dynamics.affine(taps, last, bias)
    return Dynamics(
        taps=taps,
        linear=np.zeros((*last.shape[:2], group.topology.inputs)) + (0 if skip is None else skip),
        bias=bias,
        layers=tuple(Layer(gain * matrix, gain * own) for matrix, own in hidden),
        exit=last,
    )
