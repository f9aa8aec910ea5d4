"""The holidays and dates on which a daily series has always been closed."""

import numpy as np
from scipy import special

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints
from quorumcast.committee.history import Start
from quorumcast.data.time.almanac import Almanac

EASTER_REACH = 61  # The last feast that follows from Easter is Corpus Christi.
HOLIDAY_ODDS, DATE_ODDS = 1.0, 0.001  # The odds that a holiday is closed, and that any date is.
NEGLIGIBLE = 0.3  # A date with a smaller chance of being closed was zero once, in a stock-out.
# A holiday is closed once it has lacked its row so often, or holidays of any name so often.
MIN_CLOSED_DATES, MIN_CLOSED_HOLIDAYS = 2, 3
# If fewer rows than this share are missing, it is no chance that holidays are.
SELDOM_MISSING = 0.1


def closed_days(facts: Almanac, start: Start, series: Ints) -> tuple[Floats, Bools]:
    """The chance that a step is closed, as its date was zero; and whether its date had no rows.

    Both are (n_series, n_steps), for some `series` of a batch, whose days `facts` describes.
    """
    assert start.cleaned is not None
    cleaned, lifecycle, steps = start.cleaned, start.cleaned.lifecycle, start.risks.closed.shape[1]
    judged = cleaned.kept[series] | cleaned.odd[series]
    trading = judged & ~lifecycle.dormant[series]
    zeros = (cleaned.given[series] == 0) & trading & (not cleaned.cleaner.rare)
    missing = (np.arange(cleaned.rows.end) > lifecycle.launch[series, None]) & ~judged
    missing &= ~lifecycle.closed[series] & (start.usual[series, :1, 0] >= 0)
    return _chance_of_zero(facts, zeros, trading, steps), _never_seen(facts, missing, judged, steps)


def _chance_of_zero(facts: Almanac, zeros: Bools, judged: Bools, steps: int) -> Floats:
    """How often each step's holiday, date or distance from Easter was zero.

    That counts as far as the series' other zeros do not explain so many.
    """
    chance, holiday = np.zeros((len(zeros), steps)), facts.holidays[:, 0]
    if not zeros.any():
        return chance
    rate = (zeros.sum(axis=1) / np.maximum(judged.sum(axis=1), 1))[:, None]
    from_easter = np.maximum(facts.from_easter + EASTER_REACH + 1, 0)
    for keys, odds in (
        (holiday, HOLIDAY_ODDS),
        (1 * (holiday > 0), HOLIDAY_ODDS * (_alike(holiday, judged, steps) == 0)),
        (facts.day_of_year + 1, DATE_ODDS),
        (from_easter * (facts.from_easter <= EASTER_REACH), DATE_ODDS),
    ):
        closed, seen = (_alike(keys, rows, steps) for rows in (zeros, judged))
        by_chance = special.bdtrc(closed - 1, seen, rate) + TINY
        chance = np.maximum(chance, closed / np.maximum(seen, 1) * odds / (odds + by_chance))
    return np.where(chance < NEGLIGIBLE, 0, chance)


def _never_seen(facts: Almanac, missing: Bools, judged: Bools, steps: int) -> Bools:
    """The holidays on which a series has always lacked its row, though it lacks few others."""
    never, holiday = np.zeros((len(missing), steps), dtype=bool), facts.holidays[:, 0]
    if not missing.any():
        return never
    for keys, least in ((holiday, MIN_CLOSED_DATES), (1 * (holiday > 0), MIN_CLOSED_HOLIDAYS)):
        never |= (_alike(keys, missing, steps) >= least) & (_alike(keys, judged, steps) == 0)
    ordinary = holiday[: missing.shape[1]] == 0
    lacking, present = ((rows & ordinary).sum(axis=1, keepdims=True) for rows in (missing, judged))
    return np.asarray(never & (lacking <= SELDOM_MISSING * present))


def _alike(keys: Ints, rows: Bools, steps: int) -> Ints:
    """For each of the last `steps`, how many of each series' `rows` have its key. 0 is no key."""
    ahead, places = np.unique(keys[-steps:], return_inverse=True)
    same = (keys[: rows.shape[1], None] == ahead) & (ahead > 0)
    return np.asarray(rows @ same.astype(np.float32), np.int64)[:, places]
