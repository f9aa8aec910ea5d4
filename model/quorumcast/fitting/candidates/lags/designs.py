"""Which lags of which columns a member might read, and the dead time of each driver."""

from itertools import compress

import numpy as np

from quorumcast.committee.members.lags.embedding import Lags, depth_of
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.candidates.lags.embedding import plain_embedding
from quorumcast.fitting.context import FitContext

DEEPEST = 48  # without seasons, a forecast needs no more history than this
ORDERS = (2, 4, 8, 14, 24)  # each nearly twice the last, so that few span the range
DRIVEN_ORDERS = ((2, 3), (4, 6), (8, 12), (16, 20), (8, 40))  # of the targets and of the drivers
MANY_CYCLES = 7  # The largest design reads so many cycles of the shortest season: a week of days.
# A design must leave so many rows for each tap, and fit so many times into the longest record.
ROWS_PER_TAP, DEPTHS_IN_RECORD = 5, 3
MOST_TAPS = 96  # an epoch's cost grows with their square
# The linear model that finds dead times: its most lags of a driver, which leave a design room
# behind the dead time; of what is forecast; and of all columns together.
SCANNED_LAGS, SCANNED_OWN_LAGS, SCANNED_TAPS = DEEPEST - 8, 12, 240
ROWS_PER_SCANNED_TAP, FEWEST_SCANNED_LAGS, SCANNED_ROWS = 6, 6, 5_000
CLEAR_RESPONSE = 3.5  # Chance hardly reaches this many standard errors in so many lags.
RIDGE = 1e-8  # For each row, this keeps the scan solvable when two taps are the same.
MIN_NOISE = 1e-18  # An exact fit is taken to leave this variance, to divide by.


def lags_of_order(context: FitContext, order: int, driver_order: int, dead: dict[str, int]) -> Lags:
    """Return `order` recent lags of what is forecast, and `driver_order` of each known driver."""
    roles, values = context.spec.roles, context.training.values
    lags, text = [], set(compress(roles.inputs, roles.categories))
    for index, name in enumerate(roles.columns):
        first = (0 if name in roles.inputs else 1) + dead.get(name, 0)
        count = driver_order if name in roles.known else order
        constant = index >= len(roles.targets) and np.ptp(values[:, index]) == 0
        lags.append(
            () if constant or name in text else tuple(range(first, min(first + count, DEEPEST + 1)))
        )
    return tuple(lags)


def seasonal_lags(context: FitContext, recent: Lags, within: bool, cycles: int) -> Lags:
    """Add to the `recent` lags those around the same phase of each season's last cycle.

    `within` adds each quarter of the shortest season, and `cycles` more of that season's cycles.
    """
    roles, first, last = context.spec.roles, context.seasons[0], context.seasons[-1]
    quarters = {first * part // 4 for part in (1, 2, 3)} if within else set()
    targets = quarters | {season + shift for season in context.seasons for shift in (-1, 0, 1)}
    targets |= {first * cycle + shift for cycle in range(2, cycles + 1) for shift in (0, 1)}
    targets |= {2 * last, 2 * last + 1} if cycles > 1 else set()
    inputs = {*sorted(quarters)[:2], first + 1, *context.seasons} if within else set()
    added = [
        targets if n in roles.targets else inputs if n in roles.inputs else set()
        for n in roles.columns
    ]
    return tuple(
        tuple(sorted({*own, *(more - {0})})) if own else ()
        for own, more in zip(recent, added, strict=True)
    )


def candidate_lags(context: FitContext, dead: dict[str, int]) -> list[Lags]:
    """List the sets of lags to try, from the smallest up, as far as the data can carry them."""
    spec = context.spec
    if context.recipe.lags is not None:
        return [lags_of_order(context, context.recipe.lags, context.recipe.lags, {})]
    orders = DRIVEN_ORDERS if spec.roles.known else tuple(zip(ORDERS, ORDERS, strict=True))
    designs = [lags_of_order(context, *order, dead) for order in ((1, 1), *orders)]
    least = designs[:1]
    if context.seasons:
        # A season that nothing foretold may be a steady cycle, which recent values follow better.
        recent = designs[2:] if spec.roles.controls or not context.foretold else []
        designs = [
            seasonal_lags(context, designs[0], within=False, cycles=1),
            seasonal_lags(context, lags_of_order(context, 2, 2, dead), within=False, cycles=2),
            *(
                seasonal_lags(
                    context, lags_of_order(context, 3, 3, dead), within=True, cycles=cycles
                )
                for cycles in (1, MANY_CYCLES)
            ),
            *recent,
        ]
    affordable = [lags for lags in dict.fromkeys(designs) if _affordable(context, lags)]
    return affordable or least


def _affordable(context: FitContext, lags: Lags) -> bool:
    depth = depth_of(lags)
    rows = np.count_nonzero((context.training.age >= depth) & context.training.observed[:, 0])
    fits = DEPTHS_IN_RECORD * depth <= context.longest_record
    return fits and sum(map(len, lags)) <= min(rows / ROWS_PER_TAP, MOST_TAPS)


def dead_times(context: FitContext) -> dict[str, int]:
    """Estimate the rows that pass before a target answers each driver, by a long linear model.

    The answer errs early: one row less than the first clear response, and none without one.
    """
    roles, training = context.spec.roles, context.training
    affordable = min(context.longest_record // ROWS_PER_SCANNED_TAP, SCANNED_TAPS)
    span = min(SCANNED_LAGS, affordable // len(roles.columns))
    if not roles.known or span < FEWEST_SCANNED_LAGS or context.seasons or context.recipe.lags:
        return {}
    lags = lags_of_order(context, min(span, SCANNED_OWN_LAGS), span, {})
    embedding = plain_embedding(training, lags, RAW)
    standard = embedding.standardise(training.values)
    rows = training.origins(embedding.depth, SCANNED_ROWS)
    taps, targets = embedding.read(standard, rows, 1)[:, 0], standard[rows, : context.n_targets]
    inverse = np.linalg.inv(taps @ taps.T + RIDGE * len(rows) * np.eye(len(taps)))
    slopes = inverse @ taps @ targets
    noise = (targets - taps.T @ slopes).var(axis=0) + MIN_NOISE
    clarity = (np.abs(slopes) / np.sqrt(inverse.diagonal()[:, None] * noise)).max(axis=1)
    dead = {}
    for name in roles.known:
        own = clarity[embedding.taps[0] == roles.columns.index(name)]
        clear = len(own) and own.max() > 2 * CLEAR_RESPONSE
        dead[name] = max(int(np.argmax(own > CLEAR_RESPONSE)) - 1, 0) if clear else 0
    return dead
