"""What a network is told about an origin and about each step ahead of it.

A plain forecast, `base`, is a recent level plus the seasonal profile plus the effects of the
step's inputs and date. `terms` are corrections that a forecaster might make to it: to a quicker or
a slower level, along a trend, towards what happened a year ago. The network decides how much of
each to take. All are in units of the origin's own noise, so nothing depends on a series' size.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.forecasters.dates import N_CODES
from quorumcast.forecasters.networks.averages import (
    trend_width,
)
from quorumcast.forecasters.networks.encoding import Encoded, Encoding
from quorumcast.forecasters.networks.geometry import Codes, Geometry, Singles
from quorumcast.forecasters.networks.precedents import long_cycles, same_phase
from quorumcast.forecasters.networks.summary import Summary
from quorumcast.forecasters.networks.windows import Decomposition, Origins, WindowScale

LARGEST_TERM = 40.0
INPUT_SAMPLES = 8  # rows of the last cycle, from which an input has its mean at each step


@dataclass(frozen=True)
class Features:
    """The networks' input.

    context, static_codes: (n_origins, n)
    facts, terms, codes: (n_origins, n_steps, n)
    """

    context: Singles
    static_codes: Ints
    facts: Singles
    terms: Singles
    codes: Codes

    def __getitem__(self, some: slice | Ints) -> "Features":
        return Features(*(getattr(self, each.name)[some] for each in fields(self)))


@dataclass(frozen=True)
class Baseline:
    """What a network's output is relative to: u = base + noise * output.

    base, closed, date_effect: (n_origins, n_steps); the last is part of the first
    noise: (n_origins, 1)
    change: (n_origins, 1), the mean absolute change over a season, in the data's units
    """

    scale: WindowScale
    base: Singles
    noise: Singles
    closed: Bools
    date_effect: Singles
    change: Floats

    def read(self, y: Floats) -> Floats:
        return (self.scale.read(y) - self.base) / self.noise

    def restore(self, output: NDArray[Any]) -> Floats:
        """(n_origins, n_steps, n_levels) in the data's units."""
        values = self.scale.restore(self.base[..., None] + self.noise[..., None] * output)
        values[self.closed] = 0
        return np.where(self.scale.relative[..., None], values.clip(0), values)


def describe(
    origins: Origins, steps: Ints, rows: Encoded, encoding: Encoding
) -> tuple[Features, Baseline]:
    """The networks' input at some origins, and the plain forecast that they correct.

    `steps` (n_origins, n_steps) count rows from each origin's, which is step 0.
    """
    geometry, past = encoding.geometry, Decomposition.before(origins, rows, encoding)
    at, summary = origins.row[:, None] + steps + geometry.window, Summary.of(past, geometry)
    noise, inputs = summary.noise, _inputs(past, rows, at, steps, encoding)
    dates = rows.columns[len(inputs.effects) :, at] * origins.dated[:, None]
    dates *= past.regression.slopes[len(inputs.effects) :, :, None]
    input_effect, date_effect = inputs.effects.sum(axis=0), dates.sum(axis=0)
    profile, profile_terms = _profile(past, steps)
    base = summary.level + profile + input_effect + date_effect

    lead = np.minimum(steps + 1, 2 * geometry.horizon).astype(np.float32)
    phase_terms, phase_facts = same_phase(past, summary, steps, input_effect, geometry)
    cycle_terms, cycle_facts = long_cycles(past, summary, steps, geometry)
    terms = [*_level_terms(summary, lead, geometry), *profile_terms, *phase_terms, *cycle_terms]
    terms += [input_effect, *inputs.changes, *dates]
    scaled = (_stacked(terms, steps.shape) / noise[..., None]).clip(-LARGEST_TERM, LARGEST_TERM)

    share, height = np.minimum(lead / geometry.horizon, 1), base + past.scale.centre
    facts: list[NDArray[Any]] = [share, 1 / lead, np.log(share) / 3, rows.closed[at - 1]]
    facts += [np.arcsinh(height / noise) / 3, *phase_facts, *cycle_facts, *inputs.facts]
    facts.extend(np.arcsinh(inputs.effects / noise))
    codes = rows.codes[at]
    codes[~origins.dated, :, :N_CODES] = 0
    features = Features(
        context=np.hstack([summary.context, rows.static_numbers[origins.series]]),
        static_codes=rows.static_codes[origins.series],
        facts=np.concatenate([np.arcsinh(scaled), _stacked(facts, steps.shape)], axis=2),
        terms=scaled,
        codes=codes,
    )
    change = _usual_change(past.y, geometry.season)
    return features, Baseline(past.scale, base, noise, rows.closed[at], date_effect, change)


