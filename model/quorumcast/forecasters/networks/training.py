"""Training one shared network by Adam, for as long as the newest rows say that it helps.

The network first learns from all but the newest rows, in rounds. After each, a running average of
its weights forecasts those rows. The best average is kept as a stand-in, whose forecasts of them
are honest evidence for the weights and the intervals. It then goes on to learn from them too.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from quorumcast.basics.progress import Progress
from quorumcast.forecasters.networks.examples import Source
from quorumcast.forecasters.networks.geometry import Singles
from quorumcast.forecasters.networks.gradient import Examples, gradient, loss
from quorumcast.forecasters.networks.network import Network, Shape

# A network is wider the longer it may train, which is as the table is larger.
NARROWEST, WIDEST, WIDTH_BY_ROOT = 32, 96, 2.5
BATCH = 64  # origins
RATE, DECAY, DROPOUT = 2e-3, 0.4, 0.1
MOMENTUM, SQUARES, EPSILON = 0.9, 0.99, 1e-7  # Adam's β₁, β₂ and ε
NOT_SUBNORMAL = np.float32(1e-15)  # It keeps unused weights' moments from becoming slow to work on.
AVERAGED_PART = 5  # The running average spans about the last one in so many of the steps so far.
PASSES = 2  # over each round's examples, which cost more to make than to learn from
N_ROUNDS, PATIENCE = 12, 6
LAST_SHARE = 0.35  # the length of the training on all rows, over that of the first
RECENCY, LAST_RECENCY = 0.6, 0.4  # more than this learns the last months by heart


def train(
    earlier: Source,
    held_out: Examples,
    whole: Source,
    most_batches: int,
    rng: np.random.Generator,
    progress: Progress | None = None,
) -> tuple[Network, Network]:
    """The network, and its stand-in."""
    features, encoding = held_out.features, whole.encoding
    sizes = (each.shape[-1] for each in (features.context, features.facts, features.terms))
    context, facts, terms = sizes
    hidden = min(max(16 * round(WIDTH_BY_ROOT * most_batches**0.5 / 16), NARROWEST), WIDEST)
    codes = encoding.static_sizes, encoding.code_sizes
    shape = Shape(context, facts, terms, hidden // 2, hidden, *codes)
    adam, chances = _Adam(initial(shape, rng)), earlier.chances(RECENCY)
    size = max(most_batches // N_ROUNDS, PASSES)
    best, least, best_round = adam.averaged(), math.inf, 0
    for done in range(1, N_ROUNDS + 1):
        adam.learn(earlier.draw(size * BATCH // PASSES, chances, rng), rng, RATE, RATE)
        candidate = adam.averaged()
        error = loss(candidate.forward(features).quantiles, held_out)
        if error < least:
            best, least, best_round = candidate, error, done
        if progress:
            progress(done / N_ROUNDS / (1 + LAST_SHARE))
        if done - best_round >= PATIENCE:
            break
    adam.network.weights[:] = best.weights
    rounds, chances = math.ceil(LAST_SHARE * best_round), whole.chances(LAST_RECENCY)
    for done in range(rounds):
        examples = whole.draw(size * BATCH // PASSES, chances, rng)
        adam.learn(examples, rng, *(RATE * (1 - at / rounds) / 2 for at in (done, done + 1)))
        if progress:
            progress((1 + LAST_SHARE * (done + 1) / rounds) / (1 + LAST_SHARE))
    return adam.network, best


def initial(shape: Shape, rng: np.random.Generator) -> Network:
    """Its output is zero, so it starts as the plain forecast."""
    network = Network(shape, np.zeros(shape.size, np.float32))
    for name in ("context", "code", "facts", "hidden"):
        layer = network.layers[name]
        layer[:] = rng.standard_normal(layer.shape) / math.sqrt(2 * len(layer))
    return network


@dataclass
class _Adam:
    """Adam with decoupled decay (Loshchilov and Hutter, 2019), and an average of the weights."""

    network: Network
    steps: int = 0
    moments: Singles = field(init=False)

    def __post_init__(self) -> None:
        self.moments = np.zeros((3, self.network.shape.size), np.float32)

    def averaged(self) -> Network:
        return Network(self.network.shape, self.moments[2].copy())

    def learn(
        self, examples: Examples, rng: np.random.Generator, rate: float, last_rate: float
    ) -> None:
        order = np.concatenate([rng.permutation(len(examples)) for _ in range(PASSES)])
        for first in range(0, len(order), BATCH):
            batch = examples[order[first : first + BATCH]]
            kept = rng.random((len(batch), self.network.shape.code), np.float32) >= DROPOUT
            slope = gradient(self.network, batch, kept.astype(np.float32) / (1 - DROPOUT))
            self._step(slope, rate + (last_rate - rate) * first / len(order))

    def _step(self, slope: Singles, rate: float) -> None:
        weights, (mean, square, average) = self.network.weights, self.moments
        self.steps += 1
        slope += NOT_SUBNORMAL
        mean += (slope - mean) * (1 - MOMENTUM)
        square += (slope * slope - square) * (1 - SQUARES)
        unbiased = math.sqrt(1 - SQUARES**self.steps) / (1 - MOMENTUM**self.steps)
        weights *= 1 - rate * DECAY
        weights -= (rate * unbiased) * mean / (np.sqrt(square) + EPSILON)
        average += (weights - average) * (AVERAGED_PART / (self.steps + AVERAGED_PART - 1))
