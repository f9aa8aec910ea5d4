"""The paper's sunspot figures in our spread over seeds, under several readings of its text.

    python benchmarks/sunspots.py [--seeds 100]

No fit reads a year past its training period. docs/paper.md explains the readings.
"""

import argparse
from itertools import product
from typing import NamedTuple

import numpy as np

import quorumcast
from harness import print_table
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.recipe import PRESETS
from quorumcast.fitting.spec import FitSpec
from sunspot_readings import LAGS, STEPS, TARGETS, forecasters, records

Y = np.array(quorumcast.sunspots()["y"], dtype=float)
FIRST_YEAR, COMMON_VARIANCE, DEFAULT_SEEDS = 1700, 1535, 20


class Task(NamedTuple):
    step: int
    periods: tuple[tuple[int, int], ...]  # the first is for training


ONE = Task(1, ((1700, 1920), (1921, 1955), (1956, 1979)))
FOUR = Task(4, ((1700, 1955), (1956, 1996)))
REPORTED = Task(4, ((1700, 1957), (1958, 1996)))  # report 2.4.4: 258 points, then 39
PUBLISHED = np.array([0.090, 0.085, 0.157, 0.3119, 0.3361])  # the hybrid's, on ONE and FOUR
COLUMNS = [f"Step {task.step}, {a}–{b}" for task in (ONE, FOUR) for a, b in task.periods]
UNSEEN = [1, 2, 4]  # of those columns


class Scoring(NamedTuple):
    scale: str = "own variance"
    steps: str = "last step"
    years: str = "stated years"

    def __str__(self):
        changed = [own for own, usual in zip(self, Scoring(), strict=True) if own != usual]
        return ", ".join(changed) or self.scale


SCORINGS = [
    Scoring(*choices)
    for choices in product(
        ("own variance", "divisor 1535", "training variance", "own scale"),
        ("last step", "mean of steps"),
        ("stated years", "first 12 years as lags", "split at 1957"),
    )
]
OWN_SCALE, POOLED = Scoring(scale="own scale"), Scoring(steps="mean of steps")


def years(first, last):
    return Y[first - FIRST_YEAR : last - FIRST_YEAR + 1]


def score(forecasts, task, period, scoring):
    """The normalised squared error; of the median one, if there are several forecasts."""
    first, last = period
    first += LAGS * (scoring.years == "first 12 years as lags")
    steps = slice(0 if scoring.steps == "mean of steps" else task.step - 1, task.step)
    rows = TARGETS[steps]
    scored = (rows >= first - FIRST_YEAR) & (rows <= last - FIRST_YEAR)
    others = {"divisor 1535": COMMON_VARIANCE, "training variance": years(*task.periods[0]).var()}
    error = np.median(((forecasts[:, steps] - Y[rows])[:, scored] ** 2).mean(axis=1))
    return error / others.get(scoring.scale, years(*period).var())


def on_own_scale(forecaster, known, period):
    """As if the period were normalised by its own mean and variance, which takes hindsight."""
    gain = known.std() / period.std()
    shift = known.mean() - gain * period.mean()
    return (forecaster(Y * gain + shift) - shift) / gain


def served(committee, task):
    """Each unseen period's error from `forecast` itself, with its bounds and its guards."""
    forecasts = np.full((1, *TARGETS.shape), np.nan)
    rows = TARGETS[task.step - 1] + FIRST_YEAR
    for place in np.flatnonzero((rows > task.periods[0][1]) & (rows <= task.periods[-1][1])):
        (history,) = records(Y[: TARGETS[0, place]])
        ahead, _ = committee.forecast_one(history, np.empty((STEPS, 0)))
        forecasts[0, :, place] = ahead.mean()[0, :, 0]
    return [score(forecasts, task, period, Scoring()) for period in task.periods]


