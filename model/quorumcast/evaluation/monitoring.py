"""How a committee fares on the rows that were appended after its training.

A forecast is a function of the committee and the rows before it, so earlier forecasts are made
again when they are scored. Where a server has kept what was really said, `published.py` scores
that instead.

A few series are forecast from every recent row. A catalogue shares a budget of forecasts, which
start at spaced rows; only series that missed most of those are tested row by row for drift.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Floats
from quorumcast.basics.batches import in_batches
from quorumcast.basics.notices import Notice
from quorumcast.basics.progress import Progress
from quorumcast.committee.cleaning.findings import Finding
from quorumcast.data.labels import Label
from quorumcast.data.table import Columns
from quorumcast.evaluation.hindsight import cut_together, fit_in_the_past
from quorumcast.evaluation.scoring import (
    ScoredWindows,
    forecast_windows,
    means,
    metric_names,
    pooled,
    series_table,
    tally,
)
from quorumcast.fitting.sharing import plan_shared
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.findings import worded_findings
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.pretrained import pretrained_of
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.subjects import Subject
from quorumcast.options.header import Header
from quorumcast.results import LiveReport

LEVELS = (80.0, 95.0)
MAX_CUTOFFS = 60  # A series is scored on at most this many forecasts.
# The share of misses of each kind that a series may have before it counts against the model. It is
# above the nominal share, since a calibration from one series is never exact. Intervals widen after
# a miss, so wild values may miss only half of the time: the last kind catches those.
_TOLERATED_MISSES = {
    "outside the 80% interval": 0.35,
    "outside the 95% interval": 0.15,
    "outside the 95% interval by more than its width": 0.03,
}
_FALSE_ALARM = 0.001  # Each test of drift flags a sound model with at most this chance.
_SERIES_AT_ONCE, _CUTOFFS_AT_ONCE = 2_000, 4_000
_DRIFT_SPANS = (5, 15, MAX_CUTOFFS)  # Drift is tested over so many of the newest rows.
# What a report may spend: about two forecasts of a catalogue of 10,000. A series needs two, one
# for a whole horizon and one from its last row but one, which shows a lasting change.
_FORECASTS, _FEWEST_CUTOFFS = 20_000, 2
_PRETRAINED_COST = 50  # A forecast with the pretrained model counts as so many.
# A series whose 80% intervals covered less than this is tested for drift on so many newest rows.
_SUSPECT_COVERAGE, _SUSPECT_CUTOFFS = 0.5, 15
_COVERAGE, _BIAS = map(metric_names(LEVELS).index, ("coverage-80", "bias"))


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


class _PastScores(NamedTuple):
    """The scores of one series' past forecasts, and the cleaning's findings before the last."""

    tally: Floats
    misses: Floats
    findings: tuple[Finding, ...]


def cutoffs_each(n_series: int, budget: int = _FORECASTS) -> int:
    """The most forecasts that each of so many series is scored on."""
    return min(max(budget // max(n_series, 1), _FEWEST_CUTOFFS), MAX_CUTOFFS)


def _newest(subject: Subject, first: int, count: int = MAX_CUTOFFS) -> range:
    return range(max(first, subject.series.length - count), subject.series.length)


def _spaced(rows: range, most: int, horizon: int) -> Sequence[int]:
    """Choose at most `most` cutoffs: the last row, and earlier ones a horizon apart."""
    if len(rows) <= most:
        return rows
    stride = min(horizon, len(rows) // (most - 1))
    if stride == 1:
        return rows[-most:]
    return [*rows[-stride * (most - 1) :: stride], rows[-1]]


def _score_cutoffs(
    subjects: Sequence[Subject], rows: Sequence[Sequence[int]], horizon: int
) -> list[_PastScores]:
    """How each subject's forecasts from its `rows` fared."""
    steps = min(horizon, max((own[-1] + 1 - own[0] for own in rows if own), default=0))
    cutoffs = ((subject, row) for subject, own in zip(subjects, rows, strict=True) for row in own)
    parts = [np.zeros((0, 2, len(metric_names(LEVELS)), steps))]
    missed, findings = [np.zeros((0, len(_TOLERATED_MISSES)))], []
    for batch in in_batches(cutoffs, _CUTOFFS_AT_ONCE):
        windows = forecast_windows(batch, steps, LEVELS, with_mean=True)
        parts.append(live_tally(windows))
        missed.append(_next_step_misses(windows))
        findings += windows.findings
    tallies, misses = np.concatenate(parts), np.concatenate(missed)
    return [
        _PastScores(
            tallies[start:end].sum(axis=0),
            misses[start:end],
            findings[end - 1] if end > start else (),
        )
        for start, end in pairwise(accumulate(map(len, rows), initial=0))
    ]


def live_tally(windows: ScoredWindows) -> Floats:
    """Like `tally`, with the bias of the mean: the median of rare sales is always too low."""
    assert windows.mean is not None
    tallies = tally(windows, LEVELS)
    tallies[:, 0, _BIAS] = np.nansum(windows.mean - windows.actual, axis=2)
    return tallies


def _next_step_misses(windows: ScoredWindows) -> Floats:
    """The share of the targets with each kind of miss: (n_windows, n_kinds), or NaN."""
    actual, bounds = windows.actual[:, None, 0], windows.forecast[:, 1:, 0]
    low, high = bounds[:, ::2], bounds[:, 1::2]
    beyond = np.maximum(low - actual, actual - high)
    missed = np.concatenate([beyond > 0, (beyond > high - low)[:, -1:]], axis=1).sum(axis=2)
    known = np.isfinite(actual).sum(axis=2)
    shares: Floats = missed / np.where(known > 0, known, np.nan)
    return shares


