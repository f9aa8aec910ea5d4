"""The forecast of a total as the sum of its series' forecasts.

Means, effects and paths add up, and a total's quantiles are read from its summed paths. So a total
keeps all that its series know, such as which of them respond to a promotion, and is as uncertain
as their moving together makes it.
"""

from collections.abc import Sequence

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.batches import in_batches
from quorumcast.data.table import TooLarge
from quorumcast.errors import QuorumcastError
from quorumcast.explaining.effects import effects_of
from quorumcast.forecasting.figures import Figures, forecast_figures, paths_for_sums, quantiles_of
from quorumcast.forecasting.periods import periods_of
from quorumcast.forecasting.structure import Structure
from quorumcast.forecasting.subjects import Subject
from quorumcast.options import ForecastOptions

MAX_SAMPLES = 60_000_000  # The paths of all totals hold at most so many values, or 480 MB.
FEWEST_PATHS = 200  # A very large hierarchy draws fewer paths, but no fewer than these.
_STEPS_AT_ONCE = 100_000  # So many steps of all series are forecast in one batch.


def add_up(
    subjects: Sequence[Subject],
    futures: Floats,
    structure: Structure,
    wanted: Bools,
    options: ForecastOptions,
) -> tuple[list[tuple[Ints, Figures]], dict[int, QuorumcastError]]:
    """Forecast the series and sum them. Returns figures with their places, and refusals.

    The subjects must end together. `wanted` and the places run over the totals and then the
    subjects. Refusals are keyed by place among the subjects.
    """
    n_totals, horizon = len(structure.ids), futures.shape[1]
    totals = np.flatnonzero(wanted[:n_totals])
    periods = periods_of(subjects[0].series, horizon, options.sum_over)
    count = _count_paths(n_totals, len(totals), len(periods.firsts), options) if len(totals) else 0
    drawn = options.model_copy(update={"mean": True, "paths": max(count, options.paths)})
    members = structure.matrix[totals].tocsc()
    needed = np.flatnonzero(wanted[n_totals:] | (np.diff(members.indptr) > 0))
    shape = (len(periods.firsts), 1)
    paths, sums = np.zeros((len(totals), drawn.paths, *shape)), dict[str, Floats]()
    parts, refusals = list[tuple[Ints, Figures]](), dict[int, QuorumcastError]()
    for batch in in_batches(needed.tolist(), max(_STEPS_AT_ONCE // horizon, 1)):
        some, ahead = [subjects[place] for place in batch], futures[batch]
        effects = effects_of(some, ahead) if options.explain else {}
        for own, figures in forecast_figures(some, ahead, drawn, effects):
            places = np.array(batch)[own]
            if isinstance(figures, QuorumcastError):
                refusals[int(places[0])] = figures
                continue
            sums |= {n: np.zeros((len(totals), *shape)) for n in figures.parts if n not in sums}
            for index, place in enumerate(places.tolist()):
                for total in members.indices[members.indptr[place] : members.indptr[place + 1]]:
                    paths[total] += figures.paths[index]
                    for name, values in figures.parts.items():
                        sums[name][total] += values[index]
            if (kept := wanted[n_totals + places]).any():
                few = figures._replace(paths=figures.paths[:, : options.paths])
                parts.append((n_totals + places[kept], few.take(kept)))
    if len(totals) and sums:
        quantiles = np.concatenate([quantiles_of(own[None, :count], options) for own in paths])
        parts.insert(0, (totals, Figures(periods, quantiles, sums, paths[:, : options.paths])))
    return parts, refusals


def _count_paths(n_totals: int, n_wanted: int, n_periods: int, options: ForecastOptions) -> int:
    """How many paths the quantiles of totals are read from, whichever of them are wanted."""
    count = max(min(paths_for_sums(options), MAX_SAMPLES // (n_totals * n_periods)), FEWEST_PATHS)
    if n_wanted * n_periods * count > MAX_SAMPLES:
        raise TooLarge(
            f"the totals would have {n_wanted * n_periods:,} rows and the limit is "
            f"{MAX_SAMPLES // count:,}: ask for fewer totals or steps at a time"
        )
    return count
