"""From the linear model of the targets to networks around it, if the log shows any need of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.fitting.candidates.state_space.linear import StandardisedLog
from quorumcast.fitting.candidates.state_space.long_arx import OutputLog
from quorumcast.fitting.candidates.state_space.network import Trainer
from quorumcast.fitting.candidates.state_space.polynomials import ONE, filtered, radius, stabilised
from quorumcast.fitting.candidates.state_space.realisation import Output, linear_core
from quorumcast.fitting.candidates.state_space.shape import NetworkLayout, balanced, widened
from quorumcast.fitting.candidates.state_space.structure import noise_model
from quorumcast.fitting.candidates.state_space.transfer import EXACT, Transfer
from quorumcast.fitting.candidates.state_space.windows import OverlappingWindows, Whitening
from quorumcast.fitting.context import Stream
from quorumcast.fitting.recipe import Effort

# Networks get as many units as the rows can carry. With fewer than the fewest there are none.
MAX_UNITS, MIN_UNITS, ROWS_PER_WEIGHT = 12, 3, 5
# The rows that lead up to a window's own: so many time constants, to forget its start.
SHORTEST_LEAD, LONGEST_LEAD, LEAD_TIME_CONSTANTS = 12, 300, 3
SLOWEST_NOISE_ZERO = 0.97  # Any slower, and a window's start would outlast its lead.
SLOWEST_LEADS = 0.2  # the linear path must forget its start at least this much in a lead
# A linear model that leaves this share of the variance, as when the gain changes sign, has found
# no state. Lags with so many time constants in the horizon are a better start.
USELESS, NEUTRAL_SPEEDS = 0.7, (2.5, 10.0)
TRYOUT = 5  # This many epochs must show a gain for the training to go on.
# The held-out squared error, over the linear model's, that networks must get under to go
# on and to be served; and under which their free run alone may judge them, if little is left.
PROMISING, DECISIVE = 0.95, 0.25
NEGLIGIBLE = 0.003  # An error under this share of a target's variance can hide no load.
STEP_COST, WEIGHT_COST = 2.5e6, 120  # The multiplications for a step, and for a weight on a row.
FREE_RUN_PARTS = 3  # The first of so many parts of the epochs trains on the plain free run.
MIN_TRYOUTS = 4  # However small the effort, there are this many times `TRYOUT` epochs.
NEUTRAL_GAIN = 1e-3  # A start that knows nothing has this gain, so that training has a slope.
# A spare state is this many times as quick as the plant, but has no smaller pole than this.
SPARE_SPEED, MIN_SPARE_POLE = 3, 0.5
POLE_ROUNDING = 1e-9  # The linear model's own slowest pole must pass the test of stability.


class Networks(NamedTuple):
    """Trained networks that beat the linear model.

    cores: one for each fold. ranking: those folds, from the best on all rows down.
    targets: with the models of the noise that the networks leave
    error: their held-out squared error over the linear model's
    """

    cores: list[Dynamics]
    ranking: list[int]
    targets: list[Output]
    error: float


def fit_networks(log: StandardisedLog, targets: Sequence[Output]) -> Networks | None:
    """Train networks around the targets' linear models.

    Returns None if they are no better than those models, or the log cannot carry them.
    """
    models = [own.model for own in targets]
    starts = [
        own if _explains(log, own) else _neutral(own, log.context.spec.horizon) for own in targets
    ]
    trainer = _trainer(log, starts)
    if trainer is None:
        return None
    epochs = _epochs(trainer, log.context.recipe.state_space)
    predicted = trainer.baseline(_whitening(models))
    spread = trainer.errors(trainer.weights, whiten=False)[0][:, 0]
    sizes = [
        np.var(spread[..., at], where=trainer.windows.scored[..., at]) for at in range(len(models))
    ]
    simulated = trainer.baseline([(ONE / (size + EXACT) ** 0.5, ONE) for size in sizes])
    # Around a linear model that explains the log, any gain shows in the first steps.
    explained = all(start is own for start, own in zip(starts, targets, strict=True))
    if np.median(trainer.train(TRYOUT, gives_up=explained) / simulated) > PROMISING:
        return None
    error = np.median(trainer.train(epochs // FREE_RUN_PARTS) / simulated)
    noise = _noise(trainer)
    if log.context.spec.roles.controls and not (error < DECISIVE and _negligible(trainer)):
        trainer.held_out_error(_whitening(noise))
        trainer.train(TRYOUT)
        error = np.median(trainer.held_out_error(_whitening(_noise(trainer), models)) / predicted)
        if error < 1:
            error = np.median(
                trainer.train(epochs - epochs // FREE_RUN_PARTS - 2 * TRYOUT) / predicted
            )
    else:
        error = np.median(trainer.train(epochs - epochs // FREE_RUN_PARTS - TRYOUT) / simulated)
    noise = _noise(trainer)
    # A start that knows nothing is easy to beat, so there the linear model itself must be beaten.
    beaten = all(
        a is b or own.variance < b.model.variance
        for a, b, own in zip(starts, targets, noise, strict=True)
    )
    if error > PROMISING or not beaten:
        return None
    overall = trainer.overall(trainer.errors(trainer.weights)[0])
    return Networks(
        _centred(trainer),
        overall.argsort().tolist(),
        [_with_noise(*pair) for pair in zip(targets, noise, strict=True)],
        float(error),
    )


def _explains(log: StandardisedLog, target: Output) -> bool:
    """Whether the linear model's free run is worth starting from."""
    model = target.model
    if model.integrating or model.shared:
        return True
    drivers = zip(model.numerators, log.read(target.taps).T, strict=True)
    run = sum(filtered(numerator, model.poles, driver) for numerator, driver in drivers)
    return bool(np.var(log.values[:, target.column] - run) < USELESS)


