"""Answering a forecast request: choosing its series, and forecasting them a batch at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.batches import in_batches
from quorumcast.basics.notices import Notice
from quorumcast.data.future import Future
from quorumcast.data.isolation import SKIPPED
from quorumcast.data.series import key_of
from quorumcast.data.table import Columns, Data, check_result_size
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.holidays import holidays_ahead
from quorumcast.forecasting.refusals import Refusal, report_refusals
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import EFFECT, forecast_table, stack_forecasts
from quorumcast.model.collection import SeriesCollection
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast

# What one batch of a forecast may hold: enough to hide the cost of a call, in bounded memory.
_SERIES_AT_ONCE, _VALUES_AT_ONCE = 4_000, 1_000_000


def forecast_series(
    model: SeriesCollection, options: ForecastOptions, history: "Data | None", future: "Data | None"
) -> Forecast:
    """Forecast the series of a model that has no hierarchy. A refused one becomes a notice."""
    notices, refused, parts = list[Notice](), list[Refusal](), list[Forecast]()
    horizon = options.n_steps(model.options)
    count, subjects = model.requested(history, options.unique_id, notices, refused)
    size = options.values_per_series(model.options, len(model.layout.roles.targets))
    check_result_size(count * size, "ask for fewer series, steps or paths at a time")
    ahead = _read_future(model, future, notices, from_table_end=history is None)
    for batch in in_batches(subjects, min(_SERIES_AT_ONCE, _VALUES_AT_ONCE // size)):
        ready, futures = _with_futures(batch, ahead, horizon, refused)
        if ready:
            effects = _effects(ready, futures) if options.explain else {}
            part, more = forecast_table(ready, futures, options, effects)
            parts += [part] if part else []
            refused += more
    _align_effects([part.table for part in parts])
    return stack_forecasts(parts, notices + report_refusals(refused, bool(parts)))


def forecast_with_totals(
    model: SeriesCollection, options: ForecastOptions, history: "Data | None", future: "Data | None"
) -> Forecast:
    """Forecast the totals and the series of a model that has a hierarchy."""
    from quorumcast.hierarchy.request import forecast_hierarchy

    notices, refused, ids = list[Notice](), list[Refusal](), options.unique_id
    ahead = _read_future(model, future, notices, from_table_end=False)
    needs_all = history is None or model.totals_among(ids or ())
    subjects = list(model.requested(history, None if needs_all else ids, notices, refused)[1])
    stored = [each.series for each in (subjects if history is None else model.series.values())]
    skipped = (each.unique_id for each in model.notices if each.code == SKIPPED)
    untrained = [*skipped, *(unique_id for unique_id, _ in model.unserved())]
    untrained = [each for each in dict.fromkeys(untrained) if key_of(each) not in model.series]
    return forecast_hierarchy(subjects, stored, untrained, ahead, options, refused)


def _read_future(
    model: SeriesCollection, future: "Data | None", notices: list[Notice], from_table_end: bool
) -> Future:
    """With `from_table_end`, a series that has stopped goes on from the end of the stored table."""
    ahead = Future(
        future,
        model.layout,
        model.options,
        model.layout.roles.known,
        notices,
        keys=model.series,
        table_end=(lambda: model.table_end) if from_table_end else None,
        holidays=partial(holidays_ahead, model.header),
    )
    ahead.check()
    return ahead


def _with_futures(
    subjects: Sequence[Subject], ahead: Future, horizon: int, refused: list[Refusal]
) -> tuple[list[Subject], Floats]:
    """The subjects whose inputs ahead are given, and those inputs. The others join `refused`."""
    ready, futures = [], []
    outcomes = ahead.after_each([each.series for each in subjects], horizon)
    for subject, outcome in zip(subjects, outcomes, strict=True):
        if isinstance(outcome, QuorumcastError):
            refused.append((subject.series.id, outcome))
        else:
            subject.series, inputs = outcome
            ready.append(subject)
            futures.append(inputs)
    return ready, np.array(futures)


def _effects(subjects: Sequence[Subject], futures: Floats) -> dict[str, Floats]:
    from quorumcast.explaining.effects import effects_of

    return effects_of(subjects, futures)


def _align_effects(tables: Sequence[Columns]) -> None:
    """Give each table the effects that only others have, as zeros: series differ in seasons."""
    names = dict.fromkeys(name for table in tables for name in table if name.startswith(EFFECT))
    for table in tables:
        table |= {name: [0.0] * len(table["step"]) for name in names if name not in table}
