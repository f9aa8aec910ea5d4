"""A linear model of one output and its noise, fitted by its prediction errors e.

    y = Σ B/F · u + level + C/D · e            (Box–Jenkins)
    F·y = Σ B · u + level + C · e              (ARMAX, where the noise shares the plant's poles)

Because the noise has a model, the fit is consistent when the log was taken under feedback with
loads that nobody measured. The first form keeps F stable. The
second can hold an unstable F, since its predictor divides by C alone.

Each record's unknown start adds a transient to e, which is projected out.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.fitting.candidates.state_space.long_arx import OutputLog
from quorumcast.fitting.candidates.state_space.polynomials import (
    ONE,
    SLOWEST,
    delayed,
    differences,
    filtered,
    of_differences,
    radius,
    regress,
    stabilised,
)
from quorumcast.fitting.optimise.damping import DampingSchedule

MAX_ITERATIONS = 25
# The start is good and the model is small, so the steps are all but undamped.
DAMPING = DampingSchedule(first=1e-6, easing=0.1, raising=20, tries=12, least=1e-11, most=100)
MIN_GAIN = 0.3  # A step that gains less than this, in twice the log-likelihood, is the last.
DRIFTING = 0.99  # Noise with a slower pole than this hides the level from the fit.
FORGOTTEN = 3  # After this many time constants, a record's unknown start no longer shows.
EXACT = 1e-10  # No error variance is taken as less than this share of the output's.
PULSE_FLOOR = 1e-100  # A pulse ends at this, not at zero, as decaying to denormal numbers is slow.


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """The polynomials of one output's model, and how they are fitted.

    numerators: B, (n_drivers, width). poles: F. noise_zeros: C. noise_poles: D.
    shared: the ARMAX form. integrating: the model is of the output's changes.
    slowest: the largest pole that F may have
    simulates: B and F are fitted to the free run, and C and D then to what that leaves
    """

    dead: tuple[int, ...]
    numerators: Floats
    poles: Floats
    noise_zeros: Floats
    noise_poles: Floats
    level: float = 0.0
    shared: bool = False
    integrating: bool = False
    slowest: float = SLOWEST
    simulates: bool = False
    variance: float = np.inf

    @property
    def order(self) -> int:
        """The number of the plant's poles."""
        return len(self.poles) - 1

    @property
    def width(self) -> int:
        """The number of terms in a numerator, which is at most one more than the order."""
        return int(self.numerators.shape[1])

    @property
    def size(self) -> int:
        """The number of parameters."""
        monic = (self.poles, self.noise_zeros, self.noise_poles)
        return self.numerators.size + 1 + sum(len(own) - 1 for own in monic)

    def moved(self, step: Floats) -> "Transfer":
        """Return the model after a step in its parameters, ordered as in `_RecordRows.slopes`."""
        at, monic = self.numerators.size, []
        for own in (self.poles, self.noise_zeros, self.noise_poles):
            order = len(own) - 1
            monic.append(own + np.append(0, step[at : at + order] @ of_differences(order)))
            at += order
        change = step[: self.numerators.size].reshape(self.numerators.shape)
        return replace(
            self,
            numerators=self.numerators + change @ of_differences(self.width),
            poles=monic[0] if self.shared else stabilised(monic[0], self.slowest),
            noise_zeros=stabilised(monic[1]),
            noise_poles=stabilised(monic[2]),
            level=self.level + step[-1],
        )


class _Errors(NamedTuple):
    """A record's prediction errors, and what their derivatives need.

    errors: without the `transient`, which is a sum of `starts`
    """

    errors: Floats
    transient: Floats
    starts: Floats
    response: Floats
    residual: Floats


@dataclass(frozen=True)
class _RecordRows:
    """The rows of one record.

    latest: each row's last measured one
    counted: the rows whose errors count
    """

    output: Floats
    drivers: Floats
    latest: Ints
    counted: Bools

    def errors(self, model: Transfer) -> _Errors:
        response = np.zeros(len(self.output))
        divisor = ONE if model.shared else model.poles
        for numerator, driver in zip(model.numerators, self.drivers, strict=True):
            response += filtered(numerator, divisor, driver)
        if model.shared:
            residual = filtered(model.poles, ONE, self.output) - response - model.level
        else:
            residual = (self.output - response - model.level)[self.latest]
        errors = filtered(model.noise_poles, model.noise_zeros, residual)
        pulse = np.full(len(errors), PULSE_FLOOR)
        pulse[0] = 1
        decay = np.convolve(divisor, model.noise_zeros)
        starts = differences(filtered(ONE, decay, pulse), len(decay) - 1 or 1)
        transient = regress(starts * self.counted, errors) @ starts
        return _Errors(errors - transient, transient, starts, response, residual)

    def slopes(self, model: Transfer, found: _Errors) -> Floats:
        """Return minus the errors' derivatives (n_parameters, n_rows) by B, F, C, D, level."""
        order, zeros, poles = model.order, model.noise_zeros, model.noise_poles
        divisor, lagged = (ONE, self.output) if model.shared else (model.poles, found.response)
        signals = filtered(ONE, divisor, np.vstack([self.drivers, lagged, found.transient]))
        plant = np.vstack(
            [
                differences(signals[:-2], model.width),
                -differences(delayed(signals[-2]), order),
                np.ones(len(lagged)),
            ]
        )
        plant = filtered(poles, zeros, plant if model.shared else plant[:, self.latest])
        if not model.shared:
            plant[len(plant) - 1 - order : -1] -= differences(delayed(signals[-1]), order)
        noise = delayed(filtered(ONE, zeros, np.array([found.errors, -found.residual])))
        by_noise = differences(noise[0], len(zeros) - 1), differences(noise[1], len(poles) - 1)
        slopes = np.vstack([plant[:-1], *by_noise, plant[-1:]]) * self.counted
        starts = found.starts * self.counted
        return np.asarray(slopes - regress(starts, slopes) @ starts)


