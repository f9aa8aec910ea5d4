"""Sizing hidden layers by the PCA of their outputs (paper III-A; report 2.5.3).

An oversized network is trained on each of several bootstraps. A layer needs as many neurons as
its outputs have principal components. The layer nearest the output is cut first, and the
networks are trained again before the next one is measured.
"""

from dataclasses import replace

import numpy as np

from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.network import Topology, layer_signals, random_weights
from quorumcast.fitting.context import FitContext, Stream
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule, train
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.optimise.pca import principal_components
from quorumcast.fitting.paper.components import count_for_share
from quorumcast.fitting.paper.estimates import bootstrap

REPEATS = 10  # paper III-A
SHARE = 0.95  # the report leaves it open; the paper quotes this share for the inputs
EPOCHS, TOLERANCE = 20, 2e-3  # a rough fit already shows how many units are alike


def size_layers(
    context: FitContext, objective: Objective, stream: Stream, stage: str
) -> tuple[Topology, Decision]:
    """Cut each hidden layer to size. `objective` holds one-step rows and the large topology."""
    rng, start = context.rng(stream), objective.topology
    allowed = np.tile(objective.emphasis.any(axis=0), (REPEATS, 1))
    topology = start
    counts: list[list[int]] = []
    for layer in reversed(range(len(start.hidden))):
        drawn = replace(objective, topology=topology, emphasis=bootstrap(allowed, 1, rng))
        schedule = Schedule(epochs=EPOCHS, tolerance=TOLERANCE, tick=context.meter.tick)
        weights = train(drawn, random_weights(topology, REPEATS, rng), schedule).weights
        signals = layer_signals(topology, topology.split(weights), objective.windows.known[:, 0])
        needed = [
            count_for_share(principal_components(outputs).variances, SHARE)
            for outputs in signals[layer + 1]
        ]
        hidden = list(topology.hidden)
        hidden[layer] = int(np.ceil(np.median(needed)))
        topology = replace(topology, hidden=tuple(hidden))
        counts.insert(0, needed)
    facts = {"before": str(start), "after": str(topology), "share": SHARE, "neurons_needed": counts}
    return topology, Decision.of(stage, **facts)
