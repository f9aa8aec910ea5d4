"""The network that combines the members' multi-step forecasts (paper III-C; report 3.3).

It reads the principal components of one step's forecasts and corrects their weighted mean. It is
the same function at every step. It learns from held-out forecasts, one replica to a fold, and its
correction is scaled back to the share that the folds confirm.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.committee.combiner import CombiningNetwork
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.network import Topology, random_weights
from quorumcast.committee.members.lags.rollout import RolloutWindows
from quorumcast.fitting.combine.held_out import HeldOutSet
from quorumcast.fitting.context import Stream
from quorumcast.fitting.optimise.early_stop import ErrorEstimate
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule, train
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.optimise.pca import principal_components
from quorumcast.fitting.paper.components import count_for_share
from quorumcast.fitting.paper.layer_pca import size_layers

FEWEST_FORECASTS = 25  # independent ones
MOST_INPUTS, MOST_ROWS, EPOCHS = 6, 800, 15
HIDDEN = (3,)  # units, where the recipe names none: a correction is a small function
INPUT_SHARE = 0.999  # of the forecasts' variance; their differences lie in the last of it
STANDARD_ERRORS = 2.0  # So many are taken off the confirmed share, as a margin against chance.


class Combined(NamedTuple):
    """The network, or None if it does not help, and the held-out blend as it corrects it."""

    network: CombiningNetwork | None
    blend: Floats
    decisions: tuple[Decision, ...]


def fit_combining_network(
    held_out: HeldOutSet, forecasts: Floats, blend: Floats, reliable: int | None
) -> Combined:
    """Train the network that corrects the held-out `blend`, if there are enough forecasts.

    Only a series that is fitted on its own ever has enough.
    """
    context = held_out.context
    steps = int(np.clip(reliable or context.steps, 1, context.steps))
    count = float(held_out.independent(steps).min())
    forecasts, misses = forecasts[0], (held_out.truth - blend)[0, :, :steps, 0]
    if context.spec.roles.drivers or context.n_targets > 1:
        return Combined(None, blend, (Decision.of("combining_network", obstacle="linear"),))
    if count < FEWEST_FORECASTS or not misses.any() or not np.ptp(forecasts[:, :, :steps]):
        return Combined(None, blend, (Decision.of("combining_network", obstacle="few"),))
    network, decisions = _train(held_out, forecasts[:, :, :steps, 0], misses)
    correction = np.take_along_axis(
        network.corrections(forecasts), held_out.folds[..., None], axis=0
    )
    share = _confirmed((correction * held_out.usable)[0, :, :steps, 0], misses, count)
    facts = {"obstacle": None, "topology": str(network.topology), "share": share, "steps": steps}
    decisions += (Decision.of("combining_network", **facts),)
    kept = replace(network, gain=network.gain * share) if share else None
    return Combined(kept, blend + share * correction, decisions)


def _confirmed(offered: Floats, misses: Floats, count: float) -> float:
    """Return the share of the offered corrections that was needed, less a margin for chance."""
    power = (offered**2).sum() + TINY
    share = (offered * misses).sum() / power
    scatter = (offered * (misses - share * offered)).sum(axis=1)
    margin = STANDARD_ERRORS * np.sqrt((scatter**2).sum() * len(scatter) / count) / power
    return float(np.clip(share - margin, 0, 1))


def _train(
    held_out: HeldOutSet, forecasts: Floats, misses: Floats
) -> tuple[CombiningNetwork, tuple[Decision, ...]]:
    context, recipe = held_out.context, held_out.context.recipe
    rng, steps = context.rng(Stream.COMBINER), misses.shape[1]
    rows = rng.permutation(np.flatnonzero(held_out.usable[0, :, :steps, 0]))[:MOST_ROWS]
    centre, spread = float(forecasts.mean()), float(forecasts.std()) + TINY
    signals = (forecasts.reshape(len(forecasts), -1)[:, rows] - centre) / spread
    found = principal_components(signals)
    kept = min(count_for_share(found.variances, INPUT_SHARE), MOST_INPUTS)
    projection = (
        found.directions[:kept] / (found.variances[:kept, None] * found.variances[0]) ** 0.25
    )
    gain = float(np.sqrt(np.mean(misses.ravel()[rows] ** 2))) + TINY
    own = held_out.folds[0, :, :steps].ravel()[rows] == np.arange(recipe.folds)[:, None]
    objective = Objective(
        topology=Topology(
            inputs=kept, hidden=recipe.hidden or HIDDEN, activation=recipe.activation
        ),
        windows=RolloutWindows.of_rows(projection @ signals),
        targets=misses.ravel()[rows] / gain,
        emphasis=(~own).astype(np.float64),
        repeats=max(len(rows) / float(held_out.independent(1)[0]), 1),
    )
    decisions: tuple[Decision, ...] = ()
    if recipe.layer_pca:
        topology, sized = size_layers(
            context, objective, Stream.COMBINER_SIZES, "combiner_topology"
        )
        objective, decisions = replace(objective, topology=topology), (sized,)
    trained = train(
        objective,
        random_weights(objective.topology, recipe.folds, rng),
        Schedule(epochs=EPOCHS, decay=recipe.decay, rise=recipe.rise, tick=context.meter.tick),
        ErrorEstimate(own.astype(np.float64)),
    )
    return CombiningNetwork(
        centre=centre,
        projection=projection / spread,
        topology=objective.topology,
        weights=trained.weights,
        gain=gain,
    ), decisions
