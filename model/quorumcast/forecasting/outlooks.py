"""Forecasts of any series, made together wherever they were fitted together."""

from collections.abc import Iterator, Sequence

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.committee import Committee, Outlook
from quorumcast.committee.distribution import SCORES, Distribution
from quorumcast.committee.members.shared.mending import Findings
from quorumcast.errors import QuorumcastError, SeriesTooShort
from quorumcast.forecasting.fitted import by_batch
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.subjects import Subject
from quorumcast.records import Record


def outlooks(
    subjects: Sequence[Subject], futures: Floats
) -> Iterator[tuple[Ints, Outlook | QuorumcastError]]:
    """Some of the subjects, by place, with their forecasts; or one with its refusal.

    futures: (n_subjects, n_steps, n_known)
    """
    for places, committee in by_batch([subject.fitted for subject in subjects]):
        histories = [subjects[place].record for place in places]
        for some, outlook in _halving(committee, histories, futures[places]):
            own = places[some]
            if shared := subjects[own[0]].fitted.shared:
                yield own, _with_shared(shared, [subjects[i] for i in own], futures[own], outlook)
            else:
                yield own, outlook


def _with_shared(
    shared: Shared, subjects: Sequence[Subject], futures: Floats, own: Outlook | QuorumcastError
) -> Outlook | QuorumcastError:
    """The own members' forecast, moved towards that of the shared networks."""
    if isinstance(own, QuorumcastError) and not (isinstance(own, SeriesTooShort) and own.got):
        return own
    seats = np.array([subject.fitted.seat for subject in subjects])
    series = [subject.series for subject in subjects]
    found: Findings = [()] if isinstance(own, QuorumcastError) else own.findings
    seat = shared.forecast(series, futures, seats, found)
    if isinstance(own, QuorumcastError):  # a history that is too short for the own members
        table, bounds = seat.quantiles.at(SCORES)[:, :, None], subjects[0].fitted.committee.bounds
        distribution = Distribution.of_table(table, bounds, shared.persistence)
        return Outlook(distribution, [[]], seat.findings, np.zeros(seat.shares.shape))
    return own._replace(if_open=shared.blended(own.if_open, seat), findings=seat.findings)


def _halving(
    committee: Committee, histories: list[Record], futures: Floats
) -> Iterator[tuple[Ints, Outlook | QuorumcastError]]:
    """A batch that is refused is halved until the series at fault stand alone."""
    places = np.arange(len(histories))
    try:
        yield places, committee.forecast(histories, futures)
    except QuorumcastError as refusal:
        if len(places) == 1:
            yield places, refusal
            return
        for half in np.array_split(places, 2):
            for some, outlook in _halving(
                committee.take(half), [histories[i] for i in half], futures[half]
            ):
                yield half[some], outlook
