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

LAGS, SCANNED_LAGS = (
    10,
    2,
)  # Each signal has this many lags, but fewer while its dead time is sought.
TIME_CONSTANTS = (3, 9, 27, 81, 243)  # Those of the low-pass filters, in rows.
SETTLINGS = 10  # A filter is of use only if a record spans this many of its time constants.
ROWS_PER_TERM = 8  # Each lag needs at least this many rows.
MAX_ROWS = 3_000  # One regression of the scan uses at most this many rows.
STRIDE = 3  # The dead times that are tried first lie this many rows apart.
# Twice the log-likelihood by which a longer dead time must beat a shorter one. Chance gives
# about this much over some hundred tries.
CLEARLY = 25.0
ITERATIONS = 6  # A few Steiglitz–McBride iterations do, as their result is only a start.


@dataclass(frozen=True)
class OutputLog:
    """One output and what may drive it, standardised.

    output, seen, age: (n_rows,), where `age` counts the earlier rows of the same record
    drivers: (n_drivers, n_rows), each already moved to the first row on which it can act
    """

    output: Floats
    seen: Bools
    age: Ints
    drivers: Floats

    @cached_property
    def records(self) -> list[slice]:
        starts = np.flatnonzero(self.age == 0).tolist()
        return list(map(slice, starts, [*starts[1:], len(self.age)]))

    def earlier(self, lag: int) -> Ints:
        """The row `lag` before each, or the first of its record."""
        return np.arange(len(self.age)) - np.minimum(self.age, lag)

    def arriving(self, dead: tuple[int, ...]) -> Floats:
        """The drivers after their dead times."""
        late = [own[self.earlier(lag)] for own, lag in zip(self.drivers, dead, strict=True)]
        return np.reshape(late, self.drivers.shape)

    @property
    def lags(self) -> int:
        """As many as the rows can carry."""
        affordable = int(self.seen.sum()) // (ROWS_PER_TERM * (1 + len(self.drivers)))
        return int(np.clip(min(affordable, int(self.age.max()) // 4), 1, LAGS))

    def terms(self, signal: Floats, lags: int) -> Floats:
        """(n_terms, n_rows): the signal's last `lags` values, and its low-pass filters."""
        terms = [signal[self.earlier(lag)] for lag in range(lags)]
        for rows in TIME_CONSTANTS:
            if SETTLINGS * rows <= self.age.max():
                share, pole = np.array([1 / rows]), np.array([1, 1 / rows - 1])
                parts = [signal[record] for record in self.records]
                terms.append(np.hstack([filtered(share, pole, p - p[0]) + p[0] for p in parts]))
        return np.array(terms)

    def past(self, signal: Floats) -> Floats:
        """The terms of the rows before each."""
        return self.terms(signal[self.earlier(1)], self.lags)

    def rows(self, skipped: int) -> Ints:
        return np.flatnonzero(self.seen & (self.age >= skipped + self.lags))


def find_dead_times(channel: OutputLog, longest: list[int], given: Mapping[int, int]) -> list[int]:
    """For each driver, the dead time up to its `longest` that predicts best, or a little less."""
    dead = [given.get(driver, 0) for driver in range(len(longest))]
    rows = channel.rows(max(longest + dead, default=0))
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).astype(int))]
    own = np.vstack([channel.past(channel.output)[:, rows], np.ones(len(rows))])
    terms = [channel.terms(driver, SCANNED_LAGS) for driver in channel.drivers]
    if len(rows) < 3 * (len(own) + sum(map(len, terms))):
        return dead
    sought = [driver for driver in range(len(dead)) if driver not in given]
    for driver in sought * min(len(dead), 2):
        others = [some[:, rows - dead[at]] for at, some in enumerate(terms) if at != driver]
        basis = np.linalg.qr(np.vstack([own, *others]).T)[0]
        left = channel.output[rows] - basis @ (channel.output[rows] @ basis)
        dead[driver] = _scan(terms[driver].T.copy(), rows, basis, left, longest[driver])
    return dead


def _scan(terms: Floats, rows: Ints, basis: Floats, left: Floats, longest: int) -> int:
    """`left` is what the other terms, which `basis` spans, leave of the output."""

    def misfit(dead: int) -> float:
        own = terms[rows - dead]
        shared, links = basis.T @ own, left @ own
        moments = own.T @ own - shared.T @ shared + 1e-10 * len(rows) * np.eye(len(links))
        unexplained = left @ left - links @ np.linalg.solve(moments, links)
        return len(rows) * float(np.log(max(float(unexplained), 1e-12 * len(rows))))

    misfits = {dead: misfit(dead) for dead in range(0, longest + 1, STRIDE)}
    best = min(misfits, key=misfits.__getitem__)
    near = range(max(best - STRIDE + 1, 0), min(best + STRIDE, longest + 1))
    misfits |= {dead: misfit(dead) for dead in near}
    least = min(misfits.values())
    return min(dead for dead, own in misfits.items() if own <= least + CLEARLY)


@dataclass(frozen=True)
class LongArx:
    """A·y = Σ B·u + e, as what it does to test signals. Then B/A takes `causes` to `effect`.

    causes: A·u. effect: Σ B·u. whitened: A times the white `shocks`.
    """

    causes: Floats
    effect: Floats
    shocks: Floats
    whitened: Floats

    @classmethod
    def fit(cls, channel: OutputLog, dead: tuple[int, ...]) -> "LongArx":
        drivers, lags = channel.arriving(dead), channel.lags
        rows = channel.rows(max(dead, default=0))
        own = channel.past(channel.output)
        design = np.vstack([own, *(channel.terms(u, lags) for u in drivers), np.ones(own.shape[1])])
        slopes = regress(design[:, rows], channel.output[rows])
        on_own, on_drivers = slopes[: len(own)], slopes[len(own) : -1].reshape(-1, len(own))

        # The test signals are the drivers as one record, from rest.
        signals, age = drivers - drivers[:, :1], np.arange(len(channel.age))
        alone = replace(channel, age=np.minimum(age, channel.age.max()))
        shocks = np.random.default_rng(0).standard_normal(len(age)) * (age > 0)
        tested = (shocks, *signals)
        whitened = np.array([s - on_own @ alone.terms(delayed(s), lags) for s in tested])
        effect = np.zeros(len(shocks))
        for slope, signal in zip(on_drivers, signals, strict=True):
            effect += slope @ alone.terms(signal, lags)
        return cls(whitened[1:], effect, shocks, whitened[0])

    def plant(self, order: int) -> tuple[Floats, Floats]:
        """The numerators and the denominator of this order, which may be unstable."""
        return _reduced(self.causes, self.effect, order)

    def noise(self, order: int) -> tuple[Floats, Floats]:
        """The same for the noise, both monic and stable."""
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
