"""Estimates of a network's error on new data, which steer the early stop (report 1.3).

Each is a weighted mean of the rows' losses, times a penalty for the number of parameters.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.options import Estimate

SPLIT_SHARE = 0.2  # the newest rows, which `split` sets aside
RESAMPLES, RESAMPLE_ROWS = 15, 36  # paper III-B


@dataclass(frozen=True)
class Monitor:
    """attention: (n_networks, n_rows), which rows an estimate reads."""

    estimate: Estimate
    attention: Floats

    @property
    def counts_parameters(self) -> bool:
        return self.estimate in ("aic", "fpe", "mdl")

    def __call__(self, networks: Ints, losses: Floats, parameters: Floats) -> Floats:
        attention = self.attention[networks]
        mean: Floats = np.vecdot(losses, attention) / np.maximum(attention.sum(axis=1), 1e-300)
        if not self.counts_parameters:
            return mean
        rows = np.maximum(np.count_nonzero(attention, axis=1), 2)
        return mean * penalty(self.estimate, rows, parameters)


def penalty(estimate: Estimate, rows: Ints, parameters: Floats) -> Floats:
    """Equations 16 to 18 as factors on the training error, so that all are on one scale."""
    if estimate == "fpe":
        return (rows + parameters) / np.maximum(rows - parameters, 1)
    return np.exp((2 if estimate == "aic" else np.log(rows)) * parameters / rows)


def bootstrap(allowed: Bools, share: float | Floats, rng: np.random.Generator) -> Floats:
    """How often each allowed row is drawn, in `share` times as many draws as there are rows."""
    counts = allowed.sum(axis=1)
    sizes = np.rint(counts * share).astype(np.int64)
    rows = np.argsort(~allowed, axis=1, kind="stable")
    drawn = np.zeros(allowed.shape)
    for index, (count, size) in enumerate(zip(counts, sizes, strict=True)):
        draws = rows[index, rng.integers(max(count, 1), size=size)]
        drawn[index] = np.bincount(draws, minlength=allowed.shape[1])
    return drawn


def withhold(estimate: Estimate, allowed: Bools, fold: Bools) -> tuple[Bools, Bools]:
    """The rows that each network may learn from, and those set aside to watch it."""
    if estimate == "kfold":
        return allowed & ~fold, fold
    if estimate == "split":
        rank = allowed.cumsum(axis=1)
        last = allowed & (rank > (1 - SPLIT_SHARE) * rank[:, -1:])
        return allowed & ~last, last
    return allowed, allowed


def attend(estimate: Estimate, watched: Bools, drawn: Floats, rng: np.random.Generator) -> Floats:
    """The weight of each row in the estimate, for networks that learn from `drawn`."""
    if estimate == "resample":
        return bootstrap(
            watched, RESAMPLES * RESAMPLE_ROWS / np.maximum(watched.sum(axis=1), 1), rng
        )
    if estimate == "bootstrap":
        # Equation 33, (J_all − (1 − β)·J_drawn) / β, with β the share of rows really missed.
        # The drawn rows cancel, which leaves the mean over the others.
        return np.asarray((watched & (drawn == 0)).astype(np.float64))
    return watched.astype(np.float64)
