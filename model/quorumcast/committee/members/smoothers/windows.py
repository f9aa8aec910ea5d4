"""The rows before each origin, and what a smoother estimates from their changes."""

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.members.smoothers.filters import hankel
from quorumcast.committee.members.smoothers.row_weights import Phases, RowWeights

WILD = 5.0  # mean absolute changes, beyond which a change is a jump and no trend


def windows_before(levels: Floats, origins: Ints, width: int) -> Floats:
    """The rows before each origin.

    From (n_series, n_members, n_rows) to (n_series, n_members, n_origins, width).
    """
    count, members, rows = levels.shape
    padded = np.zeros((count, members, width + rows))
    padded[:, :, width:] = levels
    index = np.arange(count)[:, None, None], np.arange(members)[:, None], origins[:, None]
    windows: Floats = hankel(padded, rows + 1, width)[index]
    return windows


def mean_changes(windows: Floats, weighting: RowWeights, phases: Phases) -> Floats:
    """The weighted mean of the changes into each phase of a season."""
    cycles, season = phases.cycles.shape[3], phases.shares.shape[3]
    changes = np.zeros((*windows.shape[:3], cycles * season))
    known = changes[..., cycles * season + 1 - windows.shape[3] :]
    np.subtract(windows[..., 1:], windows[..., :-1], out=known)
    known *= weighting.changed
    sums = phases.cycles @ changes.reshape(*windows.shape[:3], cycles, season)
    return sums[..., 0, :] * phases.shares


def carried_slope(windows: Floats, weighting: RowWeights) -> Floats:
    """The slope that each member carries on, with one entry on the last axis."""
    changes = windows[..., 1:] - windows[..., :-1]
    changes *= weighting.changed
    limit = WILD * np.vecdot(np.abs(changes), weighting.mean_change)[..., None]
    np.minimum(np.maximum(changes, -limit, out=changes), limit, out=changes)
    slope: Floats = np.vecdot(changes @ weighting.powers, weighting.slope)[..., None]
    return slope
