"""A series as Chronos-2 reads it: the target, and each input that says something about it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.forecasters.dates import HOLIDAY_NAME
from quorumcast.forecasters.panel import Panel
from quorumcast.forecasters.pretrained.weights import PATCH

MIN_VALUES = 3  # With fewer, a series has no scale to forecast on.


class Variates(NamedTuple):
    """One series' target and inputs, scaled, in whole patches, with NaN where not known.

    place: the series' number in its panel
    past, ahead: (n_variates, n_rows) and (n_variates, n_steps), with the target first
    steps: the place in `ahead` of each step that is asked for, as a clock change may skip one
    mean, size: the target is given as its distance from `mean`, over `size`
    """

    place: int
    past: Floats
    ahead: Floats
    steps: Ints
    mean: float
    size: float


def variates_of(panel: Panel, most_rows: int, horizon: int, most_steps: int) -> Iterator[Variates]:
    """The series that vary, each with at least `horizon` steps ahead and at most `most_steps`.

    Closed rows count as missing, since a forecaster forecasts every step as if it were open.
    """
    holiday = panel.dates.keys[:, HOLIDAY_NAME.start][panel.date] > 0
    columns = np.vstack([np.where(panel.closed, np.nan, panel.y), panel.x.T, holiday])
    for place, end in enumerate(panel.ends.tolist()):
        past = columns[:, max(panel.starts[place], end - most_rows) : end]
        seen = np.flatnonzero(~np.isnan(past[0]))
        if len(seen) < MIN_VALUES:
            continue
        varies = np.fmax.reduce(past[:, seen], axis=1) > np.fmin.reduce(past[:, seen], axis=1)
        if not varies[0]:
            continue
        past, steps = past[varies, seen[0] :], panel.ahead[place] - end
        ahead = columns[varies, end : panel.starts[place + 1]][:, :most_steps]
        # The model standardises too, but in float32, which loses small changes of a large level.
        mean = np.nanmean(past, axis=1, keepdims=True)
        size = np.nanmax(np.abs(past - mean), axis=1, keepdims=True)
        n_steps = min(max(ahead.shape[1], horizon), most_steps)
        before, after = -past.shape[1] % PATCH, n_steps + -n_steps % PATCH - ahead.shape[1]
        yield Variates(
            place,
            np.pad((past - mean) / size, ((0, 0), (before, 0)), constant_values=np.nan),
            np.pad((ahead - mean) / size, ((0, 0), (0, after)), constant_values=np.nan),
            steps[steps < most_steps],
            float(mean[0, 0]),
            float(size[0, 0]),
        )
