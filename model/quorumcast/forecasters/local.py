"""A series' local ensemble as one forecaster among the others."""

import numpy as np

from quorumcast.basics.arrays import Bools
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import wall_ticks
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.protocol import Opinion, abstention
from quorumcast.forecasters.sample import Sample

LOCAL = "local_ensemble"  # Its name in descriptions.
PRIOR_WEIGHTS, PRIOR_ON_FINE_ROWS = (1.0, 0.5), (0.45, 0.12)  # in a small table and a large one
AFTER_CLOCK_CHANGE = 0.05  # Its confidence while its seasons are an hour out.


def local_prior_weight(sample: Sample) -> float:
    """It counts for less where dates matter, and where the others have much to learn from."""
    return sample.by_size(*(PRIOR_ON_FINE_ROWS if sample.is_fine else PRIOR_WEIGHTS))


def local_opinion(context: Context) -> Opinion:
    """Its members count rows and know no dates."""
    if context.too_short:
        return abstention(context)
    committee, steps = context.committee, context.n_steps
    table = committee.distribution(context.start, steps, context.notices).in_units()[:, :, 0]
    shifted = [
        _clocks_change(each, committee.history_spec.memory, steps) for each in context.series
    ]
    return Opinion(table, np.where(shifted, AFTER_CLOCK_CHANGE, 1.0), np.zeros(table.shape[:2]))


def _clocks_change(series: Series, memory: int, steps: int) -> Bools:
    """(n_steps,): whether the clocks change between the first row that is read and each step."""
    if series.calendar is None or series.calendar.zone is None:
        return np.zeros(steps, dtype=bool)
    rows = min(series.length, memory)
    ticks = wall_ticks(series.calendar, series.start + series.length - rows, rows + steps)
    return np.asarray(ticks[rows:] - ticks[0] != np.arange(rows, rows + steps))
