"""Values that were stored on change, on one grid. Each holds until the next.

Drawing a line to the next value would show a response before the move that caused it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Column
from quorumcast.data.time.calendar import Times
from quorumcast.data.time.frequency import DAY, HOUR, MINUTE, SECOND, Frequency, parse_frequency
from quorumcast.data.time.zones import localised
from quorumcast.errors import InvalidData, InvalidOption

MAX_GRID_CELLS = 50_000_000
_MOST_HELD = 1_000  # With more cells than this for each stored value, a date is likely wrong.
_ROUND_STEPS = np.array(
    [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 30)]
    + [n * 1000 for n in (1, 10, 20, 50, 100, 200, 500)]
    + [n * HOUR for n in (1, 2, 4, 12, 24)]
)
# A scan that is stamped this share of a step late still belongs to its step.
_JITTER = 0.1
# A silence of all tags is an outage if it lasts this many steps, and this many long pauses.
_OUTAGE_STEPS, _OUTAGE_PAUSES = 60, 10
_LONG_PAUSE_QUANTILE = 0.99
# A tag rests for most of the time, so its scan rate shows among its shorter gaps.
_STEP_QUANTILE = 0.25
_MAX_OFF_STEP_SHARE = 0.1  # If more gaps are no multiple of that, the nearest round step is taken.


@dataclass(frozen=True)
class Samples:
    """One tag's rows of the table, and its value in each: NaN for a bad one."""

    rows: Ints
    values: Floats


def on_grid(
    times: Times, tags: Ints, samples: Mapping[str, Samples], options: ColumnOptions
) -> tuple[dict[str, Column], str]:
    """Put the tags on one grid. Returns `ds` and a column for each, and the step's name."""
    import pandas as pd

    if options.resample == "sum":
        raise InvalidOption("resample: the values of tags are states, so take their mean or last")
    if options.timezone and times.dated and times.offsets is None:
        times, _ = localised(options.timezone, times.values, tags)
    offset = times.newest_offset
    moments = times.local(offset)
    own = {name: _in_order(moments[each.rows], each.values) for name, each in samples.items()}
    frequency = _step(next(iter(own.values()))[0], times.dated, options.freq)
    step = frequency.count * (DAY if frequency.unit == "day" else 1)
    late = type(step)(_JITTER * step)
    first = -((late - min(when[0] for when, _ in own.values() if len(when))) // step)
    last = (moments.max() + late) // step
    if not 0 < (last - first + 1) * len(own) <= min(MAX_GRID_CELLS, _MOST_HELD * len(moments)):
        raise InvalidData(
            f"the tags span {last - first + 1:,} steps of {frequency}; "
            "correct the times, or set a longer `freq`"
        )
    grid = np.arange(first, last + 1) * step
    logged = _logged(np.sort(moments), grid, step)
    stamps = pd.Series(grid.view("M8[us]") if times.dated else grid)
    if offset is not None:
        stamps = stamps.dt.tz_localize(timezone(timedelta(microseconds=offset)))
    columns: dict[str, Column] = {"ds": stamps.dt.tz_convert(times.zone) if times.zone else stamps}
    for name, (when, values) in own.items():
        held = np.append(np.nan, values)[np.searchsorted(when, grid + late, side="right")]
        if options.resample == "mean" and name not in options.controls and len(when):
            held = _means(when, values, np.append(grid, grid[-1] + step), held)
        columns[name] = pd.Series(np.where(logged, held, np.nan))
    return columns, str(frequency)


def _in_order(when: NDArray[Any], values: Floats) -> tuple[NDArray[Any], Floats]:
    order = np.argsort(when, kind="stable")
    return when[order], values[order]


def _step(when: NDArray[Any], dated: bool, freq: str | None) -> Frequency:
    """The stated step, or about that at which a tag is stored while it moves."""
    if freq:
        frequency = parse_frequency(freq)
        if frequency.unit == "month" or (frequency.unit != "number") != dated:
            raise InvalidOption(f"freq: give tags a fixed step, such as {'10s' if dated else '10'}")
        return frequency
    gaps = np.diff(when)
    if not len(gaps := gaps[gaps > 0]):
        raise InvalidData("the target has one time, which shows no step; set `freq`")
    usual = np.quantile(gaps, _STEP_QUANTILE, method="lower").item()
    if not dated:
        return Frequency("number", usual if isinstance(usual, int) else float(f"{usual:.2g}"))
    if np.count_nonzero(gaps % usual) / len(gaps) > _MAX_OFF_STEP_SHARE:
        usual = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / usual)).argmin()])
    return Frequency("clock", usual) if usual % DAY else Frequency("day", usual // DAY)


def _logged(moments: NDArray[Any], grid: NDArray[Any], step: float) -> NDArray[np.bool_]:
    """Where the historian was running."""
    pauses = np.diff(moments, append=moments[-1])
    long_pause = float(np.quantile(pauses, _LONG_PAUSE_QUANTILE))
    longest = max(_OUTAGE_STEPS * step, _OUTAGE_PAUSES * long_pause)
    before = np.maximum(np.searchsorted(moments, grid, side="right") - 1, 0)
    return np.asarray((pauses[before] <= longest) | (grid - moments[before] < step))


def _means(when: NDArray[Any], values: Floats, edges: NDArray[Any], held: Floats) -> Floats:
    """The mean over time of the good values between each edge and the next."""
    knots = np.append(when, max(when[-1], edges[-1])) - edges[0]
    lasting = np.diff(knots) * ~np.isnan(values)
    area, time = (
        np.diff(np.interp(edges - edges[0], knots, np.append(0, each.cumsum())))
        for each in (lasting * np.nan_to_num(values), lasting)
    )
    np.divide(area, time, out=held, where=time > 0)
    return held
