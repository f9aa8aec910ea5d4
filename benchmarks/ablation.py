"""Each stage of `paper` and `default` switched off or swapped, on six short series.

    python benchmarks/ablation.py [--seeds 3] [--presets paper default] [--stage pruning]

Each committee learns from 221 rows and forecasts steps 1 to 4 from every later one. Error and
time are geometric means over series and seeds, relative to the unchanged preset. The standard
error of the error's ratio is over those pairs.
"""

import argparse
import time
from dataclasses import replace
from functools import cache

import numpy as np

import quorumcast
from harness import on_all_cores, print_table
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.recipe import CHOICES, PRESETS
from quorumcast.fitting.spec import FitSpec
from support import systems

TRAINING, ROWS, HORIZON = 221, 400, 4
SERIES = ("sunspots", "henon", "mackey_glass", "threshold", "valve", "cooling_load")
SWITCHES = {
    "paper": [
        {"layer_pca": False},
        {"backpropagation": 0},
        {"bootstraps": 0},
        {"subcommittees": None},
        {"skip": True},
        {"rollout": True},
        {"transforms": True},
    ],
    "default": [
        {"smoothers": False},
        {"linear": False},
        {"transforms": False},
        {"lags": 12},
        {"skip": False},
        {"rollout": False},
    ],
}


def variants(preset):
    swaps = [{stage: choice} for stage, valid in CHOICES.items() for choice in valid]
    changed = [swap for swap in swaps if replace(PRESETS[preset], **swap) != PRESETS[preset]]
    return [{}, *changed, {"input_noise": 0.05}, *SWITCHES[preset]]


@cache
def series(name, seed):
    rng = np.random.default_rng(seed)
    table = quorumcast.sunspots() if name == "sunspots" else getattr(systems, name)(ROWS, rng)
    y = np.array(table["y"], dtype=float)[:, None]
    return y, table["u"][:, None] if "u" in table else y[:, :0]


def measure(job):
    """Mean absolute error, 95% coverage, the weights in the served networks, and seconds."""
    preset, changes, name, seed = job
    y, x = series(name, seed)
    roles, recipe = Roles(inputs=("u",)[: x.shape[1]]), replace(PRESETS[preset], **changes)
    task = FitSpec(horizon=HORIZON, roles=roles, recipe=recipe, seed=seed)
    started = time.process_time()
    ((_, committee),) = fit_committees([[Record(y[:TRAINING], x[:TRAINING])]], task)
    seconds = time.process_time() - started
    origins = range(TRAINING, len(y) - HORIZON + 1, 2)
    ahead = [committee.forecast_one(Record(y[:t], x[:t]), x[t : t + HORIZON])[0] for t in origins]
    truth = np.array([y[t : t + HORIZON] for t in origins])
    low, middle, high = np.stack([one.quantiles((0.025, 0.5, 0.975))[0] for one in ahead], axis=1)
    lagged = [group for group in committee.ensemble.groups if isinstance(group, LagMembers)]
    kept = sum(np.count_nonzero(group.weights) for group in lagged)
    each = kept / max(sum(len(group.networks) for group in lagged), 1)
    return np.abs(middle - truth).mean(), np.mean((low <= truth) & (truth <= high)), each, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--presets", nargs="+", default=list(SWITCHES))
    parser.add_argument("--stage", help="only the changes to this one")
    args = parser.parse_args()
    for preset in args.presets:
        tried = [one for one in variants(preset) if not (one and args.stage) or args.stage in one]
        runs = [(name, seed) for name in SERIES for seed in range(args.seeds)]
        jobs = [(preset, changes, *run) for run in runs for changes in tried]
        results = np.reshape(on_all_cores(measure, jobs), (len(runs), len(tried), -1)).T
        errors, times = (np.log(results[index] / results[index, 0]) for index in (0, 3))
        rows = [
            [
                ", ".join(f"`{stage}={choice}`" for stage, choice in changes.items())
                or "unchanged",
                f"{np.exp(error.mean()):.2f} ± {error.std() / np.sqrt(len(runs) - 1):.2f}",
                f"{np.exp(error[: args.seeds].mean()):.2f}",
                f"{coverage.mean():.0%}",
                f"{kept.mean():.0f}",
                f"{np.exp(seconds.mean()):.2f}",
            ]
            for changes, error, coverage, kept, seconds in zip(
                tried, errors, results[1], results[2], times, strict=True
            )
        ]
        print_table(
            [f"`{preset}`", "Error", "On sunspots", "95% coverage", "Weights a network", "Time"],
            rows,
        )


if __name__ == "__main__":
    main()
