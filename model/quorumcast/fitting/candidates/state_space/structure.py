"""The order, the dead times and the kind of one output's linear model, by their evidence."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.fitting.candidates.state_space.long_arx import LongArx, OutputLog, find_dead_times
from quorumcast.fitting.candidates.state_space.polynomials import ONE, filtered, radius, stabilised
from quorumcast.fitting.candidates.state_space.settling import settling_model
from quorumcast.fitting.candidates.state_space.transfer import Transfer, changes, refine

# The plant's highest order; the noise's order while the plant is sought, and its highest.
HIGHEST_ORDER, NOISE_ORDER, HIGHEST_NOISE_ORDER = 8, 2, 4
# A parameter must lower the error variance by this share, however long the log. No real plant is
# linear, and a finer fit of its linear part only adds states.
WORTHWHILE = 0.002
START_PRICE = 3.0  # Each number that is fitted to a record's start adds this to the criterion.
SLOW = 0.97  # From this pole on, an integrator is tried in its place.
SETTLINGS = 15  # A plant has been seen to settle if a record spans this many time constants.
UNSTABLE = 1.001  # A pole beyond this is clearly no integrator's.
# A model that does not settle must beat one that does by this much in twice the log-likelihood. An
# unstable one must also lower the variance by this share.
PROOF, PROOF_SHARE = 30.0, 0.05
DEAD_SHARE = 0.02  # A long dead time must lower it by this share.
LEEWAY = 10.0  # An integrator may lose by this much to a pole that has not been seen to settle.
DENSE = 0.8  # A log is dense if this share of its measurements directly follow another.
BRIEF = 6  # A start that may lose gets only this many iterations.
FRUITLESS_ORDERS = 2  # So many are tried beyond the best, as two poles may help where one does not.
# The search may lengthen a dead time by so many rows, plus one part in so many of it, plus one part
# in so many of the longest record up to so many rows.
REACH_ROWS, REACH_DEAD_PARTS, REACH_RECORD_PARTS, MAX_RECORD_REACH = 2, 4, 50, 20
# An integrator is reached if, over one part in so many of a record, its final ramp accounts for
# this share of the step response.
RAMP_PARTS, RAMP_SHARE = 4, 0.5


@dataclass(frozen=True)
class PriorKnowledge:
    """What is known of an output's model before it is identified.

    longest: the dead time that each driver may have. dead: those that are known, by driver.
    integrating: None if it is not known. shared: the model must have the ARMAX form.
    horizon: about the rows within which the plant is expected to settle
    """

    longest: list[int]
    dead: Mapping[int, int]
    integrating: bool | None = None
    shared: bool = False
    horizon: int = 1


def identify(
    log: OutputLog, known: PriorKnowledge, tick: Callable[[], None]
) -> tuple[Transfer, int]:
    """Return an output's best linear model, and the rows that it skipped at each record's start."""
    dead = tuple(find_dead_times(log, known.longest, known.dead))
    # The rows by which the search may lengthen a dead time. All models skip them, to compare.
    reach = REACH_ROWS + max(dead, default=0) // REACH_DEAD_PARTS
    reach += min(int(log.age.max()) // REACH_RECORD_PARTS, MAX_RECORD_REACH)
    search = _StructureSearch(log, known, max(dead, default=0) + reach, tick)
    if known.shared:
        return search.shared(dead, stable=True) or search.by_order(dead, False), search.skipped
    best = stable = search.complete(dead, bool(known.integrating))
    slow = max(radius(best.poles), radius(best.noise_poles)) > SLOW
    # The other forms read interpolated rows, which know what follows them.
    dense = log.seen[log.earlier(1)][log.seen].mean() > DENSE
    if known.integrating is None and slow and dead and dense:
        level = search.complete(best.dead, integrating=True)
        settles = radius(best.poles) < 1 - SETTLINGS / log.age.max()
        margin = PROOF if settles else -LEEWAY
        if search.integrates(level) and search.score(level) < search.score(best) - margin:
            best = level
    if not known.integrating and dead and dense:
        best = settling_model(log, best, stable, search.skipped, known.horizon)
    may_be_unstable = not known.integrating and dead and dense
    if may_be_unstable and (unstable := search.shared(best.dead, stable=False)):
        proof = max(PROOF, PROOF_SHARE * search.rows)
        best = (
            unstable
            if search.score(unstable) < min(map(search.score, (best, stable))) - proof
            else best
        )
    return best, search.skipped


def noise_model(log: OutputLog, tick: Callable[[], None]) -> Transfer:
    """Fit a noise model to an output without drivers, such as what a network leaves unexplained."""
    search = _StructureSearch(log, PriorKnowledge([], {}), 1, tick)
    nothing = Transfer(
        dead=(), numerators=np.empty((0, 1)), poles=ONE, noise_zeros=ONE, noise_poles=ONE
    )
    return search.by_noise(search.fit(nothing), range(1, HIGHEST_NOISE_ORDER + 1))


@dataclass(frozen=True)
class _StructureSearch:
    """The search for one output's model. Each `by_` method varies one part of its structure."""

    log: OutputLog
    known: PriorKnowledge
    skipped: int
    tick: Callable[[], None]

    @cached_property
    def rows(self) -> int:
        return max(int((self.log.seen & (self.log.age >= self.skipped)).sum()), 2)

    @cached_property
    def _long(self) -> dict[tuple[tuple[int, ...], bool], LongArx]:
        return {}

    def long(self, dead: tuple[int, ...], integrating: bool) -> LongArx:
        """Return the long ARX model of the output, or of its changes."""
        if (dead, integrating) not in self._long:
            log = changes(self.log) if integrating else self.log
            self._long[dead, integrating] = LongArx.fit(log, dead)
        return self._long[dead, integrating]

    def score(self, model: Transfer) -> float:
        """Return the Bayesian information criterion, with a least price for each parameter."""
        price = max(np.log(self.rows), WORTHWHILE * self.rows)
        starts = model.order + len(model.noise_zeros) + model.integrating  # as fitted as the rest
        return float(
            self.rows * np.log(model.variance)
            + price * model.size
            + starts * max(price, START_PRICE * len(self.log.records))
        )

    def fit(self, model: Transfer, **options: int) -> Transfer:
        self.tick()
        return refine(self.log, model, self.skipped, self.log.seen, **options)

    def start(self, dead: tuple[int, ...], order: int, integrating: bool) -> Transfer:
        long = self.long(dead, integrating)
        (numerators, poles), (zeros, noise_poles) = long.plant(order), long.noise(NOISE_ORDER)
        return Transfer(
            dead=dead,
            numerators=numerators,
            poles=stabilised(poles),
            noise_zeros=zeros,
            noise_poles=noise_poles,
            integrating=integrating,
        )

    def complete(self, dead: tuple[int, ...], integrating: bool) -> Transfer:
        """Search all parts in turn, with dead time and order each in view of the other."""
        best = self.by_dead_time(self.without_needless(self.by_order(dead, integrating)))
        if best.dead != dead:
            best = min(best, self.by_order(best.dead, integrating), key=self.score)
        best = self.by_width(best)
        while best.order > (not integrating):
            earlier = tuple(
                self.known.dead.get(at, max(d - 1, 0)) for at, d in enumerate(best.dead)
            )
            lower = self.fit(self.start(earlier, best.order - 1, integrating))
            lower = self.by_width(self.by_dead_time(lower))
            if self.score(lower) >= self.score(best):
                break
            best = lower
        return self.by_noise(best, (0, 1, *range(NOISE_ORDER + 1, HIGHEST_NOISE_ORDER + 1)))

    def by_order(self, dead: tuple[int, ...], integrating: bool) -> Transfer:
        lowest = int(not integrating)
        best = last = self.fit(self.start(dead, lowest, integrating))
        for order in range(lowest + 1, min(HIGHEST_ORDER, self.log.lags) + 1):
            if order > best.order + FRUITLESS_ORDERS:
                break
            grown = replace(
                last,
                numerators=np.pad(last.numerators, ((0, 0), (0, 1))),
                poles=np.append(last.poles, 0),
            )
            starts = (self.start(dead, order, integrating), grown)
            last = min((self.fit(own, iterations=BRIEF) for own in starts), key=self.score)
            last = self.fit(last)
            best = min(best, last, key=self.score)
        return best

    def without_needless(self, best: Transfer) -> Transfer:
        """Drop each long dead time that is not proved, as it would lengthen every history.

        Chance finds one for a driver that hardly matters.
        """
        for driver, rows in enumerate(best.dead):
            if rows > self.log.lags and driver not in self.known.dead:
                prompt = self.fit(_with_dead_time(best, driver, 0))
                if self.score(prompt) < self.score(best) + max(PROOF, DEAD_SHARE * self.rows):
                    best = prompt
        return best

    def by_dead_time(self, best: Transfer) -> Transfer:
        """Move each dead time while that helps, in steps that grow after each success."""
        for driver, longest in enumerate(self.known.longest):
            for direction in () if driver in self.known.dead else (1, -1):
                step, first = 1, best.dead[driver]
                while step:
                    rows = best.dead[driver] + direction * step
                    trial = best
                    if 0 <= rows <= min(longest, self.skipped - 1):
                        trial = self.fit(_with_dead_time(best, driver, rows), iterations=BRIEF)
                    if self.score(trial) < self.score(best) - 1:
                        best, step = trial, 2 * step
                    else:
                        step //= 2
                if best.dead[driver] != first:
                    break
        return best

    def by_width(self, best: Transfer) -> Transfer:
        """Drop the numerators' terms that only stand in for dead time."""
        while best.width > 1:
            terms = best.numerators[:, 1:].copy()
            terms[:, 0] += best.numerators[:, 0]
            fewer = self.by_dead_time(self.fit(replace(best, numerators=terms)))
            if self.score(fewer) >= self.score(best):
                break
            best = fewer
        return best

    def by_noise(self, best: Transfer, orders: Iterable[int]) -> Transfer:
        long = self.long(best.dead, best.integrating)
        for order in orders:
            if order <= min(len(best.noise_poles) + 1, self.log.lags):
                zeros, poles = long.noise(order)
                trial = self.fit(replace(best, noise_zeros=zeros, noise_poles=poles))
                best = min(best, trial, key=self.score)
        return best

    def integrates(self, model: Transfer) -> bool:
        """Whether the drivers reach the integrator, and do not cancel it with a zero of their own.

        Otherwise it is only the noise that drifts.
        """
        steps = np.ones(max(int(self.log.age.max()) // RAMP_PARTS, 2))
        rates = np.array([filtered(own, model.poles, steps) for own in model.numerators])
        ramps = np.abs(rates[:, -1]).max() * len(steps)
        return bool(ramps > RAMP_SHARE * np.abs(rates.cumsum(axis=1)).max())

    def shared(self, dead: tuple[int, ...], stable: bool) -> Transfer | None:
        """Return the best ARMAX model among the stable ones, or among the unstable ones."""
        fits = [self.fit(start) for start in self._shared_starts(dead, stable)]
        wanted = [
            own
            for own in fits
            if (radius(own.poles) < 1 if stable else radius(own.poles) > UNSTABLE)
        ]
        best = min(wanted, key=self.score, default=None)
        if stable or best is None:
            return best
        best = self.by_dead_time(best)
        return best if radius(best.poles) > UNSTABLE else None

    def _shared_starts(self, dead: tuple[int, ...], stable: bool) -> Iterator[Transfer]:
        long = self.long(dead, False)
        for order in range(1, min(HIGHEST_NOISE_ORDER, self.log.lags) + 1):
            numerators, poles = long.plant(order)
            if stable:
                poles = long.noise(order)[1]
            if stable or radius(poles) > UNSTABLE:
                for zeros in (stabilised(poles), np.eye(order + 1)[0]):
                    yield Transfer(
                        dead=dead,
                        numerators=numerators,
                        poles=poles,
                        noise_zeros=zeros,
                        noise_poles=ONE,
                        shared=True,
                    )


def _with_dead_time(model: Transfer, driver: int, rows: int) -> Transfer:
    return replace(model, dead=(*model.dead[:driver], rows, *model.dead[driver + 1 :]))
