"""Forecasts that are kept as they were given, and their scores once the outcomes are known.

A forecast that is made again from today's rows knows of every later correction, and of later
training. One that was published does not, so its errors are those that its users really had.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.batches import in_batches
from quorumcast.data.columns import Layout
from quorumcast.data.labels import ID_SEPARATOR, Ids, Label
from quorumcast.data.removing import read_time
from quorumcast.data.series import Series, key_of
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table import Columns, Data, as_table
from quorumcast.data.time.calendar import Calendar
from quorumcast.evaluation.monitoring import (
    LEVELS,
    MAX_CUTOFFS,
    live_tally,
    score_live,
    summarise_live,
)
from quorumcast.evaluation.naive import seasonal_naive
from quorumcast.evaluation.scoring import ScoredWindows, pooled
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast, LiveReport, Publication, ScorableForecast

_SCORED_COLUMNS = ("yhat", *bound_columns(LEVELS)[0], "mean")
_SERIES_AT_ONCE = 2_000
_FORECASTS_FOR_DRIFT = 1_000  # Beside published scores, so many forecasts are made to test drift.


class StoredModel(Protocol):
    """What publishing needs of a model."""

    @property
    def layout(self) -> Layout: ...

    @property
    def series(self) -> Mapping[str, object]: ...

    def subjects(self, unique_id: Ids = None) -> Iterable[Subject]: ...


def with_scored_columns(options: ForecastOptions) -> ForecastOptions:
    """The options, with the mean and the usual intervals that scoring will need."""
    levels = tuple(dict.fromkeys([*options.level, *LEVELS]))
    return options.model_copy(update={"mean": True, "level": levels})


def publication_of(
    forecast: Forecast, model: StoredModel, options: ForecastOptions, future: "Data | None"
) -> Publication:
    """What is kept of a forecast that was made `with_scored_columns(options)`."""
    asked = {*bound_columns(options.level)[0], "yhat", *["mean"] * options.mean}
    unasked = set(_SCORED_COLUMNS) - asked
    table = {name: cells for name, cells in forecast.table.items() if name not in unasked}
    ids = dict.fromkeys(table.get("unique_id", [None]))
    stored = [each for each in ids if key_of(each) in model.series]
    named = None if len(stored) == len(model.series) else stored
    subjects = {each.series.key: each for each in model.subjects(named)} if stored else {}
    is_by_step = "ds" in table and not options.sum_over
    return Publication(
        replace(forecast, table=table),
        None if future is None else _as_sent(future),
        _id_parts(ids, subjects, model.layout),
        _scorable(forecast.table, subjects, model.layout) if is_by_step else None,
    )


def _as_sent(future: Data) -> Columns:
    return {
        name: cells
        if isinstance(cells, list)
        else cells.astype(object).where(cells.notna(), None).tolist()
        for name, cells in as_table(future).columns.items()
    }


def _id_parts(
    ids: Iterable[Label | None], subjects: Mapping[str, Subject], layout: Layout
) -> dict[str, dict[Label | None, Any]]:
    """Split joined ids. A part may hold the separator, so static inputs are preferred."""
    parts: dict[str, dict[Label | None, Any]] = {name: {} for name in layout.id_parts}
    for unique_id in ids if parts else ():
        known: Mapping[str, Any] = {}
        if subject := subjects.get(key_of(unique_id)):
            known = dict(zip(layout.static_cols, subject.series.static, strict=True))
        elif len(texts := str(unique_id).split(ID_SEPARATOR)) == len(parts):
            known = dict(zip(parts, texts, strict=True))
        for name, by_id in parts.items():
            by_id[unique_id] = known.get(name)
    return parts


def _scorable(
    table: Columns, subjects: Mapping[str, Subject], layout: Layout
) -> ScorableForecast | None:
    horizon, n_targets = max(table["step"]), len(layout.roles.targets)
    firsts = range(0, len(table["step"]), horizon * n_targets)

    @cache
    def step_of(label: object, calendar: Calendar) -> CalendarStep | None:
        time = read_time(label, layout)
        if time is None or time.dated != calendar.dated:
            return None
        ticks, off = calendar.locate(time)
        return None if off[0] else CalendarStep(calendar, int(ticks[0]))

    places, starts, past = list[int](), list[CalendarStep](), list[Subject]()
    for place, row in enumerate(firsts):
        subject = subjects.get(key_of(table["unique_id"][row] if "unique_id" in table else None))
        if subject and (series := subject.series).calendar:
            start = step_of(table["ds"][row], series.calendar)
            if start and start.tick > series.start:
                places.append(place)
                starts.append(start)
                past.append(replace(subject, series=series.until(start.tick - series.start)))
    if not places:
        return None
    predicted = {name: np.array(table[name], float) for name in _SCORED_COLUMNS}
    probabilities = (0.5, *bound_columns(LEVELS)[1])
    naive = [
        seasonal_naive(own, horizon, probabilities) for own in in_batches(past, _SERIES_AT_ONCE)
    ]
    forecasts, scales = (np.concatenate(each) for each in zip(*naive, strict=True))
    keys = [subject.series.key for subject in past]
    return ScorableForecast(keys, starts, np.array(places), predicted, forecasts, scales)


def published_report(
    subjects: Sequence[Subject], published: Iterable[ScorableForecast]
) -> LiveReport:
    """The scores of published forecasts or, if none has an outcome yet, of ones made afresh.

    published: newest first. A series is scored on the newest `MAX_CUTOFFS` that have an outcome,
    and of those that start at one step, on the newest alone.
    """
    totals, count = _PublishedScores([subject.series for subject in subjects]), 0
    for scorable in published:
        count += totals.add(scorable)
        if totals.is_full():
            break
    if not count:
        return summarise_live(score_live(subjects))
    # Drift is a question about today's committees, so it still takes some forecasts of theirs.
    own = zip(
        score_live(subjects, _FORECASTS_FOR_DRIFT), totals.tallies, totals.outcomes, strict=True
    )
    scores = (replace(each, tally=tally, n_scored=len(ticks)) for each, tally, ticks in own)
    return summarise_live(scores, count)


class _PublishedScores:
    """The running scores of published forecasts, for each series.

    tallies: (n_series, 2, n_metrics, n_steps), summed over the forecasts
    outcomes: for each series, the ticks that were scored
    """

    def __init__(self, series: Sequence[Series]) -> None:
        self._series = series
        self._places = {each.key: place for place, each in enumerate(series)}
        self._starts = [set[int]() for _ in series]
        self.outcomes = [set[int]() for _ in series]
        self.tallies = np.zeros((len(series), *pooled([], LEVELS).shape))

    def is_full(self) -> bool:
        return all(len(starts) == MAX_CUTOFFS for starts in self._starts)

    def add(self, scorable: ScorableForecast) -> bool:
        """Score one published forecast. False if none of it had an outcome that counts."""
        actual, rows, places = np.full(scorable.naive[:, 0].shape, np.nan), list[int](), list[int]()
        for row, (key, start) in enumerate(zip(scorable.keys, scorable.starts, strict=True)):
            place = self._places.get(key)
            if place is not None and self._fill(actual[row], place, start):
                rows.append(row)
                places.append(place)
        if not rows:
            return False
        steps = int(np.flatnonzero(np.isfinite(actual).any(axis=(0, 2)))[-1]) + 1
        horizon, n_targets = scorable.naive.shape[2:]
        columns = np.array([scorable.predicted[name] for name in _SCORED_COLUMNS])
        columns = columns.reshape(len(columns), -1, n_targets, horizon).transpose(1, 0, 3, 2)
        predicted, naive = (
            columns[scorable.places[rows], :, :steps],
            scorable.naive[rows, :, :steps],
        )
        outcomes, scale = actual[rows, :steps], scorable.scale[rows]
        tallies = live_tally(
            ScoredWindows([], outcomes, predicted[:, :-1], naive, scale, {}, [], predicted[:, -1])
        )
        if (more := steps - self.tallies.shape[-1]) > 0:
            self.tallies = np.pad(self.tallies, ((0, 0), (0, 0), (0, 0), (0, more)))
        self.tallies[places, ..., :steps] += tallies
        return True

    def _fill(self, actual: Floats, place: int, start: CalendarStep) -> bool:
        """Put what happened to a series from `start` on into `actual`, if that is to be scored."""
        series, starts = self._series[place], self._starts[place]
        own = start.on(series.calendar) if series.calendar else None
        if own is None or own.tick < series.start or own.tick in starts:
            return False
        y = series.records[-1].y[own.tick - series.start :][: len(actual)]
        if len(starts) == MAX_CUTOFFS or not len(
            known := np.flatnonzero(np.isfinite(y).any(axis=1))
        ):
            return False
        actual[: len(y)] = y
        starts.add(own.tick)
        self.outcomes[place].update((own.tick + known).tolist())
        return True
