"""Times in a named zone, where one hour is skipped in spring and one is repeated in autumn."""

import numpy as np

from quorumcast.basics.arrays import Bools, Ints
from quorumcast.data.time.calendar import NO_TIME, Times
from quorumcast.data.time.frequency import DAY


def converted_to(zone: str, times: Times) -> Times:
    """Convert `times`, which have offsets, to the clock of `zone`."""
    import pandas as pd

    utc = times.local(0)
    stamps = pd.DatetimeIndex(utc.view("M8[us]"), tz="UTC").tz_convert(zone).tz_localize(None)
    local = stamps.to_numpy().view(np.int64)
    return Times(local, True, local - utc, zone)


def localised(zone: str, values: Ints, series: Ints) -> tuple[Times, Bools]:
    """Times by the zone's clock with their offsets, and which of them name no single moment.

    series: a number for each row's series, within which the order of rows tells the passes
    through a repeated hour apart.
    """
    import pandas as pd

    codes, distinct = pd.factorize(values)
    early, late = (_offsets(zone, distinct, summer) for summer in (True, False))
    offsets, unclear = early[codes], (early == NO_TIME)[codes]
    repeated = np.flatnonzero((early != late)[codes])
    if len(repeated):
        second, unclear[repeated] = _second_pass(values, series, repeated)
        offsets[repeated[second]] = late[codes[repeated[second]]]
    offsets[offsets == NO_TIME] = 0
    return Times(values, True, offsets, zone), unclear


def skipped_by_clocks(zone: str, values: Ints) -> Bools:
    """Which times never occur in the zone, because its clocks are put forward past them."""
    return np.asarray(_offsets(zone, values, summer=True) == NO_TIME)


def _offsets(zone: str, values: Ints, summer: bool) -> Ints:
    import pandas as pd

    stamps = pd.DatetimeIndex(values.view("M8[us]")).tz_localize(
        zone, ambiguous=np.full(len(values), summer), nonexistent="NaT"
    )
    return np.where(stamps.isna(), NO_TIME, values - stamps.tz_convert(None).to_numpy().view("i8"))


def _second_pass(values: Ints, series: Ints, repeated: Ints) -> tuple[Bools, Bools]:
    """Of the rows in a repeated hour: those in its second pass, and those that fit either."""
    import pandas as pd

    spans = pd.Series(values).groupby(series).agg(["first", "last", "min", "max"])
    span = spans.loc[series[repeated]].reset_index(drop=True)
    hour = pd.Series(values[repeated])
    descending = (span["first"] > span["last"]).to_numpy()
    order = np.argsort(np.where(descending, -repeated, repeated))
    night = [pd.Series(series[repeated]), hour // DAY]
    reached = hour.iloc[order].groupby(night).cummax().groupby(night).shift(fill_value=NO_TIME)
    second = hour <= reached.sort_index()
    # Rows that pass through the hour once, and start in it, lead on to what follows it.
    starts = ~second.groupby(night).transform("any") & (
        hour.groupby(night).transform("min") == span["min"]
    )
    ends = hour.groupby(night).transform("max") == span["max"]
    return (second | starts).to_numpy(), (starts & ends).to_numpy()
