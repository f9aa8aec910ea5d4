"""The known drivers as the columns that a smoother gives an effect each."""

from functools import cache

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Roles

MOST_CATEGORIES = 32  # of a text input; one series holds too little to learn of more


def regressors(values: Floats, categories: tuple[int, ...]) -> Floats:
    """The regressors (n_series, n_regressors, n_rows) of values (n_series, n_rows, n_columns).

    categories: of each known driver, 0 for a number. A number is a regressor as it is, and each
    category one that is 1 in its rows.
    """
    known = values[:, :, values.shape[2] - len(categories) :].mT
    if not any(categories):
        return known
    drivers, codes = sources(categories)
    return np.where(codes[:, None] < 0, known[:, drivers], known[:, drivers] == codes[:, None])


@cache
def sources(categories: tuple[int, ...]) -> tuple[Ints, Ints]:
    """For each regressor, its known driver, and its category or −1."""
    pairs = [
        (driver, code)
        for driver, count in enumerate(categories)
        if count <= MOST_CATEGORIES
        for code in range(count) or [-1]
    ]
    drivers, codes = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return drivers, codes


def categories_of(roles: Roles) -> tuple[int, ...]:
    """The number of each known driver's categories, which is 0 for a number."""
    return roles.categories + (0,) * (len(roles.known) - len(roles.categories))
