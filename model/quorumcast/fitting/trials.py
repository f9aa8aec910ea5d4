"""Which cuts of a holdout a forecaster is tried on, if all of them would cost too much."""

from typing import Protocol, runtime_checkable

import numpy as np

from quorumcast.basics.arrays import Bools
from quorumcast.forecasters.protocol import Forecaster
from quorumcast.forecasters.sample import Sample

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fall in step with neither the series nor the origins.


@runtime_checkable
class Costly(Protocol):
    """A forecaster that is too slow to forecast a whole holdout."""

    def most_trials(self, sample: Sample) -> int:
        """From how many cuts it may be asked to forecast."""


def tried_on(forecaster: Forecaster, sample: Sample, n_cuts: int) -> Bools:
    """The cuts that a forecaster is tried on: evenly spread, with the last among them."""
    most = forecaster.most_trials(sample) if isinstance(forecaster, Costly) else n_cuts
    return np.asarray((np.arange(n_cuts)[::-1] * _GOLDEN % 1).argsort().argsort() < most)