def _stacked(arrays: list[NDArray[Any]], shape: tuple[int, ...]) -> Singles:
    stack = np.empty((len(arrays), *shape), np.float32)
    for index, each in enumerate(arrays):
        stack[index] = each
    return np.ascontiguousarray(stack.transpose(1, 2, 0))


def _usual_change(y: Floats, lag: int) -> Floats:
    changes = np.abs(y[:, lag:] - y[:, :-lag])
    count = np.count_nonzero(changes == changes, axis=1, keepdims=True)
    return np.asarray(np.nansum(changes, axis=1, keepdims=True) / count.clip(1))


def _level_terms(summary: Summary, lead: Singles, geometry: Geometry) -> list[Singles]:
    """Other levels, straight lines, and the last row and the quickest level as they fade."""
    fade = 0.5 ** ((lead - 1) / trend_width(geometry))
    passing: list[NDArray[Any]] = [summary.levels[:, -1:] * fade**4, summary.levels[:, :1] * fade]
    return [*summary.levels.T[..., None], *(summary.slopes.T[..., None] * lead), *passing]


def _profile(past: Decomposition, steps: Ints) -> tuple[Singles, list[Singles]]:
    """Each step's season; and as terms that, and how a quicker, slower or smoother one differs."""
    usual = past.profiles[:, 1]
    smoother = (np.roll(usual, 1, axis=1) + np.roll(usual, -1, axis=1)) / 2
    profile, *others = (
        np.take_along_axis(each, steps % usual.shape[1], 1)
        for each in (usual, past.profiles[:, 0], past.profiles[:, 2], smoother)
    )
    weekly = np.take_along_axis(past.weekly, steps % past.weekly.shape[1], 1)
    return profile + weekly, [profile, weekly, *(each - profile for each in others)]


class _Inputs(NamedTuple):
    """What the inputs add to each step, and what a network is told about them.

    effects, changes: (n_columns, n_origins, n_steps), from the usual and the recent values.
    """

    effects: Singles
    changes: Singles
    facts: list[Singles]


def _inputs(
    past: Decomposition, rows: Encoded, at: Ints, steps: Ints, encoding: Encoding
) -> _Inputs:
    reach, width = encoding.reach[:, None, None], trend_width(encoding.geometry)
    fitted = past.regression
    usual, recent, slopes = (
        each[: len(reach), :, None] for each in (fitted.usual, fitted.recent, fitted.slopes)
    )

    def before(lag: int) -> Singles:
        """An input acts no further out than it was seen to go. An unknown one stays as of late."""
        values = rows.columns[: len(reach), at - lag]
        for column, lead in enumerate(encoding.leads, start=len(reach) - len(encoding.leads)):
            values[column] = np.where(steps - lag < lead, values[column], recent[column])
        return np.asarray((values - usual).clip(-reach, reach))

    now, lately = before(0), (recent - usual).clip(-reach, reach)
    cycle = np.mean(
        [before(lag) for lag in range(0, width, max(width // INPUT_SAMPLES, 1))], axis=0
    )
    moves = (now - before(1), now - before(max(encoding.geometry.season, 2)), cycle - lately)
    trust = fitted.trust[: len(reach), :, None]
    facts = [
        fact for each in (now, np.arcsinh(now + usual), lately, trust, *moves) for fact in each
    ]
    return _Inputs(now * slopes, (now - lately) * slopes, facts)
