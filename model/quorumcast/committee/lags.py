"""Which lags of which columns a member might read, and the dead time of each driver."""

import numpy as np

from quorumcast.committee.embedding import Lags, plain_embedding
from quorumcast.committee.study import Study
from quorumcast.committee.transforms import RAW

DEEPEST = 48  # without seasons, a forecast needs no more history than this
ORDERS = (2, 4, 8, 14, 24)
ROWS_PER_TAP = 5
MOST_TAPS = 96
CLEAR_RESPONSE = 3.5  # standard errors


def lags_of_order(study: Study, order: int, driver_order: int, dead: dict[str, int], seasonal: bool = True) -> Lags:
    """`order` recent values of what is forecast, and `driver_order` of each known driver."""
    roles, values = study.task.roles, study.sample.values
    lags = []
    for index, name in enumerate(roles.columns):
        first = (0 if name in roles.inputs else 1) + dead.get(name, 0)
        count = driver_order if name in roles.known else order
        own = {*range(first, min(first + count, DEEPEST + 1))}
        for season in study.seasons if seasonal else ():
            if name in roles.targets:
                cycles = _cycles(study, season)
                own |= {season * cycle + shift for cycle in cycles for shift in (-1, 0, 1)}
            elif name in roles.inputs and driver_order > 1:
                own.add(season)
        constant = index >= len(roles.targets) and np.ptp(values[:, index]) == 0
        own -= {0} if first else set()
        lags.append(() if constant else tuple(sorted(own)))
    return tuple(lags)


def _cycles(study: Study, season: int) -> range:
    return range(
        1,
        int(
            np.clip(
                study.longest_record // (6 * season), 1, 3 if season == max(study.seasons) else 2
            )
        )
        + 1,
    )


def candidate_lags(study: Study) -> list[Lags]:
    """Designs from the smallest up, as far as the data can carry them."""
    if study.recipe.lags is not None:
        return [lags_of_order(study, study.recipe.lags, study.recipe.lags, {})]
    dead = dead_times(study)
    orders = [(order, order) for order in ORDERS]
    if study.seasons:
        orders = [(2, 2), (6, 3), (min(*study.seasons, 24), 4)]
    elif study.task.roles.known:
        orders = [(2, 3), (4, 6), (8, 12), (16, 20), (8, 40)]
    designs = [lags_of_order(study, 1, 1, dead)]
    designs += [lags_of_order(study, *order, dead) for order in orders]
    if study.seasons and not set(study.seasons) <= {*(study.task.seasons or study.task.season_hints)}:
        # What was found may be a steady cycle, which recent values follow better.
        designs += [lags_of_order(study, order, 4, dead, seasonal=False) for order in ORDERS[2:]]
    affordable = [lags for lags in dict.fromkeys(designs) if _affordable(study, lags)]
    return affordable or designs[:1]


def _affordable(study: Study, lags: Lags) -> bool:
    depth = max(max(own, default=0) for own in lags)
    rows = np.count_nonzero((study.sample.age >= depth) & study.sample.observed[:, 0])
    return sum(map(len, lags)) <= min(rows / ROWS_PER_TAP, MOST_TAPS)


def dead_times(study: Study) -> dict[str, int]:
    """The rows that pass before a target answers each driver, from a long linear model.

    The answer errs early: one row less than the first clear response, and none without one.
    """
    roles, sample = study.task.roles, study.sample
    span = min(
        DEEPEST - 8, study.longest_record // (6 * len(roles.columns)), 240 // len(roles.columns)
    )
    if not roles.known or span < 6 or study.seasons:
        return {}
    embedding = plain_embedding(sample, lags_of_order(study, min(span, 12), span, {}), RAW)
    standard = embedding.standardise(sample.values)
    rows = sample.origins(embedding.depth, 5_000)
    taps, targets = embedding.read(standard, rows, 1)[:, 0], standard[rows, : study.n_targets]
    inverse = np.linalg.inv(taps @ taps.T + 1e-8 * len(rows) * np.eye(len(taps)))
    slopes = inverse @ taps @ targets
    noise = (targets - taps.T @ slopes).var(axis=0) + 1e-18
    clarity = (np.abs(slopes) / np.sqrt(inverse.diagonal()[:, None] * noise)).max(axis=1)
    dead = {}
    for name in roles.known:
        own = clarity[embedding.taps[0] == roles.columns.index(name)]
        clear = len(own) and own.max() > 2 * CLEAR_RESPONSE
        dead[name] = max(int(np.argmax(own > CLEAR_RESPONSE)) - 1, 0) if clear else 0
    study.decide(
        "dead_time",
        ", ".join(f"{name}: {rows}" for name, rows in dead.items()),
        "the rows before a long linear model shows a clear response, less one for safety",
        rows=dead,
    )
    return dead
