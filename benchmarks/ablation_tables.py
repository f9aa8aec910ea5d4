"""Each part of a fitted `default` model switched off in turn, on real tables.

    python benchmarks/ablation_tables.py TASKS [--seed 0]

TASKS is the leaderboard's folder of tasks. Each is fitted once, before the windows that its last
fit serves, and up to 300 of its series are forecast in up to 8 of those. A figure is the geometric
mean over a family of the scaled quantile loss, relative to that of the unchanged model. Beside it
is the mean coverage of the 80% interval.
"""

import argparse
import json
from dataclasses import replace
from functools import cache
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

import quorumcast
from harness import on_all_cores, print_table
from shops import LEVELS, errors

MOST_SERIES, MOST_WINDOWS = 300, 8


def each_series(model, change):
    return replace(model, series={key: change(each) for key, each in model.series.items()})


def with_shared(model, **changes):
    shared = replace(model.shared, **changes)
    return each_series(model, lambda each: replace(each, shared=each.shared and shared))


def with_weights(model, factors):
    """With each forecaster's weight multiplied by its factor, by name; the others keep theirs."""

    def scaled(weights):
        own = weights * [factors.get(name, 1) for name in model.shared.names]
        return own / own.sum() if own.any() else weights

    by_series = {key: scaled(own) for key, own in model.shared.series_weights.items()}
    return with_shared(model, weights=scaled(model.shared.weights), series_weights=by_series)


def without(model, part, field):
    """With None for a field of one part of every committee."""
    batches = {id(each.batch): each.batch for each in model.series.values()}

    @cache
    def changed(key):
        return replace(
            batches[key], **{part: replace(getattr(batches[key], part), **{field: None})}
        )

    return each_series(model, lambda each: replace(each, batch=changed(id(each.batch))))


def variants(model):
    count = len(model.shared.weights)
    return {
        "Unchanged": model,
        "No local ensemble": with_weights(model, {"local_ensemble": 0}),
        "No shared networks": with_weights(model, {"shared_networks": 0}),
        "No Gaussian process": with_weights(model, {"gaussian_process": 0}),
        "Equal weights": with_shared(model, weights=np.full(count, 1 / count), series_weights={}),
        "The blend not calibrated": with_shared(model, widths=np.ones(2)),
        "No season for new series": with_shared(model, peer_seasons=None),
        "Histories not cleaned": without(model, "history_spec", "cleaner"),
        "No widths by state": without(model, "calibration", "state"),
    }


def windows(task, table):
    """The past and the rows ahead, for each window that the task's last fit serves."""
    left, horizon = table.groupby("unique_id").cumcount(ascending=False), task["horizon"]
    for rows in range(min(task["fit_every"], task["windows"]) * horizon, 0, -horizon):
        yield table[left >= rows], table[(left < rows) & (left >= rows - horizon)]


def fitted(task, past, seed):
    given = {"inputs": task["inputs"], "static_inputs": task["static"], "holidays": task["country"]}
    options = {name: value for name, value in given.items() if value}
    return quorumcast.fit(past, task["horizon"], seed=seed, **options)


def loss_and_coverage(task, model, splits):
    ids = pd.Series([each.series.id for each in model.series.values()])
    ids, losses = ids.sample(min(len(ids), MOST_SERIES), random_state=0), []
    for split in splits:
        past, ahead = (rows[rows.unique_id.isin(ids)] for rows in split)
        future = ahead[["unique_id", "ds", *task["inputs"]]] if task["inputs"] else None
        found = model.forecast(history=past, future=future, quantiles=LEVELS.tolist())
        losses.append(errors(past, ahead, found.to_pandas(), task["season"])[1:])
    return np.mean(losses, axis=0)


def measure(job):
    folder, task, seed = job
    splits = list(windows(task, pd.read_parquet(folder / f"{task['name']}.parquet")))
    splits = splits[:: -(-len(splits) // MOST_WINDOWS)]
    model = fitted(task, splits[0][0], seed)
    return {name: loss_and_coverage(task, each, splits) for name, each in variants(model).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tasks = json.loads((args.tasks / "tasks.json").read_text())
    results = pd.DataFrame(on_all_cores(measure, [(args.tasks, task, args.seed) for task in tasks]))
    losses, coverage = (results.map(itemgetter(index)) for index in (0, 1))
    families = [task["family"] for task in tasks]
    logs = np.log(losses.div(losses.Unchanged, axis=0))
    ratios, covered = (each.groupby(families, sort=False).mean() for each in (logs, coverage))
    cells = np.exp(ratios).map("{:.3f}, ".format) + covered.map("{:.1%}".format)
    print_table(["", *cells.index], [[name, *own] for name, own in cells.items()])


if __name__ == "__main__":
    main()
