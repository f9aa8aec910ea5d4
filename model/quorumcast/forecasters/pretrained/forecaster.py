"""Chronos-2 as a forecaster. It learns nothing from a model's series, but is weighed on them."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Floats
from quorumcast.basics.progress import Progress
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import grouped
from quorumcast.committee.distribution import SCORES
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.pretrained.cost import ROWS_READ, patches_of
from quorumcast.forecasters.pretrained.variates import variates_of
from quorumcast.forecasters.pretrained.weights import Weights, find_weights
from quorumcast.forecasters.protocol import Opinion, Trained, abstention
from quorumcast.forecasters.sample import Prepare, Sample

if TYPE_CHECKING:
    from quorumcast.forecasters.pretrained.network import Network

# Among many series, the other forecasters learn more and this one costs more. So each of these
# figures goes by degrees from its first value, for few series, to its second, for many.
FEW_AND_MANY = (10, 300)
PRIOR_WEIGHTS, PRIOR_ON_FINE_ROWS = (1.0, 0.6), (3.0, 1.1)  # On fine rows it has more rivals.
LEAST_WEIGHTS = (0.1, 0.17)
LONGEST_CONTEXT = 8192  # Chronos-2 can read no more rows.
# The holdout may cost so many of Chronos-2's own passes over the series, within these patches.
TRIAL_PASSES, TRIAL_PATCHES = 2, (1_000, 15_000)
VALUES_AT_ONCE = 2_000_000  # So many rows times columns are prepared together.
TAIL_DEGREES = 5  # Beyond its outermost quantiles, the tails are those of Student's t.

_LOADING = threading.Lock()


@dataclass(frozen=True)
class Pretrained:
    """Chronos-2, reading one series at a time with its inputs and holidays.

    digest: of the weights that it was weighed with, and the only ones that it will run
    rows_read: the newest so many rows of a series count
    horizon: it forecasts at least this far, since its steps depend on each other
    """

    TAG: ClassVar[str] = "pretrained"

    digest: str
    rows_read: int
    horizon: int

    @classmethod
    def prior_weight(cls, sample: Sample) -> float:
        prior = _by_count(sample, PRIOR_ON_FINE_ROWS if sample.is_fine else PRIOR_WEIGHTS)
        return prior * sample.header.options.pretrained

    @classmethod
    def least_weight(cls, sample: Sample) -> float:
        return _by_count(sample, LEAST_WEIGHTS)

    @classmethod
    def most_trials(cls, sample: Sample) -> int:
        ours = np.mean([patches_of(each, sample.header) for each in sample.series])
        one_pass = sum(patches_of(each, sample.header, LONGEST_CONTEXT) for each in sample.series)
        return max(int(np.clip(TRIAL_PASSES * one_pass, *TRIAL_PATCHES) / ours), 1)

    @classmethod
    def n_parts(cls, sample: Sample) -> int:
        return 1

    @classmethod
    def train(
        cls, sample: Sample, part: int, prepare: Prepare, progress: Progress | None
    ) -> Trained:
        forecaster = cls(find_weights().digest, ROWS_READ, sample.header.options.horizon)
        return Trained(forecaster, forecaster)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0]

    def forecast(self, context: Context) -> Opinion:
        opinion, weights = abstention(context), find_weights(self.digest)
        with _LOADING:
            network = _network(weights)
        to_scores = _interpolation(network.probabilities)
        n_columns = 2 + context.series[0].records[-1].x.shape[1]
        count = max(VALUES_AT_ONCE // (n_columns * (self.rows_read + context.n_steps)), 1)
        for first in range(0, len(context.series), count):
            panel = context.panel(self.rows_read, slice(first, first + count))
            series = list(variates_of(panel, self.rows_read, self.horizon, network.most_steps))
            for places in grouped((each.past.shape, each.ahead.shape) for each in series):
                alike = [series[place] for place in places]
                found = network.quantiles(
                    np.array([each.past for each in alike]),
                    np.array([each.ahead for each in alike]),
                )
                for each, own in zip(alike, np.sort(found), strict=True):
                    if np.isfinite(own).all():
                        at = first + each.place, slice(len(each.steps))
                        opinion.table[at] = each.mean + each.size * (own[each.steps] @ to_scores)
                        opinion.confidence[at] = 1
        return opinion

    def describe(self) -> dict[str, Any]:
        return {"model": "Chronos-2", "digest": self.digest, "history_read": self.rows_read}

    def to_stored(self) -> Tree:
        return {"digest": self.digest, "rows_read": self.rows_read, "horizon": self.horizon}

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        digest = stored.value("digest", str)
        require(re.fullmatch("[0-9a-f]{64}", digest), "the weights' digest is no SHA-256")
        return cls(
            digest, stored.count("rows_read", 1, LONGEST_CONTEXT), stored.count("horizon", 1)
        )


def _by_count(sample: Sample, figures: tuple[float, float]) -> float:
    return float(np.interp(np.log(sample.n_series), np.log(FEW_AND_MANY), figures))


@lru_cache(maxsize=1)
def _network(weights: Weights) -> "Network":
    """A process holds one model, and loads it once."""
    from quorumcast.forecasters.pretrained.network import Network

    return Network(weights)


def _interpolation(probabilities: Floats) -> Floats:
    """(n_probabilities, n_scores): from quantiles to those at `SCORES`.

    It is linear in the quantiles of Student's t, and the outermost pieces go on outwards.
    """
    given = special.stdtrit(TAIL_DEGREES, probabilities)
    wanted = special.stdtrit(TAIL_DEGREES, special.ndtr(SCORES))
    left = (np.searchsorted(given, wanted) - 1).clip(0, len(given) - 2)
    share = (wanted - given[left]) / (given[left + 1] - given[left])
    identity = np.eye(len(given))
    return np.asarray(identity[:, left] * (1 - share) + identity[:, left + 1] * share)