def changes(log: OutputLog) -> OutputLog:
    """Return the log whose output is the change from row to row."""
    before = log.earlier(1)
    return replace(log, output=log.output - log.output[before])


def _record_rows(
    log: OutputLog, model: Transfer, skipped: int, counted: Bools
) -> list[_RecordRows]:
    output = (changes(log) if model.integrating else log).output
    drivers, parts = log.arriving(model.dead), []
    for record in log.records:
        rows = slice(record.start + skipped, record.stop)
        if counted[rows].sum() > 2 * (model.order + len(model.noise_zeros)):
            measured = log.seen[rows] | model.integrating
            latest = np.maximum.accumulate(np.arange(len(measured)) * measured)
            parts.append(_RecordRows(output[rows], drivers[:, rows], latest, counted[rows]))
    return parts


def refine(
    log: OutputLog,
    model: Transfer,
    skipped: int,
    counted: Bools,
    iterations: int = MAX_ITERATIONS,
) -> Transfer:
    """Improve `model` by Levenberg–Marquardt.

    It is fitted to the `counted` rows, but for the first `skipped` of each record.
    """
    if model.simulates:
        return _refine_in_turn(log, model, skipped, counted, iterations)
    parts = _record_rows(log, model, skipped, counted)
    rows = sum(int(part.counted.sum()) for part in parts)
    if rows <= model.size:
        return replace(model, variance=np.inf)

    def judged(model: Transfer) -> tuple[Transfer, list[_Errors], Floats]:
        found = [part.errors(model) for part in parts]
        errors = np.hstack([f.errors * s.counted for f, s in zip(found, parts, strict=True)])
        return replace(model, variance=float(errors @ errors) / rows + EXACT), found, errors

    (model, found, errors), damping = judged(model), np.array([DAMPING.first])

    def attempt(_waiting: Bools, _failures: int) -> Floats:
        nonlocal model, found, errors
        trial = judged(model.moved(regress(slopes, errors, damping[0])))
        if gains := trial[0].variance < model.variance:
            model, found, errors = trial
        return np.array([float(gains)])

    for _ in range(iterations):
        slopes = np.hstack([s.slopes(model, f) for s, f in zip(parts, found, strict=True)])
        before = model.variance
        DAMPING.iterate(damping, attempt)
        if not rows * np.log(before / model.variance) >= MIN_GAIN:
            break
    return model


def _refine_in_turn(
    log: OutputLog, model: Transfer, skipped: int, counted: Bools, iterations: int
) -> Transfer:
    """First the plant by its free run, and then the noise by what that leaves."""
    white = replace(model, noise_zeros=ONE, noise_poles=ONE, simulates=False)
    plant = refine(log, white, skipped, counted, iterations)
    left = replace(log, output=free_run_errors(log, plant), drivers=log.drivers[:0])
    start = replace(model, dead=(), numerators=np.empty((0, 1)), poles=ONE, level=0.0)
    noise = refine(left, replace(start, simulates=False), skipped, counted, iterations)
    zeros, poles, variance = noise.noise_zeros, noise.noise_poles, noise.variance
    return replace(plant, noise_zeros=zeros, noise_poles=poles, variance=variance, simulates=True)


def free_run_errors(log: OutputLog, model: Transfer) -> Floats:
    """Return the output less the response of a Box–Jenkins model, with each record from rest."""
    drivers, errors = log.arriving(model.dead), log.output.copy()
    for record in log.records:
        response = np.full(len(errors[record]), model.level)
        for numerator, driver in zip(model.numerators, drivers[:, record], strict=True):
            response += filtered(numerator, model.poles, driver)
        errors[record] -= (
            errors[record.start] + response.cumsum() if model.integrating else response
        )
    return errors


def centred(log: OutputLog, model: Transfer, skipped: int, counted: Bools) -> Transfer:
    """Set the level so that no mean error is left, as drifting noise hides it from a fit."""
    parts = _record_rows(log, model, skipped, counted)
    if model.shared or radius(model.noise_poles) < DRIFTING or not parts:
        return model
    settled = FORGOTTEN / (1 - radius(model.poles))
    residuals = np.hstack(
        [
            own.errors(model).residual[own.counted & (np.arange(len(own.counted)) >= settled)]
            for own in parts
        ]
    )
    enough = 2 * len(residuals) > counted.sum()
    return replace(model, level=model.level + residuals.mean()) if enough else model
