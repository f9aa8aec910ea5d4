"""The paper's sunspot figures beside ours, over many seeds.

    python benchmarks/sunspots.py [--seeds 20]

Each cell is the median normalised squared error, with the quartiles over the seeds.
"""

import argparse
from dataclasses import replace

import numpy as np

import quorumcast
from harness import on_all_cores, print_table
from quorumcast.committee.batch import Aligned
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.recipe import PRESETS
from quorumcast.fitting.spec import FitSpec
from quorumcast.records import Record

Y = np.array(quorumcast.sunspots()["y"], dtype=float)[:, None]
COMMON_VARIANCE, FIRST_YEAR, WARM_UP = 1535, 1700, 24
ROWS = ["`paper`: single member", "`paper`: plain mean", "`paper`: hybrid", "`default`: `mean`"]
# Steps ahead: the last year of training, the periods, and what the paper reports for them.
TASKS = {
    1: (
        1920,
        [(1700, 1920), (1921, 1955), (1956, 1979)],
        {"committee": [0.096, 0.104, 0.169], "hybrid": [0.090, 0.085, 0.157]},
    ),
    4: (1955, [(1700, 1955), (1956, 1996)], {"hybrid": [0.3119, 0.3361]}),
}


def record(rows):
    return Record(Y[:rows], np.empty((rows, 0)))


def squared_errors(job):
    """(row of the table, period)"""
    step, seed = job
    last, periods, _ = TASKS[step]
    unselected = replace(PRESETS["paper"], subcommittees=None, pruning="none", combiner="mean")
    training, whole = [[record(last - FIRST_YEAR + 1)]], Aligned.of([Y], len(Y))
    plain, hybrid, default = (
        next(fit_committees(training, FitSpec(horizon=4, recipe=recipe, seed=seed)))[1]
        for recipe in (unselected, PRESETS["paper"], PRESETS["default"])
    )
    errors = []
    for first, final in periods:
        rows = np.arange(max(first - FIRST_YEAR, WARM_UP + step), final - FIRST_YEAR + 1)
        members = plain.ensemble.forecast(whole, rows[None] - step + 1, step).members[
            0, :, :, -1, 0
        ]
        starts = [([record(row - step + 1)], np.empty((1, step, 0))) for row in rows]
        forecasts = [
            members,
            [members.mean(axis=0)],
            [[hybrid.forecast(*start).distribution.median[0, -1, 0] for start in starts]],
            [[default.forecast(*start).distribution.mean()[0, -1, 0] for start in starts]],
        ]
        errors.append([np.median(((some - Y[rows, 0]) ** 2).mean(axis=1)) for some in forecasts])
    return np.transpose(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    for step, (last, periods, published) in TASKS.items():
        errors = on_all_cores(squared_errors, [(step, seed) for seed in seeds])
        own = [Y[first - FIRST_YEAR : final - FIRST_YEAR + 1].var() for first, final in periods]
        rows = [
            [f"Published {name}", "not stated", *figures] for name, figures in published.items()
        ]
        for label, divisor in ((COMMON_VARIANCE, COMMON_VARIANCE), ("own variance", np.array(own))):
            quartiles = np.quantile(np.divide(errors, divisor), [0.5, 0.25, 0.75], axis=0)
            for name, cells in zip(ROWS, quartiles.transpose(1, 2, 0), strict=True):
                rows.append([name, label, *("{:.3f} ({:.3f}–{:.3f})".format(*c) for c in cells)])
        title = f"Step {step}, trained to {last}"
        print_table([title, "Divisor", *(f"{first}–{final}" for first, final in periods)], rows)


if __name__ == "__main__":
    main()