def _neutral(target: Output, horizon: int) -> Output:
    """Two lags that settle within the horizon, and that hardly reach the target as yet."""
    poles = np.asarray(np.poly(np.exp(-np.array(NEUTRAL_SPEEDS) / horizon)), np.float64)
    numerators = np.full((len(target.sources), 1), NEUTRAL_GAIN * poles.sum())
    return replace(
        target, model=replace(target.model, numerators=numerators, poles=poles, level=0.0)
    )


def _epochs(trainer: Trainer, effort: Effort) -> int:
    """Return as many epochs as the effort's work pays for."""
    windows, weights = trainer.windows, trainer.shape.count
    rows = windows.scored.size * len(trainer.weights)
    cost = len(windows.rows) * STEP_COST + rows * weights * (WEIGHT_COST + weights / 2)
    return int(np.clip(effort.work / cost, MIN_TRYOUTS * TRYOUT, effort.epochs))


def _negligible(trainer: Trainer) -> bool:
    """Whether so little is left unexplained that no load can have misled the networks."""
    windows, errors = trainer.windows, trainer.residuals()
    left, whole = (np.var(own, (0, 1), where=windows.scored) for own in (errors, windows.outputs))
    return bool((left <= NEGLIGIBLE * whole).all())


def _centred(trainer: Trainer) -> list[Dynamics]:
    """The networks without their mean errors, which a whitening filter hardly sees."""
    errors, scored = trainer.errors(trainer.weights, whiten=False)[0], trainer.windows.scored
    means = np.mean(errors, axis=(0, 2), where=scored[:, None] & ~trainer.held_out)
    return [
        trainer.shape.dynamics(own).plus(bias=np.pad(mean, (trainer.shape.core.states, 0)))
        for own, mean in zip(trainer.weights, means, strict=True)
    ]


