"""The forecasters of `sunspots.py`: preset `paper`, and readings of the text that it does not take.

A forecaster maps a series to (n_forecasts, step, origin): the forecasts from each of `ORIGINS`.
Steps that it does not forecast are NaN.
"""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from quorumcast.basics.records import Record
from quorumcast.committee.batch import Aligned
from quorumcast.committee.members.lags.network import Topology, predict, random_weights
from quorumcast.committee.members.lags.rollout import RolloutWindows
from quorumcast.fitting.cohorts import cohorts
from quorumcast.fitting.context import Stream
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule, train
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.optimise.pca import principal_components
from quorumcast.fitting.paper import selection as stages
from quorumcast.fitting.paper.backpropagation import backpropagate
from quorumcast.fitting.paper.components import choose_components
from quorumcast.fitting.paper.estimates import bootstrap, error_estimate
from quorumcast.fitting.paper.layer_pca import size_layers
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.recipe import PRESETS
from quorumcast.fitting.spec import FitSpec

PAPER = PRESETS["paper"]
LAGS, STEPS = PAPER.lags, 4
ORIGINS = np.arange(LAGS, 297)  # the first row that is forecast, up to 1996
TARGETS = ORIGINS + np.arange(STEPS)[:, None]  # (step, origin): the row that is forecast


def learn(context, inputs, targets, count=1, components=None, hidden=(4, 3)):
    """Paper III-B on `inputs` (n_inputs, n_rows), with every signal at unit variance (2.2.6).

    `components` is how many of the first to read, or "t" for the preset's tests. With no `hidden`,
    layer PCA sizes the network. Returns a function from inputs to (count, n_rows).
    """
    rng, centre = context.rng(Stream.COMBINER), inputs.mean(axis=1, keepdims=True)
    standard = (targets - targets.mean()) / targets.std()
    projection = np.diag(1 / inputs.std(axis=1))
    if components:
        found = principal_components(inputs - centre)
        real = found.variances > 1e-9 * found.variances[0]  # a network may be in both subcommittees
        projection = found.directions[real] / np.sqrt(found.variances[real, None])
        scores = projection @ (inputs - centre)
        projection = projection[
            choose_components("t", found.variances[real], scores, standard, rng)
            if components == "t"
            else slice(components)
        ]
    rows = np.ones((count, len(targets)), dtype=bool)
    shape = Topology(
        inputs=len(projection), hidden=hidden or PAPER.hidden, activation=PAPER.activation
    )
    windows = RolloutWindows.of_rows(projection @ (inputs - centre))
    objective = Objective(topology=shape, windows=windows, targets=standard, emphasis=1.0 * rows)
    if not hidden:
        shape, _ = size_layers(context, objective, Stream.COMBINER_SIZES, "topology")
    weights = random_weights(shape, count, rng)
    schedule = Schedule(
        epochs=PAPER.effort.epochs, momentum=0, rise=PAPER.rise, tolerance=PAPER.effort.tolerance
    )
    for turn in range(PAPER.bootstraps):
        drawn = bootstrap(rows, PAPER.bootstrap_share, rng)
        resampled = replace(objective, topology=shape, emphasis=drawn)
        if not turn:
            weights = backpropagate(resampled, weights, PAPER.backpropagation)
        monitor = error_estimate("resample", rows, drawn, rng)
        weights = train(resampled, weights, schedule, monitor).weights
    return lambda new: (
        predict(shape, weights, projection @ (new - centre))[:, 0] * targets.std() + targets.mean()
    )


def lags_of(series, origins=ORIGINS):
    return series[origins - np.arange(1, LAGS + 1)[:, None]]


def at_step(step, forecasts):
    padded = np.full((len(forecasts), *TARGETS.shape), np.nan)
    padded[:, step - 1] = forecasts
    return padded


def lag_networks(context, known, components, step=1):
    """Twenty 4-3-1 networks, iterated if they learn one step, and else direct."""
    origins = np.arange(LAGS, len(known) - step + 1)
    resampled = lags_of(known, origins), known[origins + step - 1]
    networks = learn(context, *resampled, PAPER.effort.restarts, components)

    def forecast(series):
        if step > 1:
            return at_step(step, networks(lags_of(series)))
        lags = np.tile(lags_of(series), (PAPER.effort.restarts, 1, 1))
        for _ in range(STEPS):
            lags = np.concatenate([networks(lags[:, :LAGS])[:, None], lags], axis=1)
        return lags[:, STEPS - 1 :: -1]

    return forecast


def combiner(context, known, feed, steps, **design):
    """One network from `feed`, a forecaster, to the value. It learns `steps` of the known rows."""
    chosen = (len(known) > TARGETS) & np.isin(np.arange(1, STEPS + 1), steps)[:, None]
    inputs = feed(np.pad(known, (0, ORIGINS[-1])))[:, chosen]
    network = learn(context, inputs, known[TARGETS[chosen]], **design)
    return lambda series: network(feed(series).reshape(len(inputs), -1)).reshape(1, STEPS, -1)


def mean_of(forecaster):
    return lambda series: forecaster(series).mean(axis=0, keepdims=True)


def records(values):
    return [Record(values[:, None], np.empty((len(values), 0)))]


def run(members, series):
    return members.forecast(Aligned.of([series[:, None]], len(series)), ORIGINS[None], STEPS)


def forecasters(known, step, seed):
    """The preset's committee, and each reading by name. They learn from `known` alone."""
    training, spec = [records(known)], FitSpec(horizon=STEPS, recipe=PAPER, seed=seed)
    # The networks before selection are not kept, so they are read on their way to it.
    with patch.object(
        stages, "choose_subcommittees", wraps=stages.choose_subcommittees
    ) as choosing:
        _, committee = next(fit_committees(training, spec))
    _, context = next(iter(cohorts(training, spec)))

    def twenty(series):
        return run(choosing.call_args.args[0], series)[0, :, 0, :, :, 0].mT

    def members(series):
        return run(committee.ensemble, series).members[0, ..., 0].mT

    def two_means(series):
        return np.array(
            [some.mean(0) for some in np.split(members(series), PAPER.subcommittees[:1])]
        )

    def paths(series):
        return at_step(step, members(series)[:, :step].reshape(-1, len(ORIGINS)))

    combining, six = partial(combiner, context, known), lag_networks(context, known, 6)
    return committee, {
        "Single network": twenty,
        "Plain mean of 20": mean_of(twenty),
        "Mean of the 24 members": mean_of(members),
        "Hybrid": lambda series: run(committee.ensemble, series).point[..., 0].mT,
        "Combiner of the 24 members": combining(members, [step]),
        "Combiner, by tests and layer PCA": combining(members, [step], components="t", hidden=None),
        "Combiner of the two subcommittees' means": combining(two_means, [step]),
        "Combiner of whole paths": combining(paths, [step], components=6),
        "Combiner trained on every step": combining(members, range(1, step + 1), components=6),
        "4-3-1 on six components, mean": mean_of(six),
        "4-3-1 on six components, combiner": combining(six, [step]),
        "4-3-1 on six components, direct": mean_of(lag_networks(context, known, 6, step)),
        "4-3-1 on four components, mean": mean_of(lag_networks(context, known, 4)),
    }
