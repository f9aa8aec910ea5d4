"""The distribution of the error around a forecast.

On the target's interval scale (raw, or a square root), the error at step h is

    width[h] · factor(state) · z.

The noise z has one skewed shape for each target, stored as its quantiles at fixed normal scores.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.ensemble import Blend, Ensemble
from quorumcast.committee.transforms import Transform
from quorumcast.committee.width_model import State, WidthModel, recent_errors

SCORES = np.linspace(-5, 5, 41)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """
    widths: (n_steps, n_targets). Later steps widen as step ** growth.
    offset: (n_targets,), the noise's median, by which the forecast is moved to be one
    shape: (n_scores, n_targets), zero at the median
    persistence: (n_steps, n_targets), the correlation of a step's error with the one before
    coupling: (n_targets, n_targets), the correlation between the targets' errors
    """

    transform: Transform
    widths: Floats
    growth: Floats
    offset: Floats
    shape: Floats
    state: WidthModel | None
    persistence: Floats
    coupling: Floats
    rare: bool

    def scales(self, ensemble: Ensemble, vote: Blend, values: Floats, origins: Ints) -> Floats:
        """What multiplies the noise: (n_origins, n_steps, n_targets)."""
        (_, steps, targets), known = vote.point.shape, len(self.widths)
        widths = self.widths[None, :steps]
        if steps > known:
            later = (np.arange(known + 1, steps + 1)[:, None] / known) ** self.growth
            widths = np.concatenate([self.widths, self.widths[-1] * later])[None]
        if self.state is None:
            return widths
        recent = recent_errors(ensemble.probe, self.transform, values, origins)[:, :targets]
        # Past the measured steps the widths already grow, so only the spread's excess counts.
        grown = np.maximum(widths / self.widths[len(self.state.spread) - 1], 1)
        state = State.of(self.transform, vote.point, ensemble.spread(vote) / grown, recent)
        return widths * self.state.factor(state)
