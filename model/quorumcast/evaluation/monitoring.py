"""How a committee fares on the rows that were appended after its training.

A forecast is a function of the committee and the rows before it, so earlier forecasts are made
again when they are scored. Nothing is stored, and a corrected row corrects the score.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import comb

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.data.labels import Label
from quorumcast.data.series import Series
from quorumcast.errors import SeriesTooShort
from quorumcast.evaluation.scoring import forecast_window, means, metric_names, pooled, tally
from quorumcast.fitting.batch import fit_series
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.header import Header
from quorumcast.notices import Notice
from quorumcast.progress import Progress, share_of
from quorumcast.results import LiveReport

LEVELS = (80.0, 95.0)
MAX_CUTOFFS = 60
# The share of misses that each level may have before it counts against the model. It is above the
# nominal share, since a calibration from one series is never exact.
_TOLERATED_MISSES = (0.3, 0.1)
_FALSE_ALARM = 0.001
_DRIFT_SPANS = (5, 15, MAX_CUTOFFS)


@dataclass(frozen=True)
class LiveScore:
    """The tally of one series' recent forecasts, and the evidence of drift if there is any."""

    unique_id: Label | None
    tally: Floats
    n_scored: int
    drift: str | None


@dataclass(frozen=True)
class Challenge:
    """The mean scaled pinball loss of two committees on the same unseen rows."""

    current: float
    challenger: float


def _tallies(committee: Committee, series: Series, first: int) -> list[Floats]:
    """Score a forecast from each recent cutoff from `first` on."""
    tallies = []
    for cutoff in range(max(first, series.length - MAX_CUTOFFS), series.length):
        horizon = min(committee.horizon, series.length - cutoff)
        with suppress(SeriesTooShort):
            window = forecast_window(committee, series.records[-1], cutoff, horizon, LEVELS)
            tallies.append(tally(window, LEVELS))
    return tallies


def score_live(fitted: Iterable[FittedSeries]) -> list[LiveScore]:
    """Score the forecasts that the newest appended rows have answered."""
    return list(map(_score_live, fitted))


def _score_live(fitted: FittedSeries) -> LiveScore:
    tallies = _tallies(fitted.committee, fitted.series, fitted.trained_length)
    coverage = metric_names(LEVELS).index("coverage-80")
    next_steps = [part[:, coverage : coverage + 2, 0] for part in tallies if part[1, coverage, 0]]
    return LiveScore(fitted.series.id, pooled(tallies, LEVELS), len(next_steps), _drift(next_steps))


def _drift(next_steps: list[Floats]) -> str | None:
    """A binomial test of the one-step misses, which are nearly independent for a sound model."""
    for span in _DRIFT_SPANS if next_steps else ():
        recent = np.array(next_steps[-span:])
        misses = np.rint((1 - recent[:, 0] / recent[:, 1]).sum(axis=0)).astype(int).tolist()
        for level, missed, rate in zip(LEVELS, misses, _TOLERATED_MISSES, strict=True):
            n = len(recent)
            chance = sum(comb(n, k) * rate**k * (1 - rate) ** (n - k) for k in range(missed, n + 1))
            if chance < _FALSE_ALARM:
                return f"{missed} of the last {n} observations fell outside the {level:g}% interval"
    return None


def summarise_live(scores: Iterable[LiveScore]) -> LiveReport:
    """Pool the live scores of a model's series."""
    results = list(scores)
    metrics, by_step = means(pooled((score.tally for score in results), LEVELS), LEVELS)
    notices = tuple(
        Notice("drift", f"{score.drift}; consider retraining", score.unique_id)
        for score in results
        if score.drift
    )
    n_scored = sum(score.n_scored for score in results)
    drifted = [notice.unique_id for notice in notices]
    return LiveReport(len(results), n_scored, metrics, by_step, drifted, notices)


def challenge(
    current: Sequence[FittedSeries], header: Header, progress: Progress | None = None
) -> list[Challenge | None]:
    return [
        _challenge(each, header, share_of(progress, i, len(current)))
        for i, each in enumerate(current)
    ]


def _challenge(
    current: FittedSeries, header: Header, progress: Progress | None = None
) -> Challenge | None:
    """Train a rival without the newer half of the appended rows, and score both on that half.

    None if there is nothing to compare on.
    """
    series = current.series
    held_out = min((series.length - current.trained_length) // 2, MAX_CUTOFFS)
    if held_out < 1:
        return None
    first = series.length - held_out
    rival = fit_series(series.until(first), header, progress)
    own, other = (
        means(pooled(_tallies(fitted.committee, series, first), LEVELS), LEVELS)[0]["pinball"]
        for fitted in (current, rival)
    )
    return None if own is None or other is None else Challenge(own, other)


def challenger_wins(challenges: Iterable[Challenge | None]) -> bool:
    """Whether retraining lowered the loss over all series. Without evidence, it did not."""
    return sum(each.current - each.challenger for each in challenges if each) > 0
