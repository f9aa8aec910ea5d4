"""The report's estimates of a network's error on new data, for the early stop (report 1.3).

Each is a weighted mean of the rows' losses, times a penalty for the number of parameters.
"""

from functools import partial

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.fitting.optimise.early_stop import ErrorEstimate
from quorumcast.fitting.recipe import Recipe
from quorumcast.options import Estimate

SPLIT_SHARE = 0.2  # the newest rows, which `split` sets aside
RESAMPLES, RESAMPLE_ROWS = 15, 36  # paper III-B
CRITERIA = ("aic", "fpe", "mdl")  # These estimates charge for the number of parameters.


def rows_and_estimate(
    recipe: Recipe, usable: Bools, fold: Bools, rng: np.random.Generator
) -> tuple[Bools, Floats, ErrorEstimate]:
    """Split each network's `usable` rows (n_networks, n_rows) as the recipe's estimate needs.

    Returns the rows that it may learn from, how often each of them is drawn, and the estimate.
    """
    allowed, watched = withhold(recipe.generalisation, usable, fold)
    drawn = allowed.astype(np.float64)
    if recipe.bootstraps or recipe.generalisation == "bootstrap":
        drawn = bootstrap(allowed, recipe.bootstrap_share, rng)
    return allowed, drawn, error_estimate(recipe.generalisation, watched, drawn, rng)


def penalty(estimate: Estimate, rows: Ints, parameters: Floats) -> Floats:
    """Return an information criterion as a factor on the training error (equations 16 to 18)."""
    if estimate == "fpe":
        return (rows + parameters) / np.maximum(rows - parameters, 1)
    return np.exp((2 if estimate == "aic" else np.log(rows)) * parameters / rows)


def bootstrap(allowed: Bools, share: float | Floats, rng: np.random.Generator) -> Floats:
    """Count how often each allowed row is drawn, in `share` times as many draws as rows."""
    counts = allowed.sum(axis=1)
    sizes = np.rint(counts * share).astype(np.int64)
    rows = np.argsort(~allowed, axis=1, kind="stable")
    drawn = np.zeros(allowed.shape)
    for index, (count, size) in enumerate(zip(counts, sizes, strict=True)):
        draws = rows[index, rng.integers(max(count, 1), size=size)]
        drawn[index] = np.bincount(draws, minlength=allowed.shape[1])
    return drawn


def withhold(estimate: Estimate, allowed: Bools, fold: Bools) -> tuple[Bools, Bools]:
    """Return the rows that each network may learn from, and those that its estimate reads."""
    if estimate == "kfold":
        return allowed & ~fold, fold
    if estimate == "split":
        rank = allowed.cumsum(axis=1)
        last = allowed & (rank > (1 - SPLIT_SHARE) * rank[:, -1:])
        return allowed & ~last, last
    return allowed, allowed


def error_estimate(
    estimate: Estimate, watched: Bools, drawn: Floats, rng: np.random.Generator
) -> ErrorEstimate:
    """Build an `estimate` on the `watched` rows, for networks that learn from those `drawn`."""
    if estimate == "resample":
        share = RESAMPLES * RESAMPLE_ROWS / np.maximum(watched.sum(axis=1), 1)
        return ErrorEstimate(bootstrap(watched, share, rng))
    if estimate == "bootstrap":
        # Equation 33, (J_all − (1 − β)·J_drawn) / β, with β the share of rows really missed.
        # The drawn rows cancel, which leaves the mean over the others.
        watched = watched & (drawn == 0)
    charge = partial(penalty, estimate) if estimate in CRITERIA else None
    return ErrorEstimate(watched.astype(np.float64), charge)
