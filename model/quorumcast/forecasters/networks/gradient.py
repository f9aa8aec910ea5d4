"""The weighted pinball loss of a shared network, and its gradient by backpropagation."""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.forecasters.networks.features import Features
from quorumcast.forecasters.networks.geometry import Singles
from quorumcast.forecasters.networks.network import (
    GAP_SUMS,
    LEVELS,
    SHARE_GAIN,
    Network,
    Pass,
)

_LEVELS = LEVELS.astype(np.float32)


@dataclass(frozen=True)
class Examples:
    """Features and what followed them. Each is (n_origins, n_steps), in the network's units.

    floor: the value under which quantiles are cut off, so that a zero can be forecast exactly
    """

    features: Features
    truth: Singles
    floor: Singles
    weights: Singles

    def __getitem__(self, some: slice | Ints) -> "Examples":
        return Examples(self.features[some], self.truth[some], self.floor[some], self.weights[some])

    def __len__(self) -> int:
        return len(self.truth)


def loss(quantiles: Singles, examples: Examples) -> float:
    """The mean over rows of the weighted sum over levels."""
    miss = examples.truth[..., None] - np.maximum(quantiles, examples.floor[..., None])
    pinball = (miss * (_LEVELS - (miss < 0))).sum(axis=2)
    return float((pinball * examples.weights).mean(dtype=np.float64))


def gradient(network: Network, examples: Examples, kept: Singles | None = None) -> Singles:
    """The gradient of the loss, as one vector like the weights.

    One departure: a quantile under the floor is still drawn up towards a truth above it.
    """
    run, features = network.forward(examples.features, kept), examples.features
    truth = examples.truth[..., None]
    slopes = (run.quantiles > truth) - _LEVELS
    slopes *= (run.quantiles > truth) | (truth > examples.floor[..., None])
    slopes *= examples.weights[..., None] / np.float32(examples.truth.size)
    return _backward(network, features, run, slopes.reshape(-1, len(LEVELS)), kept)


def _backward(
    network: Network, features: Features, run: Pass, slopes: Singles, kept: Singles | None
) -> Singles:
    w, flat = network.layers, np.empty_like(network.weights)
    d = network.shape.views(flat)
    origins, steps, n_terms = features.terms.shape
    ones = np.ones(origins * steps, flat.dtype)
    middle, logs = slopes @ np.ones_like(_LEVELS), (slopes @ GAP_SUMS.T) * run.gaps
    shares = features.terms.reshape(-1, n_terms) * (SHARE_GAIN * middle[:, None])
    output = np.column_stack([shares, middle, logs.sum(axis=1), logs])
    d["output"][:], d["output_bias"][:] = run.hidden.T @ output, ones @ output
    first = output @ w["output"].T
    second = first * (run.second > 0)
    d["hidden"][:], d["hidden_bias"][:] = run.first.T @ second, ones @ second
    first += second @ w["hidden"].T
    first *= run.first > 0
    d["facts"][:] = features.facts.reshape(origins * steps, -1).T @ first
    d["codes"][:] = run.codes.T @ first
    by_origin = ones[:steps] @ first.reshape(origins, steps, -1)
    d["code"][:], d["first_bias"][:] = run.code.T @ by_origin, by_origin.sum(axis=0)
    code = (by_origin @ w["code"].T) * (run.code > 0)
    if kept is not None:
        code *= kept
    d["context"][:], d["code_bias"][:] = features.context.T @ code, code.sum(axis=0)
    d["static"][:] = run.static.T @ code
    return flat
