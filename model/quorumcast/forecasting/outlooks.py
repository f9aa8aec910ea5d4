"""Forecasts of any series, made together wherever they were fitted together.

rows → prepared once → each forecaster → overruled, weighed and calibrated → safeguarded
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.batches import isolating_failures
from quorumcast.committee.cleaning.findings import Findings
from quorumcast.committee.committee import Committee
from quorumcast.committee.distribution import Distribution
from quorumcast.committee.history import Notices, Start
from quorumcast.committee.safeguards import safeguarded
from quorumcast.data.series import Series
from quorumcast.errors import QuorumcastError, SeriesTooShort
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.descriptors import Descriptors
from quorumcast.forecasting.blending import blended
from quorumcast.forecasting.fitted import FittedSeries, by_batch
from quorumcast.forecasting.subjects import Subject


class Outlook(NamedTuple):
    """The forecasts of a batch, what was unusual about each, and the prepared histories."""

    distribution: Distribution
    notices: Notices
    findings: Findings
    start: Start


def outlooks(
    subjects: Sequence[Subject], futures: Floats, hidden_dates: int = 0
) -> Iterator[tuple[Ints, Outlook | QuorumcastError]]:
    """Some of the subjects, by place, with their forecasts; or one with its refusal.

    futures: (n_subjects, n_steps, n_known). hidden_dates: as in `Context`.
    """
    fitted, series = [each.fitted for each in subjects], [each.series for each in subjects]
    seasons = np.ones(futures.shape[:2])
    for place, own in enumerate(fitted):
        if own.shared and (peers := own.shared.peer_seasons) and not own.batch.rare:
            series[place], seasons[place] = peers.borrowed(
                series[place], own.shared.descriptors, futures.shape[1]
            )
    for places, context in contexts(fitted, series, futures):
        if isinstance(context, QuorumcastError):
            yield places, context
            continue
        committee, shared = context.committee, fitted[places[0]].shared
        if shared is None:
            forecast = committee.distribution(context.start, context.n_steps, context.notices)
        elif blend := blended(shared, replace(context, hidden_dates=hidden_dates)):
            forecast = blend
        else:
            assert context.too_short is not None
            yield places, context.too_short
            continue
        spec, notices = committee.history_spec, context.notices
        forecast = safeguarded(forecast, spec, context.start, notices, dated=shared is not None)
        if shared and shared.peer_seasons:
            forecast = replace(forecast, table=forecast.table * seasons[places, :, None, None])
        yield places, Outlook(forecast, notices, context.findings, context.start)


def contexts(
    fitted: Sequence[FittedSeries],
    series: Sequence[Series],
    futures: Floats,
    descriptors: Descriptors | None = None,
) -> Iterator[tuple[Ints, Context | QuorumcastError]]:
    """Some of the `series`, by place, prepared by their `fitted` committees; or one's refusal.

    descriptors: stand in for those of a shared fit that is not yet settled
    """
    for places, committee in by_batch(fitted):
        shared = fitted[places[0]].shared
        known = shared.descriptors if shared else descriptors
        for some, own in _halving(committee, [series[i] for i in places], futures[places], known):
            yield places[some], own


def _halving(
    committee: Committee, series: list[Series], futures: Floats, descriptors: Descriptors | None
) -> Iterator[tuple[Ints, Context | QuorumcastError]]:
    """Prepare a batch. One that is refused is halved until the series at fault stand alone."""

    def prepare(run: Sequence[int]) -> list[tuple[Ints, Committee, Start]]:
        places = np.array(run)
        own = committee if len(run) == len(series) else committee.take(places)
        return list(own.prepare([series[i].records[-1] for i in run], futures[places]))

    for run, result in isolating_failures(range(len(series)), prepare, QuorumcastError):
        places = np.array(run)
        if not isinstance(result, QuorumcastError):
            for some, own, start in result:
                ready = [series[i] for i in places[some]]
                yield (
                    places[some],
                    Context.of(ready, futures[places[some]], own, start, descriptors),
                )
        elif descriptors and isinstance(result, SeriesTooShort) and result.got:
            # The local ensemble needs more rows, but the other forecasters may not.
            own = committee.take(places)
            own = replace(own, history_spec=replace(own.history_spec, needed=1, depth=0))
            for _, context in _halving(own, [series[run[0]]], futures[places], descriptors):
                if isinstance(context, Context):
                    context = replace(context, too_short=result)
                yield places, context
        else:
            yield places, result
