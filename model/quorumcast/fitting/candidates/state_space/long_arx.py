"""A long ARX model of one output: it finds the dead times, and starts the search for a short one.

It predicts one step from the past alone, so it is consistent under feedback. Its terms are a few
lags and a ladder of low-pass filters, which reach far back on a plant that is sampled fast.

It is reduced to a low order by Steiglitz–McBride iterations on its own response, which holds no
noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.fitting.candidates.state_space.polynomials import (
    ONE,
    delayed,
    differences,
    filtered,
    of_differences,
    regress,
    stabilised,
)

# Each signal has this many lags, but fewer while its dead time is sought.
LAGS, SCANNED_LAGS = 10, 2
TIME_CONSTANTS = (3, 9, 27, 81, 243)  # Those of the low-pass filters, in rows.
SETTLINGS = 10  # A filter is of use only if a record spans this many of its time constants.
ROWS_PER_TERM = 8  # Each lag needs at least this many rows.
MAX_ROWS = 3_000  # One regression of the scan uses at most this many rows.
STRIDE = 3  # The dead times that are tried first lie this many rows apart.
# Twice the log-likelihood by which a longer dead time must beat a shorter one. Chance gives
# about this much over some hundred tries.
CLEARLY = 25.0
ITERATIONS = 6  # A few Steiglitz–McBride iterations do, as their result is only a start.
LAGS_IN_RECORD = 4  # The longest record must be this many times as long as the lags.
SCANNED_ROWS_PER_TERM = 3  # With fewer rows for each term, no dead time is sought.
# For each row: the ridge that keeps the scan solvable, and the least error, to take a logarithm of.
RIDGE, MIN_ERROR = 1e-10, 1e-12


@dataclass(frozen=True)
class OutputLog:
    """The standardised log of one output, and of the columns that may drive it.

    output, seen, age: (n_rows,), where `age` counts the earlier rows of the same record
    drivers: (n_drivers, n_rows), each already moved to the first row on which it can act
    """

    output: Floats
    seen: Bools
    age: Ints
    drivers: Floats

    @cached_property
    def records(self) -> list[slice]:
        """The rows of each unbroken record."""
        starts = np.flatnonzero(self.age == 0).tolist()
        return list(map(slice, starts, [*starts[1:], len(self.age)]))

    def earlier(self, lag: int) -> Ints:
        """Return the row `lag` before each row, or else the first of its record."""
        return np.arange(len(self.age)) - np.minimum(self.age, lag)

    def arriving(self, dead: tuple[int, ...]) -> Floats:
        """Return the drivers, delayed by their dead times."""
        late = [own[self.earlier(lag)] for own, lag in zip(self.drivers, dead, strict=True)]
        return np.reshape(late, self.drivers.shape)

    @property
    def lags(self) -> int:
        """The number of lags of each signal, which is as many as the rows can carry."""
        affordable = int(self.seen.sum()) // (ROWS_PER_TERM * (1 + len(self.drivers)))
        return int(np.clip(min(affordable, int(self.age.max()) // LAGS_IN_RECORD), 1, LAGS))

    def terms(self, signal: Floats, lags: int) -> Floats:
        """Return a signal's last `lags` values and its low-pass filters: (n_terms, n_rows)."""
        terms = [signal[self.earlier(lag)] for lag in range(lags)]
        for rows in TIME_CONSTANTS:
            if SETTLINGS * rows <= self.age.max():
                share, pole = np.array([1 / rows]), np.array([1, 1 / rows - 1])
                parts = [signal[record] for record in self.records]
                terms.append(np.hstack([filtered(share, pole, p - p[0]) + p[0] for p in parts]))
        return np.array(terms)

    def past(self, signal: Floats) -> Floats:
        """Return the `terms` of a signal as they were one row earlier."""
        return self.terms(signal[self.earlier(1)], self.lags)

    def rows(self, skipped: int) -> Ints:
        """Return the measured rows whose lags all lie past a record's first `skipped`."""
        return np.flatnonzero(self.seen & (self.age >= skipped + self.lags))