def score_live(subjects: Iterable[Subject], budget: int = _FORECASTS) -> list[LiveScore]:
    """Score the forecasts that the newest appended rows have answered: about `budget` in all."""
    asked = list(subjects)
    n_longer = sum(each.series.length > each.fitted.trained_length for each in asked)
    slow = any(pretrained_of(each.fitted.shared) for each in asked[:1])
    most = cutoffs_each(n_longer, budget // _PRETRAINED_COST if slow else budget)
    return [score for batch in in_batches(asked, _SERIES_AT_ONCE) for score in _score(batch, most)]


def _score(subjects: Sequence[Subject], most: int) -> list[LiveScore]:
    horizon, scores, suspects = subjects[0].options.horizon, list[LiveScore](), {}
    appended = [_newest(each, each.fitted.trained_length) for each in subjects]
    rows = [_spaced(own, most, horizon) for own in appended]
    for place, (total, misses, found) in enumerate(_score_cutoffs(subjects, rows, horizon)):
        subject, (inside, count) = subjects[place], total[:, _COVERAGE].sum(axis=1)
        drift = _lasting_change(found, subject)
        if len(appended[place]) <= most:
            drift = drift or _drift(misses)
        elif not drift and inside < _SUSPECT_COVERAGE * count:
            suspects[place] = appended[place][-_SUSPECT_CUTOFFS:]
        outcomes = subject.record.y[rows[place][0] :] if count else subject.record.y[:0]
        n_scored = int(np.isfinite(outcomes).any(axis=1).sum())
        scores.append(LiveScore(subject.series.id, total, n_scored, drift))
    tested = _score_cutoffs([subjects[place] for place in suspects], list(suspects.values()), 1)
    for place, past in zip(suspects, tested, strict=True):
        scores[place] = replace(scores[place], drift=_drift(past.misses))
    return scores


def _lasting_change(found: tuple[Finding, ...], subject: Subject) -> str | None:
    """Word a new level shift or end. Forecasts soon follow one, so misses would not show it."""
    series = subject.series.until(subject.series.length - 1)
    appended = series.length - subject.fitted.trained_length
    new = [
        each for each in found if each.code in ("level_shift", "ended") and -each.first <= appended
    ]
    return worded_findings(new, series)[0].message if new else None


def _drift(misses: Floats) -> str | None:
    """A binomial test of the one-step misses, which are nearly independent for a sound model."""
    known = misses[np.isfinite(misses[:, 0])]
    for span in _DRIFT_SPANS if len(known) else ():
        recent = known[-span:]
        counts = np.rint(recent.sum(axis=0)).astype(int)
        chances = special.bdtrc(counts - 1, len(recent), list(_TOLERATED_MISSES.values()))
        for kind, missed, chance in zip(_TOLERATED_MISSES, counts, chances, strict=True):
            if chance < _FALSE_ALARM:
                return f"{missed} of the last {len(recent)} observations fell {kind}"
    return None


def summarise_live(scores: Iterable[LiveScore], n_published: int = 0) -> LiveReport:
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
    own: Columns = {
        "unique_id": [score.unique_id for score in results],
        "n_scored": [score.n_scored for score in results],
        "drifted": [bool(score.drift) for score in results],
    }
    totals = np.array([score.tally.sum(axis=-1) for score in results])
    by_series = series_table(own, totals.reshape(-1, 2, len(metrics)), LEVELS)
    return LiveReport(
        len(results), n_scored, metrics, by_step, by_series, drifted, notices, n_published
    )


def _challenger_rows(fitted: FittedSeries) -> int:
    """The rows that a challenger trains on: all but the newer half of the appended ones."""
    length = fitted.series.length
    return length - min((length - fitted.trained_length) // 2, MAX_CUTOFFS)


def plan_challenger(current: Sequence[FittedSeries], header: Header) -> Sample | None:
    """Draw the sample on which the shared forecasters of a `challenge` are trained."""
    past = [each.series.until(_challenger_rows(each)) for each in current]
    return plan_shared(cut_together(past, header.options.horizon), header)


def challenge(
    current: Sequence[FittedSeries],
    header: Header,
    progress: Progress | None = None,
    shared: Shared | None = None,
) -> list[Challenge | None]:
    """Train challengers without the newer half of the appended rows, and score both on it.

    A series gets None if there is nothing to compare on.
    """
    firsts = {
        place: rows
        for place, each in enumerate(current)
        if (rows := _challenger_rows(each)) < each.series.length
    }
    past = [current[place].series.until(first) for place, first in firsts.items()]
    challengers = fit_in_the_past(past, header, progress, shared)
    challenges: list[Challenge | None] = [None] * len(current)
    if not (
        pairs := [
            (place, challenger)
            for place, challenger in zip(firsts, challengers, strict=True)
            if isinstance(challenger, FittedSeries)
        ]
    ):
        return challenges
    subjects = [
        Subject(fitted, current[place].series, header.options, header.layout, [])
        for place, challenger in pairs
        for fitted in (current[place], challenger)
    ]
    starts = (firsts[place] for place, _ in pairs for _ in range(2))
    scored = _score_cutoffs(subjects, list(map(_newest, subjects, starts)), header.options.horizon)
    losses = [means(own.tally, LEVELS)[0]["pinball"] for own in scored]
    for (place, _), own, other in zip(pairs, losses[::2], losses[1::2], strict=True):
        if own is not None and other is not None:
            challenges[place] = Challenge(own, other)
    return challenges


def challenger_wins(challenges: Iterable[Challenge | None]) -> bool:
    """Whether retraining lowered the loss over all series. Without evidence, it did not."""
    return sum(each.current - each.challenger for each in challenges if each) > 0
