"""The network that combines the members' multi-step forecasts (paper III-C; report 3.3).

It reads the principal components of one step's forecasts and corrects their weighted mean. It is
the same function at every step. It learns from held-out forecasts, one replica to a fold, and its
correction is scaled back to the share that the folds confirm.
"""

from dataclasses import dataclass, replace

import numpy as np

from quorumcast.committee.candidates import Trial
from quorumcast.committee.components import count_for_share, principal_components
from quorumcast.committee.generalisation import Monitor
from quorumcast.committee.layer_pca import size_layers
from quorumcast.committee.levenberg_marquardt import Schedule, train
from quorumcast.committee.network import Topology, predict, random_weights
from quorumcast.committee.objective import Objective
from quorumcast.committee.rollout import Windows
from quorumcast.committee.task import Floats

FEWEST_FORECASTS = 25  # independent ones
MOST_INPUTS, MOST_ROWS, EPOCHS = 6, 800, 15
DOUBT = 2.0  # standard errors taken off the confirmed share


@dataclass(frozen=True, kw_only=True)
class CombiningNetwork:
    """projection: (n_inputs, n_members). gain: from the output to the data's units."""

    centre: float
    projection: Floats
    topology: Topology
    weights: Floats
    gain: float

    def corrections(self, forecasts: Floats) -> Floats:
        """Each replica's, for members' forecasts (n_members, …)."""
        inputs = self.projection @ (forecasts.reshape(len(forecasts), -1) - self.centre)
        outputs = predict(self.topology, self.weights, inputs)
        return self.gain * outputs.reshape(-1, *forecasts.shape[1:])


def fit_combining_network(
    trial: Trial, forecasts: Floats, blend: Floats
) -> tuple[CombiningNetwork | None, Floats]:
    """The network, or None if it does not help, and the corrected held-out `blend`."""
    study = trial.study
    steps = int(np.clip(study.reliable or study.steps, 1, study.steps))
    count = trial.independent(steps)
    misses = (trial.truth - blend)[:, :steps, 0]
    if study.task.roles.drivers or study.n_targets > 1:
        study.decide(
            "combining_network", "none", "with drivers or several targets, weights stay linear"
        )
        return None, blend
    if count < FEWEST_FORECASTS or not misses.any() or not np.ptp(forecasts[:, :, :steps]):
        study.decide("combining_network", "none", "there are too few held-out errors to train one")
        return None, blend
    network = _train(trial, forecasts[:, :, :steps, 0], misses)
    correction = np.take_along_axis(
        network.corrections(forecasts), trial.folds[None, :, :, None], axis=0
    )[0]
    offered = correction[:, :steps, 0] * trial.usable[:, :steps, 0]
    power = (offered**2).sum() + 1e-300
    share = (offered * misses).sum() / power
    scatter = (offered * (misses - share * offered)).sum(axis=1)
    doubt = DOUBT * np.sqrt((scatter**2).sum() * len(scatter) / count) / power
    share = float(np.clip(share - doubt, 0, 1))
    study.decide(
        "combining_network",
        f"{network.topology}, at {share:.0%} of its correction" if share else "none",
        f"held-out blocks confirmed {'that much' if share else 'none'} of what it learned on "
        f"steps 1 to {steps}",
        share=share,
    )
    if not share:
        return None, blend
    return replace(network, gain=network.gain * share), blend + share * correction


def _train(trial: Trial, forecasts: Floats, misses: Floats) -> CombiningNetwork:
    study, recipe = trial.study, trial.study.recipe
    rng, steps = study.rng("combining network"), misses.shape[1]
    rows = rng.permutation(np.flatnonzero(trial.usable[:, :steps, 0]))[:MOST_ROWS]
    centre, spread = float(forecasts.mean()), float(forecasts.std()) + 1e-300
    signals = (forecasts.reshape(len(forecasts), -1)[:, rows] - centre) / spread
    found = principal_components(signals)
    kept = min(count_for_share(found.variances, 0.999), MOST_INPUTS)
    projection = (
        found.directions[:kept] / (found.variances[:kept, None] * found.variances[0]) ** 0.25
    )
    gain = float(np.sqrt(np.mean(misses.ravel()[rows] ** 2))) + 1e-300
    own = trial.folds[:, :steps].ravel()[rows] == np.arange(recipe.folds)[:, None]
    objective = Objective(
        topology=Topology(inputs=kept, hidden=recipe.hidden or (3,), activation=recipe.activation),
        windows=Windows.of_rows(projection @ signals),
        targets=misses.ravel()[rows] / gain,
        emphasis=(~own).astype(np.float64),
        repeats=max(len(rows) / trial.independent(1), 1),
    )
    if recipe.layer_pca:
        objective = replace(objective, topology=size_layers(study, objective, "combiner_topology"))
    trained = train(
        objective,
        random_weights(objective.topology, recipe.folds, rng),
        Schedule(epochs=EPOCHS, decay=recipe.decay, rise=recipe.rise, tick=study.tick),
        Monitor("kfold", own.astype(np.float64)),
    )
    return CombiningNetwork(
        centre=centre,
        projection=projection / spread,
        topology=objective.topology,
        weights=trained.weights,
        gain=gain,
    )
