"""A model's pretrained forecaster, whose weights it does not hold and which is slow to run."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.forecasters.pretrained.forecaster import Pretrained
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared


def pretrained_of(shared: Shared | None) -> Pretrained | None:
    """The pretrained forecaster, if it was asked for and has earned a weight."""
    forecasters = shared.forecasters if shared else ()
    return next((each for each in forecasters if isinstance(each, Pretrained)), None)


def without_pretrained(fitted: FittedSeries) -> FittedSeries:
    """The same series with the rest of its committee, for work that must not need the weights."""
    shared = fitted.shared
    return replace(fitted, shared=_rest_of(shared)) if shared and pretrained_of(shared) else fitted


def _rest_of(shared: Shared) -> Shared:
    kept = np.array(shared.names) != Pretrained.TAG

    def spread(weights: Floats) -> Floats:
        return np.asarray((weights[kept] + TINY) / (weights[kept] + TINY).sum())

    return replace(
        shared,
        forecasters=tuple(each for each in shared.forecasters if each.TAG != Pretrained.TAG),
        weights=spread(shared.weights),
        series_weights={key: spread(own) for key, own in shared.series_weights.items()},
    )