def _trainer(log: StandardisedLog, targets: Sequence[Output]) -> Trainer | None:
    context, core, models = log.context, linear_core(targets), [own.model for own in targets]
    effort = context.recipe.state_space
    if not len(core.taps) or any(model.shared for model in models):
        return None
    slowest = max(radius(model.poles) for model in models)
    forgetting = max(min(radius(model.noise_zeros), SLOWEST_NOISE_ZERO) for model in models)
    lead = LEAD_TIME_CONSTANTS / (1 - max(slowest, forgetting))
    lead = int(np.clip(lead, SHORTEST_LEAD, LONGEST_LEAD))
    # Where the plant is not linear, the linear model may have taken a lag for dead time.
    earlier = np.concatenate([np.maximum(own.taps - [0, 1], own.sources) for own in targets])
    taps = np.unique(np.concatenate([core.taps, earlier]), axis=0)
    core = widened(core, taps, max(slowest**SPARE_SPEED, MIN_SPARE_POLE))

    kept, age = _some_rows(log, effort.rows)
    read, outputs = log.read(taps)[kept], _outputs(log, models)[kept]
    seen = log.observed[kept, : len(models)]
    rows, entries = core.linear.shape[0], core.linear.shape[1] + 1
    affordable = min(seen.sum() / ROWS_PER_WEIGHT, effort.weights)
    units = min(int((affordable - rows * entries) / (rows + entries)), MAX_UNITS)
    if units < MIN_UNITS:
        return None
    trail = core.run(np.zeros(core.states), read)[:, : core.states]
    core, trail = balanced(core, np.vstack([trail[:1], trail[:-1]]))
    pace = np.concatenate([np.diff(trail, axis=0).std(axis=0), outputs.std(axis=0)])
    limit = max(slowest + POLE_ROUNDING, 1 - SLOWEST_LEADS / lead)
    shape, folds = (
        NetworkLayout(core=core, units=units, pace=pace, slowest=limit),
        context.recipe.folds,
    )
    windows = OverlappingWindows.of(read, outputs, seen, age, lead, core.depth)
    unseen = log.folds[kept] == np.arange(folds)[:, None]
    if not (unseen[:, windows.rows, None] & windows.scored).any(axis=(1, 2)).all():
        return None
    return Trainer(
        shape=shape,
        windows=windows,
        unseen=unseen,
        weights=shape.start(folds, context.rng(Stream.STATE_SPACE)),
        states=np.tile(trail, (folds, 1, 1)),
        tick=context.meter.tick,
    )


def _outputs(log: StandardisedLog, models: Sequence[Transfer]) -> Floats:
    """The targets, or their changes if they integrate."""
    values = log.values[:, : len(models)]
    before = log.read(np.array([(column, 1) for column in range(len(models))]))
    return np.asarray(values - before * [model.integrating for model in models])


def _some_rows(log: StandardisedLog, most: int) -> tuple[Ints, Ints]:
    """The last rows of each fold, and their ages in the records that they make."""
    rows, folds = np.arange(len(log.age)), log.context.recipe.folds
    kept = rows[np.searchsorted(log.folds, log.folds, "right") - rows <= most // folds]
    begins = (np.diff(kept, prepend=-2) > 1) | (log.age[kept] == 0)
    return kept, rows[: len(kept)] - np.maximum.accumulate(rows[: len(kept)] * begins)


def _whitening(noise: Sequence[Transfer], units: Sequence[Transfer] = ()) -> Whitening:
    """Errors are measured by the variance of the `noise`, or by that of the `units`."""
    return [
        (own.noise_poles / unit.variance**0.5, stabilised(own.noise_zeros, SLOWEST_NOISE_ZERO))
        for own, unit in zip(noise, units or noise, strict=True)
    ]


def _noise(trainer: Trainer) -> list[Transfer]:
    """Models of what the networks leave of each target."""
    windows = trainer.windows
    errors = trainer.residuals().swapaxes(0, 1)[windows.own.T].T
    scored = windows.scored.swapaxes(0, 1)[windows.own.T].T
    nothing = np.empty((0, len(windows.age)))
    return [
        noise_model(OutputLog(own[_latest(seen)], seen, windows.age, nothing), trainer.tick)
        for own, seen in zip(errors, scored, strict=True)
    ]


def _latest(seen: Bools) -> Ints:
    """Each row's last measured one, or else the first that is."""
    return np.maximum(np.maximum.accumulate(np.arange(len(seen)) * seen), seen.argmax())


def _with_noise(target: Output, noise: Transfer) -> Output:
    zeros, poles, variance = noise.noise_zeros, noise.noise_poles, noise.variance
    model = replace(target.model, noise_zeros=zeros, noise_poles=poles, variance=variance)
    return replace(target, model=model)
