"""Beside R's nnetar on the sunspots of 1700 to 1920, on one core.

    python benchmarks/nnetar.py

Needs Rscript with the package forecast (Debian: r-cran-forecast).
"""

import itertools
import os
import subprocess
import tempfile

import numpy as np
from support.deployments import Quorumcast
from threadpoolctl import threadpool_limits

import quorumcast
from harness import ONE_THREAD, print_table, times
from quorumcast.basics.records import Roles
from quorumcast.committee.members.lags.network import Topology, random_weights
from quorumcast.committee.transforms import RAW
from quorumcast.data.series import as_record
from quorumcast.fitting.candidates.lags.embedding import fit_embedding
from quorumcast.fitting.optimise.levenberg_marquardt import Schedule, train
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.prepare.training_set import gather
from quorumcast.fitting.recipe import Recipe

Y = np.array(quorumcast.sunspots()["y"][:221], dtype=float)
LAGS, UNITS, NETWORKS, REPEATS = 9, 5, 20, 15
PEER = f"""
suppressMessages(library(forecast)); set.seed(0); y <- ts(scan("stdin", quiet=TRUE))
runs <- replicate({REPEATS}, {{
  seconds <- system.time(fit <<- nnetar(y, p={LAGS}, size={UNITS}))[["elapsed"]]
  each <- sapply(fit$model, function(net) mean(net$residuals^2)) * var(y)
  c(seconds, mean(each), mean(residuals(fit)^2, na.rm=TRUE))
}})
cat(apply(runs, 1, median), system.time(forecast(fit, h=12, PI=TRUE))[["elapsed"]])
"""


def train_for(epochs, seed):
    """Twenty networks, as presets train them on a noisy series: inputs rotated, and no momentum.

    Returns their mean training error, and that of their mean.
    """
    rng, rows = np.random.default_rng(seed), np.arange(LAGS, len(Y))
    sample = gather([as_record(Y[:, None], 1)], Roles())
    embedding = fit_embedding(sample, (tuple(range(1, LAGS + 1)),), RAW, Recipe(), rng)
    standard = embedding.standardise(sample.values)
    objective = Objective(
        topology=Topology(inputs=LAGS, hidden=(UNITS,)),
        windows=embedding.windows(standard, rows, 1),
        targets=standard[rows, 0],
        emphasis=np.ones((NETWORKS, len(rows))),
    )
    start = random_weights(objective.topology, NETWORKS, rng)
    trained = train(objective, start, Schedule(epochs=epochs, momentum=0))
    errors = objective.errors(trained.weights) * Y.std()
    return np.mean(errors**2), np.mean(errors.mean(axis=0) ** 2)


def measure_training(each, together):
    """Time the fewest epochs after which both errors, over seeds, are as low as nnetar's."""
    for epochs in range(10, 100):
        errors = np.median([train_for(epochs, seed) for seed in range(REPEATS)], axis=0)
        if errors[0] <= each and errors[1] <= together:
            break
    seeds = itertools.count()
    return np.median(times(lambda: train_for(epochs, next(seeds)), REPEATS)), *errors


def main():
    peer = subprocess.check_output(
        ["Rscript", "-e", PEER], input=" ".join(map(str, Y)), text=True, env=os.environ | ONE_THREAD
    )
    fit, each, together, intervals = map(float, peer.split())
    with threadpool_limits(1):
        ours, our_each, our_together = measure_training(each, together)
    rows = [
        ["Twenty 9-5-1 networks, ms", 1e3 * ours, 1e3 * fit, ours / fit],
        ["Their mean training error", our_each, each, our_each / each],
        ["The training error of their mean", our_together, together, our_together / together],
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        Quorumcast("serve", folder, workers=1) as server,
        server.client() as api,
    ):
        for preset in ("paper", "default"):

            def whole(preset=preset):
                api.train("sunspots", {"y": Y.tolist()}, horizon=12, preset=preset)
                api.forecast("sunspots")

            seconds = np.median(times(whole, 5))
            name = f"`{preset}` and a 12-step forecast with intervals, through HTTP, s"
            rows.append([name, seconds, fit + intervals, seconds / (fit + intervals)])
    print_table(["", "Quorumcast", "nnetar", "Ratio"], rows)


if __name__ == "__main__":
    main()
