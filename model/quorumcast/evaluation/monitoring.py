"""How a committee fares on the rows that were appended after its training.

A forecast is a function of the committee and the rows before it, so earlier forecasts are made
again when they are scored. Nothing is stored, and a corrected row corrects the score.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from quorumcast.arrays import Floats
from quorumcast.batches import in_batches
from quorumcast.committee.cleaning.findings import Finding
from quorumcast.data.labels import Label
from quorumcast.evaluation.hindsight import cut_together, fit_in_the_past
from quorumcast.evaluation.scoring import forecast_windows, means, metric_names, pooled, tally
from quorumcast.fitting.sharing import plan_shared
from quorumcast.forecasting.findings import worded_findings
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.shared_plan import SharedPlan
from quorumcast.forecasting.subjects import Subject
from quorumcast.header import Header
from quorumcast.notices import Notice
from quorumcast.progress import Progress
from quorumcast.results import LiveReport

LEVELS = (80.0, 95.0)
MAX_CUTOFFS = 60
# The share of misses that each level may have before it counts against the model. It is above the
# nominal share, since a calibration from one series is never exact.
_TOLERATED_MISSES = (0.35, 0.15)
_FALSE_ALARM = 0.001
_SERIES_AT_ONCE, _CUTOFFS_AT_ONCE = 2_000, 4_000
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


def _tallies(
    subjects: Sequence[Subject], firsts: Sequence[int]
) -> tuple[list[Floats], list[tuple[Finding, ...]]]:
    """For each subject, the tallies of a forecast from each recent cutoff from its first on.

    And what the cleaning found before the last of them.
    """
    horizon = subjects[0].options.horizon
    rows = [
        range(max(first, each.series.length - MAX_CUTOFFS), each.series.length)
        for each, first in zip(subjects, firsts, strict=True)
    ]
    steps = min(horizon, max(map(len, rows)))
    cutoffs = ((subject, row) for subject, own in zip(subjects, rows, strict=True) for row in own)
    parts, findings = [], []
    for batch in in_batches(cutoffs, _CUTOFFS_AT_ONCE):
        windows = forecast_windows(batch, steps, LEVELS)
        parts.append(tally(windows, LEVELS))
        findings += windows.findings
    tallies = np.concatenate(parts or [np.zeros((0, 2, len(metric_names(LEVELS)), 0))])
    ends = np.cumsum(list(map(len, rows)))
    last = [findings[end - 1] if own else () for end, own in zip(ends, rows, strict=True)]
    return np.split(tallies, ends[:-1]), last


def score_live(subjects: Iterable[Subject]) -> list[LiveScore]:
    """Score the forecasts that the newest appended rows have answered."""
    scores, coverage = [], metric_names(LEVELS).index("coverage-80")
    for batch in in_batches(subjects, _SERIES_AT_ONCE):
        firsts = [each.fitted.trained_length for each in batch]
        for each, tallies, found in zip(batch, *_tallies(batch, firsts), strict=True):
            next_steps = tallies[:, :, coverage : coverage + len(LEVELS), :1]
            next_steps = next_steps[next_steps[:, 1].any(axis=(1, 2))]
            drift = _lasting_change(found, each) or _drift(next_steps)
            scores.append(LiveScore(each.series.id, tallies.sum(axis=0), len(next_steps), drift))
    return scores


def _lasting_change(found: tuple[Finding, ...], subject: Subject) -> str | None:
    """Forecasts soon follow such a change, so their misses alone would not show it."""
    series = subject.series.until(subject.series.length - 1)
    appended = series.length - subject.fitted.trained_length
    new = [
        each for each in found if each.code in ("level_shift", "ended") and -each.first <= appended
    ]
    return worded_findings(new, series)[0].message if new else None


def _drift(next_steps: Floats) -> str | None:
    """A binomial test of the one-step misses, which are nearly independent for a sound model."""
    for span in _DRIFT_SPANS if len(next_steps) else ():
        recent = next_steps[-span:, :, :, 0]
        misses = np.rint((1 - recent[:, 0] / recent[:, 1]).sum(axis=0)).astype(int)
        chances = special.bdtrc(misses - 1, len(recent), _TOLERATED_MISSES)
        for level, missed, chance in zip(LEVELS, misses, chances, strict=True):
            if chance < _FALSE_ALARM:
                fell = f"{missed} of the last {len(recent)} observations fell"
                return f"{fell} outside the {level:g}% interval"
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


def _rival_rows(fitted: FittedSeries) -> int:
    """All but the newer half of the appended rows."""
    length = fitted.series.length
    return length - min((length - fitted.trained_length) // 2, MAX_CUTOFFS)


def plan_rival(current: Sequence[FittedSeries], header: Header) -> SharedPlan | None:
    """The shared networks of the rivals in a `challenge`."""
    past = [each.series.until(_rival_rows(each)) for each in current]
    return plan_shared(cut_together(past, header.options.horizon), header)


def challenge(
    current: Sequence[FittedSeries],
    header: Header,
    progress: Progress | None = None,
    shared: Shared | None = None,
) -> list[Challenge | None]:
    """Train rivals without the newer half of the appended rows, and score both on that half.

    None where there is nothing to compare on.
    """
    firsts = {
        place: rows
        for place, each in enumerate(current)
        if (rows := _rival_rows(each)) < each.series.length
    }
    past = [current[place].series.until(first) for place, first in firsts.items()]
    rivals = fit_in_the_past(past, header, progress, shared)
    challenges: list[Challenge | None] = [None] * len(current)
    if not (
        pairs := [
            (place, rival)
            for place, rival in zip(firsts, rivals, strict=True)
            if isinstance(rival, FittedSeries)
        ]
    ):
        return challenges
    subjects = [
        Subject(fitted, current[place].series, header.options, header.layout, [])
        for place, rival in pairs
        for fitted in (current[place], rival)
    ]
    tallies, _ = _tallies(subjects, [firsts[place] for place, _ in pairs for _ in range(2)])
    losses = [means(own.sum(axis=0), LEVELS)[0]["pinball"] for own in tallies]
    for (place, _), own, other in zip(pairs, losses[::2], losses[1::2], strict=True):
        if own is not None and other is not None:
            challenges[place] = Challenge(own, other)
    return challenges


def challenger_wins(challenges: Iterable[Challenge | None]) -> bool:
    """Whether retraining lowered the loss over all series. Without evidence, it did not."""
    return sum(each.current - each.challenger for each in challenges if each) > 0