def find_dead_times(log: OutputLog, longest: list[int], given: Mapping[int, int]) -> list[int]:
    """Find each driver's dead time up to its `longest`: the best to predict by, or a bit less."""
    dead = [given.get(driver, 0) for driver in range(len(longest))]
    rows = log.rows(max(longest + dead, default=0))
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).astype(int))]
    own = np.vstack([log.past(log.output)[:, rows], np.ones(len(rows))])
    terms = [log.terms(driver, SCANNED_LAGS) for driver in log.drivers]
    if len(rows) < SCANNED_ROWS_PER_TERM * (len(own) + sum(map(len, terms))):
        return dead
    sought = [driver for driver in range(len(dead)) if driver not in given]
    for driver in sought * min(len(dead), 2):
        others = [some[:, rows - dead[at]] for at, some in enumerate(terms) if at != driver]
        basis = np.linalg.qr(np.vstack([own, *others]).T)[0]
        left = log.output[rows] - basis @ (log.output[rows] @ basis)
        dead[driver] = _scan(terms[driver].T.copy(), rows, basis, left, longest[driver])
    return dead


def _scan(terms: Floats, rows: Ints, basis: Floats, left: Floats, longest: int) -> int:
    """`left` is what the other terms, which `basis` spans, leave of the output."""

    def misfit(dead: int) -> float:
        own = terms[rows - dead]
        shared, links = basis.T @ own, left @ own
        moments = own.T @ own - shared.T @ shared + RIDGE * len(rows) * np.eye(len(links))
        unexplained = left @ left - links @ np.linalg.solve(moments, links)
        return len(rows) * float(np.log(max(float(unexplained), MIN_ERROR * len(rows))))

    misfits = {dead: misfit(dead) for dead in range(0, longest + 1, STRIDE)}
    best = min(misfits, key=misfits.__getitem__)
    near = range(max(best - STRIDE + 1, 0), min(best + STRIDE, longest + 1))
    misfits |= {dead: misfit(dead) for dead in near}
    least = min(misfits.values())
    return min(dead for dead, own in misfits.items() if own <= least + CLEARLY)


@dataclass(frozen=True)
class LongArx:
    """A long ARX model A·y = Σ B·u + e, held as what it does to some test signals.

    causes, effect: A·u and Σ B·u, so that the plant B/A takes the first to the second
    shocks, whitened: white noise, and A times that noise
    """

    causes: Floats
    effect: Floats
    shocks: Floats
    whitened: Floats

    @classmethod
    def fit(cls, log: OutputLog, dead: tuple[int, ...]) -> "LongArx":
        """Fit the model by least squares, for these dead times."""
        drivers, lags = log.arriving(dead), log.lags
        rows = log.rows(max(dead, default=0))
        own = log.past(log.output)
        design = np.vstack([own, *(log.terms(u, lags) for u in drivers), np.ones(own.shape[1])])
        slopes = regress(design[:, rows], log.output[rows])
        on_own, on_drivers = slopes[: len(own)], slopes[len(own) : -1].reshape(-1, len(own))

        # The test signals are the drivers as one record, from rest.
        signals, age = drivers - drivers[:, :1], np.arange(len(log.age))
        alone = replace(log, age=np.minimum(age, log.age.max()))
        shocks = np.random.default_rng(0).standard_normal(len(age)) * (age > 0)
        tested = (shocks, *signals)
        whitened = np.array([s - on_own @ alone.terms(delayed(s), lags) for s in tested])
        effect = np.zeros(len(shocks))
        for slope, signal in zip(on_drivers, signals, strict=True):
            effect += slope @ alone.terms(signal, lags)
        return cls(whitened[1:], effect, shocks, whitened[0])

    def plant(self, order: int) -> tuple[Floats, Floats]:
        """Reduce the plant to numerators and a denominator of this order, which may be unstable."""
        return _reduced(self.causes, self.effect, order)

    def noise(self, order: int) -> tuple[Floats, Floats]:
        """Reduce the noise to a numerator and a denominator of this order, monic and stable."""
        numerator, denominator = _reduced(self.whitened[None], self.shocks, order)
        return stabilised(numerator[0] / numerator[0, 0]), stabilised(denominator)


def _reduced(causes: Floats, effect: Floats, order: int) -> tuple[Floats, Floats]:
    signals, denominator = np.vstack([effect, causes]), ONE
    for _ in range(ITERATIONS):
        own = filtered(ONE, stabilised(denominator), signals)
        design = np.vstack([-differences(delayed(own[0]), order), differences(own[1:], order + 1)])
        slopes = regress(design, own[0])
        denominator = np.append(1, slopes[:order] @ of_differences(order))
    return slopes[order:].reshape(-1, order + 1) @ of_differences(order + 1), denominator
