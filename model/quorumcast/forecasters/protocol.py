"""What a committee asks of every forecaster."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.progress import Progress
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.distribution import SCORES
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.sample import Prepare, Sample


class Opinion(NamedTuple):
    """One forecaster's forecast of a batch, as if every step were open.

    table: (n_series, n_steps, n_scores), the quantiles at `SCORES`, in the data's units
    confidence: (n_series, n_steps), the share of its weight that it claims; 0 to abstain
    date_effect: likewise, how much of the median it puts down to the date
    firmness: in each series, how many times as clear another's date effect must be to sway it
    """

    table: Floats
    confidence: Floats
    date_effect: Floats
    firmness: Floats | float = 1.0


def abstention(context: Context) -> Opinion:
    """The opinion of a forecaster that has nothing to say, or has not yet said it."""
    nothing = np.zeros((len(context.series), context.n_steps))
    return Opinion(np.zeros((*nothing.shape, len(SCORES))), nothing, nothing.copy())


class Trained(NamedTuple):
    """A forecaster, and its stand-in: the same as it was before it saw the held-out rows."""

    forecaster: "Forecaster"
    stand_in: "Forecaster"


class Forecaster(Protocol):
    """A way from prepared histories to quantiles, which all series of a model share."""

    TAG: ClassVar[str]  # Its name in stored files and in descriptions, which never changes.

    @classmethod
    def prior_weight(cls, sample: Sample) -> float:
        """Its weight before any evidence: about 1 if it is strong, and 0 to be left out."""

    @classmethod
    def least_weight(cls, sample: Sample) -> float:
        """The share of the committee's weight below which it is not worth its cost."""

    @classmethod
    def n_parts(cls, sample: Sample) -> int:
        """How many parts its training has. They may run in any order and in any process."""

    @classmethod
    def train(
        cls, sample: Sample, part: int, prepare: Prepare, progress: Progress | None
    ) -> Trained:
        """Train one part."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The forecaster that these parts make together."""

    def forecast(self, context: Context) -> Opinion:
        """A series' result must not depend on the others in the context."""

    def describe(self) -> dict[str, Any]:
        """What a model's description shows of it, as JSON."""

    def to_stored(self) -> Tree: ...

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        """Raises ValueError or LookupError if anything is amiss."""
