"""What keeps a forecast sane, whoever made it. It acts once, on the final distribution."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.basics.notices import Notice
from quorumcast.committee.cleaning.cleaner import Cleaner
from quorumcast.committee.distribution import MIDDLE, Distribution, within
from quorumcast.committee.history import HistorySpec, Notices, Start

# With nothing to drive it, a median stays within so many ranges of all that was seen.
ENVELOPE = 2.5
# Inputs and dates may multiply a series, so for them the range is taken from zero. A median stays
# within the first number of such ranges, and every quantile within the second.
DRIVEN_ENVELOPE, FURTHEST = 5.0, 7.0
WIDEST_UNEXPLORED = 2.5  # Inputs beyond their trained range widen an interval by at most this.
# The 95% interval also reaches what their effects would add out there, up to this logarithm.
UNTRIED_SCORE, LARGEST_UNTRIED = 2.0, 0.7

OVERRULED = Notice(
    "members_overruled", "some members ran away from the data and the others, and were overruled"
)
_LIMITED = Notice(
    "forecast_limited", "the forecast is held within a few ranges of the values seen so far"
)


def runaways(forecasts: Floats, usual: Floats, reach: float) -> tuple[Bools, Floats]:
    """Which forecasts lie `reach` ranges from both the data and the others; and their median.

    forecasts: (n_series, n_forecasters, …, n_targets). usual: (n_series, 2, n_targets), the range.
    """
    least, most = (
        usual[:, end].reshape(len(usual), *[1] * (forecasts.ndim - 2), -1) for end in (0, 1)
    )
    margin = reach * (most - least)
    far = (forecasts < least - margin) | (forecasts > most + margin)
    if not np.count_nonzero(far):
        return far, forecasts[:, :1]
    # Of two forecasts the median is their mean, which a wild one must not carry away.
    sane = within(forecasts, usual + 2 * ENVELOPE * (usual - usual[:, ::-1]))
    median = np.median(sane, axis=1, keepdims=True)
    allowed = margin + reach * np.maximum(np.maximum(median - most, least - median), 0)
    return far & (np.abs(forecasts - median) > allowed), median


def safeguarded(
    forecast: Distribution, spec: HistorySpec, start: Start, notices: Notices, dated: bool = False
) -> Distribution:
    """The forecast within reach of the data, with room for what the history left in doubt.

    dated: whether it may hold the effects of dates
    """
    risks = start.risks
    if not spec.roles.controls:  # A plant goes where it is driven.
        forecast = _median_in_reach(forecast, start.usual, dated or bool(spec.roles.known), notices)
    if risks.unexplored.any():
        stretch = np.minimum(1 + np.log1p(risks.unexplored), WIDEST_UNEXPLORED)
        forecast = forecast.stretched(stretch[:, :, None, None])
    if start.cleaned and risks.untried_effect.any():
        forecast = _reaching(forecast, start.cleaned.cleaner, np.abs(risks.untried_effect))
    if start.cleaned and risks.level.any():
        other = _if_misread(forecast.median, start, start.cleaned.cleaner)
        forecast = forecast.leaning(other, risks.level[:, None] != 0)
    if not spec.roles.controls:
        forecast = _tails_in_reach(forecast, start.usual)
    zero = np.maximum(risks.closed, risks.out)
    return forecast.or_zero(zero) if zero.any() else forecast


def note(notices: Notices, flags: Bools, notice: Notice) -> None:
    """Give `notice` to each series that has any of its `flags` (n_series, …) set."""
    for series in set(flags.nonzero()[0].tolist()):
        if notice not in notices[series]:
            notices[series].append(notice)


def with_room_to_multiply(usual: Floats) -> Floats:
    """Ranges (n_series, 2, n_targets) that reach to zero, as effects may multiply a series."""
    return np.stack([np.minimum(usual[:, 0], 0), np.maximum(usual[:, 1], 0)], axis=1)


def _if_misread(median: Floats, start: Start, cleaner: Cleaner) -> Floats:
    """The median, had the last rows been read the other way.

    Forecasters may have followed those rows only in part, and undoing all of their change would
    then overshoot. So it goes no further than the history, or its last row as read that way.
    """
    risk, end = start.risks.level[:, None], start.rows.end
    last = cleaner.moved(start.rows.values[:, end - 1 : end], risk)
    least = np.minimum(np.minimum(start.usual[:, :1], last), median)
    most = np.maximum(np.maximum(start.usual[:, 1:], last), median)
    return np.asarray(cleaner.moved(median, risk).clip(least, most))


def _reaching(forecast: Distribution, cleaner: Cleaner, distances: Floats) -> Distribution:
    """With tails that reach at least these `distances`, on the cleaner's scale, either way."""
    distances, median, apply = (
        np.minimum(distances, LARGEST_UNTRIED),
        forecast.median,
        forecast.transform.apply,
    )
    down, up = (apply(cleaner.moved(median, side * distances)) - apply(median) for side in (-1, 1))
    shares, middle = forecast.scores / UNTRIED_SCORE, forecast.table[..., MIDDLE, None]
    lower = np.minimum(forecast.table, middle - shares * down[..., None])
    upper = np.maximum(forecast.table, middle + shares * up[..., None])
    return replace(forecast, table=np.where(shares < 0, lower, upper))


def _median_in_reach(
    forecast: Distribution, usual: Floats, driven: bool, notices: Notices
) -> Distribution:
    """The forecast moved, where its median lies too far from all that was seen."""
    envelope = with_room_to_multiply(usual) if driven else usual
    reach, median = DRIVEN_ENVELOPE if driven else ENVELOPE, forecast.median
    held = within(median, envelope + reach * (envelope - envelope[:, ::-1]))
    if not np.count_nonzero(held != median):
        return forecast
    note(notices, held != median, _LIMITED)
    apply = forecast.transform.apply
    return replace(forecast, table=forecast.table + (apply(held) - apply(median))[..., None])


def _tails_in_reach(forecast: Distribution, usual: Floats) -> Distribution:
    """The forecast with every quantile held to the limit, whatever has stretched it."""
    wide = with_room_to_multiply(usual)
    limits = forecast.transform.apply(wide + FURTHEST * (wide - wide[:, ::-1]))[:, :, None, :, None]
    held = np.minimum(np.maximum(forecast.table, limits[:, 0]), limits[:, 1])
    return replace(forecast, table=held)
