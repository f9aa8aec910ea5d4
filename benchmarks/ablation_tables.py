"""Each part of a fitted `default` model switched off in turn, on real tables.

    python benchmarks/ablation_tables.py TASKS [--seed 0]

TASKS is the leaderboard's folder of tasks. Each is fitted once, before the windows that its last
fit serves, and up to 300 of its series are forecast in those. A figure is the geometric mean over a
family of the scaled quantile loss, relative to that of the unchanged model. Beside it is the mean
coverage of the 80% interval.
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
from quorumcast.fitting.candidates.shared.coding import NO_EFFECTS
from shops import LEVELS, errors

MOST_SERIES = 300


def each_series(model, change):
    return replace(model, series={key: change(each) for key, each in model.series.items()})


def with_seats(model, seat):
    shared = model.shared if seat else None
    return each_series(model, lambda each: replace(each, shared=shared, seat=seat))


def with_shared(model, **changes):
    shared = replace(model.shared, **changes)
    return each_series(model, lambda each: replace(each, shared=each.shared and shared))


def with_networks(model, **changes):
    return with_shared(model, networks=replace(model.shared.networks, **changes))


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
    networks = model.shared.networks
    return {
        "Unchanged": model,
        "Own members alone": with_seats(model, 0.0),
        "Shared networks alone": with_seats(model, 1.0),
        "Equal seats": with_seats(model, 0.5),
        "One shared network of two": with_networks(model, networks=networks.networks[:1]),
        "No effects of dates": with_networks(
            model, encoding=replace(networks.encoding, effects=NO_EFFECTS)
        ),
        "Their widths not calibrated": with_networks(model, widths=np.ones_like(networks.widths)),
        "A blend's interval not drawn in": with_shared(model, synergy=0.0),
        "Histories not cleaned": without(model, "history_spec", "cleaner"),
        "No widths by state": without(model, "calibration", "state"),
    }


def windows(task, table):
    """The past and the rows ahead, for each window that the task's last fit serves."""
    left, horizon = table.groupby("unique_id").cumcount(ascending=False), task["horizon"]
    for rows in range(task["fit_every"] * horizon, 0, -horizon):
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
