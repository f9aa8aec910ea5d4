"""The distribution of the error around a forecast.

On the target's interval scale (raw, or a square root), the error at step h is

    width[h] · factor(state) · z.

The noise z has one skewed shape for each target, stored as its quantiles at fixed normal scores.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.batch import Aligned, Batched
from quorumcast.committee.distribution import Distribution, within
from quorumcast.committee.ensemble import Blend, Ensemble
from quorumcast.committee.transforms import Transform
from quorumcast.committee.width_model import ForecastState, WidthModel, recent_errors


@dataclass(frozen=True, kw_only=True)
class Calibration(Batched):
    """How a local ensemble's forecast errs, from which its intervals follow.

    Arrays are (n_series, …, n_targets), but for `scores` and `shape`.

    widths: (·, n_steps, ·). Later steps widen as step ** growth.
    offset: the noise's median, by which the forecast is moved to be one
    scores: (n_scores,), evenly spaced normal scores, with zero in the middle
    shape: (n_series, n_targets, n_scores), the noise's quantiles there, less its median
    persistence: (·, n_steps, ·), the correlation of a step's error with the one before
    coupling: (·, n_targets, ·), the correlation between the targets' errors
    mean_is_point: (n_series,), where the members' own forecast is the mean, as the floor cuts
        most of the noise off
    """

    BY_SERIES = (
        *("transform", "widths", "growth", "offset", "shape", "state"),
        *("persistence", "coupling", "mean_is_point"),
    )

    transform: Transform
    widths: Floats
    growth: Floats
    offset: Floats
    scores: Floats
    shape: Floats
    state: WidthModel | None
    persistence: Floats
    coupling: Floats
    mean_is_point: Bools

    def scales(self, ensemble: Ensemble, blend: Blend, rows: Aligned) -> Floats:
        """What multiplies the noise after the end of `rows`: (n_series, n_steps, n_targets)."""
        (_, _, steps, targets), known = blend.point.shape, self.widths.shape[1]
        widths = self.widths[:, :steps]
        if steps > known:
            later = (np.arange(known + 1, steps + 1)[:, None] / known) ** self.growth[:, None]
            widths = np.concatenate([widths, widths[:, -1:] * later], axis=1)
        if self.state is None:
            return widths
        recent = recent_errors(ensemble.probe, self.transform, rows, rows.origin)[:, :, :targets]
        # Past the measured steps the widths already grow, so only the spread's excess counts.
        last = self.widths[:, self.state.spread.shape[1] - 1, None]
        spread = ensemble.spread(blend) / np.maximum(widths / (last + TINY), 1)[:, None]
        return (
            widths
            * self.state.factor(ForecastState.of(self.transform, blend.point, spread, recent))[:, 0]
        )

    def around(self, point: Floats, scales: Floats, bounds: Floats) -> Distribution:
        """Move `point`, shaped like `scales`, by the noise's median and into the bounds."""
        transform = self.transform
        median = transform.undo(transform.apply(point) + self.offset[:, None] * scales)
        centre = transform.apply(within(median, bounds))
        return Distribution(
            scores=self.scores,
            table=centre[..., None] + scales[..., None] * self.shape[:, None],
            transform=transform,
            bounds=bounds,
            given_mean=np.where(self.mean_is_point[:, None, None], point, np.nan),
            persistence=self.persistence,
            coupling=self.coupling,
        )

    def to_stored(self) -> Tree:
        return {
            "transform": self.transform.to_stored(),
            "widths": self.widths,
            "growth": self.growth,
            "offset": self.offset,
            "scores": self.scores,
            "shape": self.shape,
            "state": self.state and self.state.to_stored(),
            "persistence": self.persistence,
            "coupling": self.coupling,
            "mean_is_point": self.mean_is_point,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, n_targets: int) -> Self:
        scores, state = stored.finite("scores", None), stored.optional("state")
        return cls(
            transform=Transform.from_stored(stored.section("transform"), n_series),
            widths=stored.finite("widths", n_series, None, n_targets, least=0),
            growth=stored.finite("growth", n_series, n_targets, least=0, most=1),
            offset=stored.finite("offset", n_series, n_targets),
            scores=scores,
            shape=stored.finite("shape", n_series, n_targets, len(scores)),
            state=WidthModel.from_stored(state, n_series, n_targets) if state else None,
            persistence=stored.finite("persistence", n_series, None, n_targets, least=-1, most=1),
            coupling=stored.finite("coupling", n_series, n_targets, n_targets, least=-2, most=2),
            mean_is_point=stored.bools("mean_is_point", n_series),
        )
