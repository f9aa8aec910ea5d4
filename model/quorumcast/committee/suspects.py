"""The rows of whole records that may be anomalies: a quick screen, before each is forecast."""

from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, slices
from quorumcast.committee.batch import Aligned
from quorumcast.committee.cleaning.usual import change_scale, least_scale, usual_pattern
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.protocol import Members

SUSPECT = 2.0  # standard deviations of a quick forecast's error
ROUGH_ERROR = 0.9  # the quantile of its absolute error that stands for two of those
ECHOING = 5.0  # times that: an error which would mislead the forecasts of the next rows too
ROWS_READ_AT_ONCE = 200_000
SETTLED_ROWS, SETTLED_CYCLES = 8, 2  # before which forecasts miss by more than their intervals say


class Suspects(NamedTuple):
    """How suspect each row is (from one up, or zero), and which rows are set aside."""

    scores: Floats
    aside: Bools


def suspects(committee: Committee, rows: Aligned) -> Suspects:
    """Screen rows by one-step errors, and by the changes that the season does not explain."""
    spec, ensemble, index = committee.history_spec, committee.ensemble, np.arange(rows.end)
    probe = ensemble.probe or next((group for group in ensemble.groups if group.depth), None)
    scores, aside = np.zeros(rows.present.shape), np.zeros_like(rows.present)
    levels, known, season = rows.values[:, :, 0], rows.present, spec.season
    if probe is not None and rows.end > probe.depth:
        scores[:, probe.depth :] = _error_scores(probe, rows, len(spec.roles.targets))
        aside = (scores > ECHOING) & (scores > np.maximum(*(np.roll(scores, k, 1) for k in (1, 2))))
    if (cleaner := spec.cleaner) is not None:
        cleaned = cleaner.clean(rows, known[:, :, None].repeat(len(spec.roles.targets), axis=2))
        ended = (cleaned.lifecycle.ended > 0)[:, None] & (
            index > (cleaned.kept * index).max(axis=1, keepdims=True)
        )
        aside, levels, known = (
            cleaned.odd & ~ended,
            cleaner.levels(rows),
            cleaned.kept | cleaned.odd,
        )
        season = cleaner.season
    pattern, cycles = usual_pattern(levels, known, season)
    rest = levels - pattern
    changes = np.abs(np.diff(rest, prepend=rest[:, :1])) / change_scale(rest, known, cycles)
    scores = np.maximum(scores, changes / SUSPECT)
    settled = index >= rows.starts[:, None] + max(SETTLED_CYCLES * season, SETTLED_ROWS)
    return Suspects(np.where(aside | ((scores > 1) & settled), np.maximum(scores, 1), 0), aside)


def _error_scores(probe: Members, rows: Aligned, n_targets: int) -> Floats:
    """For the rows after the first `probe.depth`."""
    origins = np.tile(np.arange(probe.depth, rows.end), (len(rows.values), 1))
    parts = (origins[:, some] for some in slices(origins.shape[1], probe.span, ROWS_READ_AT_ONCE))
    runs = (probe.forecast(rows, part, 1)[..., 0, :n_targets] for part in parts)
    expected = np.concatenate([run.mean(axis=(1, 2)) for run in runs], axis=1)
    errors = np.abs(rows.values[:, probe.depth :, :n_targets] - expected)
    errors *= (origins >= rows.starts[:, None] + probe.depth)[:, :, None]
    rough = np.quantile(errors, ROUGH_ERROR, axis=1) + least_scale(rows.values[:, :, :n_targets])
    return np.asarray((errors / rough[:, None]).max(axis=2))
