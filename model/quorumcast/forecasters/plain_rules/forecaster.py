"""The best of a few plain rules for each series, by its errors from earlier origins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.progress import Progress
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.cleaning.usual import MEAN_TO_DEVIATION, bridged
from quorumcast.committee.distribution import SCORES
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.protocol import Opinion, Trained, abstention
from quorumcast.forecasters.sample import Prepare, Sample

PRIOR_WEIGHT = 1e-3  # They are expected to lose, so only clear evidence gives them a share.
LEAST_WEIGHT = 0.15
MAX_SERIES = 50  # Among more series they have no chance against what those teach the others.
ORIGINS, MAX_STEPS = 8, 28  # Each rule is tried from so many origins, over at most so many steps.
LARGEST_LOG_GROWTH = 3.0  # No trend multiplies a series by more than e to this power.
_NOISE = special.stdtrit(5, special.ndtr(SCORES))


@dataclass(frozen=True)
class PlainRules:
    """The last cycle again: as it was, on its straight trend, or at its rate of growth.

    cycles: the rows of those that are tried, such as one row, a week and a year
    """

    TAG: ClassVar[str] = "plain_rules"

    cycles: tuple[int, ...]
    horizon: int

    @classmethod
    def prior_weight(cls, sample: Sample) -> float:
        return PRIOR_WEIGHT * (sample.n_series <= MAX_SERIES)

    @classmethod
    def least_weight(cls, sample: Sample) -> float:
        return LEAST_WEIGHT

    @classmethod
    def n_parts(cls, sample: Sample) -> int:
        return 1

    @classmethod
    def train(
        cls, sample: Sample, part: int, prepare: Prepare, progress: Progress | None
    ) -> Trained:
        cycles = sorted({1, sample.season, round(sample.period or 1)})
        rules = cls(tuple(cycles), sample.header.options.horizon)
        return Trained(rules, rules)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0]

    @property
    def rows_read(self) -> int:
        return 2 * self.cycles[-1] + 4 * self.horizon + ORIGINS

    def forecast(self, context: Context) -> Opinion:
        panel, opinion = context.panel(self.rows_read), abstention(context)
        y = np.where(panel.closed, np.nan, panel.y)
        for index, (first, end) in enumerate(zip(panel.starts, panel.ends, strict=False)):
            if len(seen := np.flatnonzero(~np.isnan(own := y[first:end]))) > ORIGINS:
                own = own[None, seen[0] :]
                steps = panel.ahead[index] - end
                opinion.table[index] = self._best(bridged(own, ~np.isnan(own))[0], steps)
                opinion.confidence[index] = 1
        return opinion

    def _best(self, y: Floats, steps: Ints) -> Floats:
        """(n_steps, n_scores), by the rule that erred least. Its errors grow as a walk's do."""
        tried = np.arange(min(self.horizon, MAX_STEPS, len(y) // 4))
        origins = len(y) - len(tried) - np.arange(min(ORIGINS, len(y) // 4))
        cycles = [cycle for cycle in self.cycles if cycle < origins[-1]]
        truth = y[origins[:, None] + tried]
        earlier = np.concatenate([_rules(y, origins, tried, cycle) for cycle in cycles])
        errors = np.abs(earlier - truth).mean(axis=(1, 2))
        now = np.concatenate([_rules(y, np.array([len(y)]), steps, cycle) for cycle in cycles])
        point = now[errors.argmin(), 0]
        size = np.maximum(np.abs(point) / (np.abs(truth).mean() or 1), 1)
        widths = (
            MEAN_TO_DEVIATION * errors.min() * size * (2 * (steps + 1) / (len(tried) + 1)) ** 0.3
        )
        return np.asarray(point[:, None] + widths[:, None] * _NOISE)

    def describe(self) -> dict[str, Any]:
        return {"cycles": list(self.cycles)}

    def to_stored(self) -> Tree:
        return {"cycles": self.cycles, "horizon": self.horizon}

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        return cls(tuple(sorted({1, *stored.counts("cycles", 1)})), stored.count("horizon", 1))


def _rules(y: Floats, origins: Ints, steps: Ints, cycle: int) -> Floats:
    """(3, n_origins, n_steps): the last cycle, plus its trend, and times its growth."""
    again = y[origins[:, None] - cycle + steps % cycle]
    span = np.minimum(origins - 1, max(4 * ORIGINS, 2 * cycle))
    span = np.maximum(span // cycle, 1) * cycle
    new, old = y[origins - 1, None], y[np.maximum(origins - 1 - span, 0), None]
    spans_ahead = (steps // cycle + 1) * cycle / span[:, None]
    positive = (new > 0) & (old > 0)
    rate = np.log(np.where(positive, new, 1)) - np.log(np.where(positive, old, 1))
    growth = np.exp(np.minimum(rate * spans_ahead, LARGEST_LOG_GROWTH))
    return np.array([again, again + (new - old) * spans_ahead, again * growth])
