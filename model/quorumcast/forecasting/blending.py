"""From the forecasters' opinions to one distribution: overrule, weigh, calibrate.

Each quantile of the blend is a weighted mean of the forecasters' own. A forecaster's weight on a
step is its weight in the series times its standing there.
"""

from collections.abc import Sequence

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats
from quorumcast.basics.records import LARGEST_VALUE
from quorumcast.committee.distribution import MIDDLE, SCORES, Distribution
from quorumcast.committee.safeguards import (
    ENVELOPE,
    OVERRULED,
    note,
    runaways,
    with_room_to_multiply,
)
from quorumcast.committee.transforms import RAW
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.local import local_opinion
from quorumcast.forecasters.protocol import Forecaster, Opinion, abstention
from quorumcast.forecasting.shared import Shared

# A forecaster loses half its standing where it lacks so many deviations of another's date effect.
CLEAR_EFFECT = 1.5
LEAST_DEVIATION = 1e-3  # A deviation counts as at least this share of the effect.
ONE_STEP_AROUND = ((0, 0), (0, 0), (1, 1))
ONE_DEVIATION = int(np.searchsorted(SCORES, 1))  # its place among the scores
# The first factor of a calibration holds up to the first score, and the second from the second on.
CALIBRATED_SCORES = (1.25, 2.0)


def blended(shared: Shared, context: Context) -> Distribution | None:
    """The calibrated blend, or None if nobody can forecast these series."""
    weights = shared.weights_of(context.series)
    silent = abstention(context)
    opinions = [
        opinion_of(forecaster, context) if own.any() else silent
        for forecaster, own in zip(shared.forecasters, weights.T[1:], strict=True)
    ]
    opinions.insert(0, local_opinion(context) if weights[:, 0].any() else silent)
    shares = weights[:, :, None] * standing(opinions, context, weights > 0)
    if (unserved := ~shares.any(axis=1)).any():
        opinions[0] = local_opinion(context) if opinions[0] is silent else opinions[0]
        if not opinions[0].confidence.all():
            return None
        shares[:, 0] += unserved
    shares /= shares.sum(axis=1, keepdims=True)
    floor, cap = context.bounds[:, 0, :, None], context.bounds[:, 1, :, None]
    table = np.zeros_like(silent.table)
    for share, opinion in zip(shares.swapaxes(0, 1), opinions, strict=True):
        if share.any():
            table += share[:, :, None] * opinion.table.clip(floor, cap)
    if not context.committee.rare:
        table = calibrated(
            table, np.interp(np.abs(SCORES), CALIBRATED_SCORES, shared.widths), floor
        )
    calibration = context.committee.calibration
    return Distribution(
        scores=SCORES,
        table=table[:, :, None],
        transform=RAW,
        bounds=context.bounds,
        given_mean=np.full((*table.shape[:2], 1), np.nan),
        persistence=(calibration.persistence * shared.persistence_ratio).clip(-1, 1),
        coupling=calibration.coupling,
    )


def opinion_of(forecaster: Forecaster, context: Context) -> Opinion:
    """Its forecast, in which what is not a number becomes a wild one, to be overruled."""
    opinion = forecaster.forecast(context)
    if np.isfinite(opinion.table.sum() + opinion.date_effect.sum()):
        return opinion
    table = np.nan_to_num(opinion.table, nan=LARGEST_VALUE).clip(-LARGEST_VALUE, LARGEST_VALUE)
    effect = np.nan_to_num(opinion.date_effect, nan=0, posinf=0, neginf=0)
    return opinion._replace(table=table, date_effect=effect)


def standing(opinions: Sequence[Opinion], context: Context, weighted: Bools) -> Floats:
    """The share of its weight that each keeps on each step: (n_series, n_forecasters, n_steps).

    One that lies far from the data and from the others keeps none. One that misses what another
    puts down to the date gives way by degrees, unless it has a larger effect on the next step: the
    other's is then a blur of its own. Only those that are `weighted` in a series count.
    """
    confidence = np.stack([own.confidence for own in opinions], axis=1) * weighted[:, :, None]
    medians = np.stack([own.table[..., MIDDLE] for own in opinions], axis=1)
    usual, heard = with_room_to_multiply(context.start.usual), confidence > 0
    medians = np.where(heard, medians, usual.mean(axis=1)[:, None])
    undated = medians - np.stack([own.date_effect for own in opinions], axis=1)
    wild = heard & runaways(undated[..., None], usual, ENVELOPE)[0][..., 0]
    # If all have run away, none is better than another, and the safeguards hold the blend back.
    wild &= (heard & ~wild).any(axis=1, keepdims=True)
    note(context.notices, wild, OVERRULED)
    heard &= ~wild
    missed = np.zeros_like(medians)
    effects = np.pad(np.stack([own.date_effect for own in opinions], axis=1), ONE_STEP_AROUND)
    for index, own in enumerate(opinions):
        if own.date_effect.any():
            effect = (own.date_effect * heard[:, index])[:, None]
            deviation = (own.table[..., ONE_DEVIATION] - own.table[..., MIDDLE])[:, None]
            lacking = ((medians[:, index, None] - medians) * np.sign(effect)).clip(
                0, np.abs(effect)
            )
            beside = np.maximum(effects[..., :-2] * effect, effects[..., 2:] * effect)
            lacking *= beside <= effect**2
            clear = lacking / (deviation + LEAST_DEVIATION * np.abs(effect) + TINY)
            missed = np.maximum(missed, clear)
    for index, own in enumerate(opinions):
        missed[:, index] /= np.reshape(own.firmness, (-1, 1))
    return np.asarray(confidence * heard / (1 + (missed / CLEAR_EFFECT) ** 4))


def calibrated(table: Floats, widths: Floats | float, floor: Floats) -> Floats:
    """Quantiles, with the median in the middle, stretched about it. Those at the floor stay."""
    middle = table[..., table.shape[-1] // 2, None]
    stretched = np.where(table > floor, middle + widths * (table - middle), table)
    return np.maximum.accumulate(stretched, axis=-1)
