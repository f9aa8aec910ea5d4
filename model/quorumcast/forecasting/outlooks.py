"""Forecasts of any series, made together wherever they were fitted together."""

from collections.abc import Iterator, Sequence

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.committee import Committee, Outlook
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.fitted import by_batch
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
            yield places[some], outlook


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