def measure(task, seed):
    """Each period's error by (forecaster, scoring), and whether the preset kept its combiner."""
    known = years(*task.periods[0])
    committee, readings = forecasters(known, task.step, seed)
    errors = {("`paper`, served `mean`", Scoring()): served(committee, task)}
    if seed < DEFAULT_SEEDS:
        spec = FitSpec(horizon=STEPS, recipe=PRESETS["default"], seed=seed)
        _, default = next(fit_committees([records(known)], spec))
        errors["`default`, served `mean`", Scoring()] = served(default, task)
    for name, forecaster in readings.items():
        plain = forecaster(Y)
        for period in task.periods:
            rescaled = on_own_scale(forecaster, known, years(*period))
            for scoring in SCORINGS:
                forecasts = rescaled if scoring.scale == "own scale" else plain
                error = score(forecasts, task, period, scoring)
                errors.setdefault((name, scoring), []).append(error)
    return errors, committee.ensemble.network is not None


def by_reading(measured):
    """(n_seeds, n_columns) for each (forecaster, scoring)."""

    def columns(task, key):
        return np.array([errors[key] for errors, _ in measured[task] if key in errors])

    return {
        key: np.hstack(
            [columns(ONE, key), columns(REPORTED if "split at 1957" in key[1] else FOUR, key)]
        )
        for key in measured[ONE][0][0]
    }


def cells(values):
    return ["–" if np.isnan(value) else f"{value:.3f}" for value in values]


def in_spread(errors):
    """The median, its 5% to 95% range, and how many seeds reach the published figure."""
    quantiles, reached = np.quantile(errors, [0.5, 0.05, 0.95], axis=0), errors <= PUBLISHED
    return list(map("{:.3f} ({:.3f}–{:.3f}) [{}]".format, *quantiles, reached.sum(axis=0)))


def report(measured):
    found = by_reading(measured)
    medians = {key: np.median(errors, axis=0) for key, errors in found.items()}
    singly = [scoring for scoring in SCORINGS if "," not in str(scoring)]
    rows = [[scoring, *in_spread(found["Hybrid", scoring])] for scoring in singly]
    print_table(["Hybrid, scored by", *COLUMNS], [["Published", *cells(PUBLISHED)], *rows])

    rows, plain = [], found["Plain mean of 20", Scoring()]
    for name in (name for name, scoring in found if scoring == Scoring()):
        errors, absent = found[name, Scoring()], np.full(len(COLUMNS), np.nan)
        wins = (errors < plain[: len(errors)]).sum(axis=0)[UNSEEN]
        others = [medians.get((name, scoring), absent)[-1] for scoring in (OWN_SCALE, POOLED)]
        rows.append([name, *cells([*medians[name, Scoring()], *others]), ", ".join(map(str, wins))])
    last = [f"The last, {scoring}" for scoring in (OWN_SCALE, POOLED)]
    print_table(["Forecaster", *COLUMNS, *last, "Wins"], rows)

    gaps = {key: np.sqrt(np.mean(np.log(own / PUBLISHED) ** 2)) for key, own in medians.items()}
    ranked = sorted((key for key in gaps if np.isfinite(gaps[key])), key=gaps.get)
    kinds = {
        f"Of all {len(ranked)}": ranked,
        "With one change of scoring": [key for key in ranked if key[1] in singly],
        "Without hindsight": [key for key in ranked if key[1].scale != "own scale"],
        "Scored plainly": [key for key in ranked if key[1] == Scoring()],
    }
    rows = [
        [kind, "{}; {}".format(*key), f"{gaps[key]:.2f}", *in_spread(found[key])]
        for kind, (key, *_) in kinds.items()
    ]
    print_table(["Nearest", "Reading", "Gap", *COLUMNS], rows)
    for task in (ONE, FOUR):
        kept = sum(kept for _, kept in measured[task])
        print(f"Trained to {task.periods[0][1]}, {kept} seeds keep the combining network.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(parser.parse_args().seeds)
    report({task: [measure(task, seed) for seed in seeds] for task in (ONE, FOUR, REPORTED)})


if __name__ == "__main__":
    main()
