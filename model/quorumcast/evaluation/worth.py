"""What each input is worth: the share of the model's error that knowing it removes.

The served model forecasts the newest rows from earlier origins: with all inputs as they were, and
with each in turn held at its usual value.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.batch import grouped
from quorumcast.committee.figures import plain
from quorumcast.data.categories import labels_of
from quorumcast.evaluation.scoring import known_ahead
from quorumcast.explaining.effects import medians
from quorumcast.explaining.usual import usual_inputs
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.subjects import Subject
from quorumcast.options.header import Header

SCORED_SHARE = 0.25  # This share of a series' newest rows is forecast.
MOST_ROWS, MOST_WINDOWS = 1_000, 8  # These limits on those rows and their windows bound the work.


def rank_inputs(fitted: Sequence[FittedSeries], header: Header) -> list[list[dict[str, Any]]]:
    """Rank each series' inputs from the most useful down. `worth` is null with too few rows."""
    roles, labels = header.layout.roles, header.layout.labels_by_input
    subjects = [
        Subject(each, each.series.observed(), header.options, header.layout, []) for each in fitted
    ]
    usual = np.array([usual_inputs(each).values for each in fitted])
    worths, lengths = np.full(usual.shape, np.nan), [each.series.length for each in subjects]
    for places in grouped(lengths):
        length = lengths[places[0]]
        if rows := min(int(SCORED_SHARE * length), MOST_ROWS):
            steps = min(max(header.options.horizon, -(-rows // MOST_WINDOWS)), rows)
            cutoffs = np.arange(length - steps, length - rows - 1, -steps)
            worths[places] = _worths([subjects[i] for i in places], cutoffs, steps, usual[places])
    rankings = []
    for values, worth in zip(usual, worths, strict=True):
        shown = [
            labels_of(values[[at]], labels[name])[0] if name in labels else float(values[at])
            for at, name in enumerate(roles.inputs)
        ]
        rankings.append(
            [
                {"name": roles.inputs[at], "worth": plain(worth[at]), "usual": shown[at]}
                for at in np.argsort(-worth, kind="stable")
            ]
        )
    return rankings


def _worths(subjects: Sequence[Subject], cutoffs: Ints, steps: int, usual: Floats) -> Floats:
    """Each input's worth, (n_series, n_inputs). NaN if no window could be forecast."""
    n_series, n_inputs = usual.shape
    errors, scored = np.zeros((1 + n_inputs, n_series)), np.zeros(n_series, dtype=bool)
    for cutoff in cutoffs.tolist():
        past = [replace(each, series=each.series.until(cutoff)) for each in subjects]
        known = [known_ahead(each.record.x[:, :n_inputs], cutoff, steps) for each in subjects]
        futures = np.tile(known, (1 + n_inputs, 1, 1, 1))
        for index in range(n_inputs):
            futures[1 + index, :, :, index] = usual[:, index, None]
        forecasts = medians(past * (1 + n_inputs), futures.reshape(-1, steps, n_inputs))
        actual = np.array([each.record.y[cutoff : cutoff + steps, 0] for each in subjects])
        misses = np.abs(forecasts.reshape(-1, n_series, steps) - actual)
        errors += np.nansum(misses, axis=2)
        scored |= ~np.isnan(misses[0]).all(axis=1)
    left = np.divide(errors[0], errors[1:], np.ones(errors[1:].shape), where=errors[1:] > 0)
    return np.asarray(np.where(scored, 1 - left, np.nan).T)
