"""The distribution of the error around a forecast, and its calibration on held-out errors.

On the target's interval scale (raw, or a square root), the error at step h is

    width[h] · exp(slopes · state) · z.

The state is the committee's spread, the forecast's level and the history's recent roughness. The
noise z has one skewed shape for each target, stored as its quantiles at fixed normal scores.
Each part is the held-out evidence, drawn towards a prior as far as that evidence is thin.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from quorumcast.committee.candidates import Trial
from quorumcast.committee.knobs import X
from quorumcast.committee.panel import Panel, Vote
from quorumcast.committee.smoothers import Smoothers
from quorumcast.committee.task import Bools, Floats, Ints
from quorumcast.committee.transforms import RAW, Transform

SCORES = np.linspace(-5, 5, 41)
PROBABILITIES = special.ndtr(SCORES)
ROUGHNESS_ROWS = 24
FEWEST_FOR_STATE = 12  # independent forecasts


@dataclass(frozen=True, kw_only=True)
class StateModel:
    """How the state widens or narrows an interval. Arrays end in (…, n_targets).

    spread: (n_steps, ·), the typical spread. roughness, centre, deviation: of the training data.
    limits: (2, n_features, ·), the features' range in training. slopes: (1 + n_features, ·).
    """

    spread: Floats
    roughness: Floats
    centre: Floats
    deviation: Floats
    limits: Floats
    slopes: Floats

    def features(self, point: Floats, spread: Floats, roughness: Floats) -> Floats:
        """(n_origins, n_steps, n_features, n_targets)"""
        usual = self.spread.take(np.arange(point.shape[1]), axis=0, mode="clip")
        level = (point - self.centre) / self.deviation
        rough = np.log(0.2 + roughness / self.roughness)[:, None] + np.zeros_like(level)
        return np.stack([np.log(0.2 + spread / usual), level, np.abs(level), rough], axis=2)

    def factor(self, features: Floats) -> Floats:
        held = np.minimum(np.maximum(features, self.limits[0]), self.limits[1])
        return np.exp(self.slopes[0] + (held * self.slopes[1:]).sum(axis=2))


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """
    widths: (n_steps, n_targets). Later steps widen as step ** growth.
    shape: (n_scores, n_targets), zero at the median
    persistence: (n_steps, n_targets), the correlation of a step's error with the one before
    coupling: (n_targets, n_targets), the correlation between the targets' errors
    """

    transform: Transform
    widths: Floats
    growth: Floats
    shape: Floats
    state: StateModel | None
    persistence: Floats
    coupling: Floats

    def scales(self, vote: Vote, targets: Floats, origins: Ints) -> Floats:
        """(n_origins, n_steps, n_targets)"""
        steps, known = vote.point.shape[1], len(self.widths)
        widths = self.widths[None, :steps]
        if steps > known:
            later = (np.arange(known + 1, steps + 1)[:, None] / known) ** self.growth
            widths = np.concatenate([self.widths, self.widths[-1] * later])[None]
        if self.state is None:
            return widths
        state = state_of(self.transform, vote, targets, origins)
        return widths * self.state.factor(self.state.features(*state))


def state_of(
    transform: Transform, vote: Vote, targets: Floats, origins: Ints
) -> tuple[Floats, Floats, Floats]:
    """The forecast, its spread and the recent mean absolute change, on the interval scale."""
    rows = np.maximum(origins[:, None] + np.arange(-ROUGHNESS_ROWS - 1, 0), 0)
    changes = np.abs(np.diff(transform.apply(targets[rows]), axis=1)).sum(axis=1)
    roughness = changes / np.clip(origins - 1, 1, ROUGHNESS_ROWS)[:, None]
    return transform.apply(vote.point), vote.spread * transform.slope(vote.point), roughness


def calibrate(trial: Trial, panel: Panel, blend: Floats, usual: Floats) -> Calibration:
    """`blend` holds forecasts that neither the members nor the combiner were fitted to."""
    study, usable = trial.study, trial.usable
    transform = study.curved[0] if study.curved else RAW
    errors = (transform.apply(trial.truth) - transform.apply(blend)) * usable
    count = trial.independent(study.steps)
    widths = _widths(trial, panel, errors)
    scaled = errors / np.maximum(widths[: errors.shape[1]], 1e-300)
    state = None
    if count >= FEWEST_FOR_STATE and widths.all():
        vote = panel.vote(study.sample.values, trial.origins, errors.shape[1], usual)
        targets = study.sample.values[:, : study.n_targets]
        state, factor = _fit_state(
            state_of(transform, vote, targets, trial.origins), scaled, usable, count
        )
        scaled /= factor
    persistence, coupling = _correlations(scaled, trial.independent(1))
    last, half = len(widths), (len(widths) + 1) // 2
    growth = np.log((widths[-1] + 1e-300) / (widths[half - 1] + 1e-300)) / np.log(last / half)
    judged = usable[:, : study.steps]
    shape = [
        _shape(own[mask], trial.independent(1), count)
        for own, mask in zip(scaled[:, : study.steps].T, judged.T, strict=True)
    ]
    study.decide(
        "intervals",
        f"{transform.name if study.curved else 'raw'} scale, "
        + ("following the state" if state else "the same in every state"),
        f"calibrated on held-out errors from {len(trial.origins)} origins, "
        f"up to {errors.shape[1]} steps ahead",
    )
    return Calibration(
        transform=transform,
        widths=widths,
        growth=np.clip(growth, 0.05, 0.75),
        shape=np.array(shape).T,
        state=state,
        persistence=persistence,
        coupling=coupling,
    )


def _widths(trial: Trial, panel: Panel, errors: Floats) -> Floats:
    """The mean absolute error of each step, drawn towards a smooth curve, and never falling."""
    study, measured = trial.study, errors.shape[1]
    steps = np.arange(1.0, max(measured, min(study.task.horizon, 400)) + 1)[:, None]
    recency = X.rec ** np.linspace(1, 0, len(errors))[:, None, None]
    counts = (trial.usable * recency).sum(axis=0)
    means = (np.abs(errors) * recency).sum(axis=0) / np.maximum(counts, 1e-9)
    if not means.any(axis=0).all():
        means = means + 1e-300
    logs = np.log(means + 1e-6 * means.max(axis=0))
    gaps = np.minimum(np.diff(trial.origins) / steps[:measured], 1)
    evidence = (1 + gaps.sum(axis=1, keepdims=True)) * trial.usable.mean(axis=0) + 1e-9
    if all(isinstance(group, Smoothers) for group in panel.groups):
        curve = _smoother_growth(panel, steps, len(study.sample))
    else:
        curve = _power_law(np.log(steps), logs, evidence)
    excess = logs - curve[:measured]
    level = (excess * evidence).sum(axis=0) / evidence.sum(axis=0)
    own = (excess - level) * evidence / (evidence + X.wc)
    curve = curve + level + own.take(np.arange(len(steps)), axis=0, mode="clip")
    # Constants and profiles that were fitted to the same rows flatter a short series.
    optimism = X.infl + (X.opt + len(study.task.roles.known)) / len(study.sample)
    widths: Floats = np.maximum.accumulate(np.exp(curve), axis=0) * optimism
    return np.where(widths > 1e-280, widths, 0)


def _smoother_growth(panel: Panel, steps: Floats, rows: int) -> Floats:
    """The log of the error's growth that the smoothers imply, with their drift uncertain."""
    responses = [
        group.response(len(steps)) for group in panel.groups if isinstance(group, Smoothers)
    ]
    response = (panel.weights[:, 1, 0] @ np.concatenate(responses))[:, None]
    variance = (response**2).cumsum(axis=0) + X.dr * response.cumsum(axis=0) ** 2 / rows
    return 0.5 * np.log(variance)


def _power_law(log_steps: Floats, logs: Floats, evidence: Floats) -> Floats:
    at = log_steps[: len(logs)]
    at = at - (at * evidence).sum(axis=0) / evidence.sum(axis=0)
    slope = (at * logs * evidence).sum(axis=0) / ((at**2 * evidence).sum(axis=0) + 1e-9)
    return np.asarray(log_steps * np.clip(slope, 0, 1))


def _fit_state(
    state: tuple[Floats, Floats, Floats], scaled: Floats, usable: Bools, count: float
) -> tuple[StateModel, Floats]:
    """A ridge regression of the absolute error on the state, with a log link."""
    point, spread, roughness = state
    model = StateModel(
        spread=spread.mean(axis=0) + 1e-300,
        roughness=roughness.mean(axis=0) + 1e-300,
        centre=point.mean(axis=(0, 1)),
        deviation=point.std(axis=(0, 1)) + 1e-300,
        limits=np.empty(0),
        slopes=np.empty(0),
    )
    features = model.features(*state)
    limits = np.stack([features.min(axis=(0, 1)), features.max(axis=(0, 1))])
    limits[1, 0] += X.sup  # disagreement beyond any seen in training is still a warning
    slopes = []
    for own, sizes, mask in zip(
        np.moveaxis(features, 3, 0),
        np.abs(scaled).transpose(2, 0, 1),
        usable.transpose(2, 0, 1),
        strict=True,
    ):
        design = np.column_stack([np.ones(mask.sum()), own[mask]])
        ridge = np.array([1e-9, *X.ridge]) * len(design) / count
        prior = np.array([0, X.sp, 0, 0, 0])
        gram = design.T @ design + np.diag(ridge)
        fitted = prior.copy()
        for _ in range(8):
            ratio = np.minimum(sizes[mask] * np.exp(-design @ fitted), 8)
            fitted += np.linalg.solve(gram, design.T @ (ratio - 1) - ridge * (fitted - prior))
        slopes.append(fitted)
    model = replace(model, limits=limits, slopes=np.array(slopes).T)
    return model, model.factor(features)


@lru_cache(maxsize=64)
def _student(freedom: int) -> Floats:
    """Student's t at the stored scores, in units of a Gaussian's mean absolute value."""
    return np.asarray(special.stdtrit(freedom, PROBABILITIES) * X.tsc)


def _shape(scaled: Floats, origins: float, count: float) -> Floats:
    """Empirical quantiles where enough errors lie beyond them, and Student's t elsewhere."""
    prior = _student(X.nu)
    if len(scaled) < 2:
        return prior
    ordered = np.sort(scaled)
    found = np.interp(PROBABILITIES, (np.arange(len(ordered)) + 0.5) / len(ordered), ordered)
    evidence = np.sqrt(origins * count)
    found -= found[len(SCORES) // 2]
    beyond = evidence * np.minimum(PROBABILITIES, 1 - PROBABILITIES)
    shape = prior + (found - prior) * beyond / (beyond + X.sh)
    return np.maximum.accumulate(np.where(SCORES < 0, np.minimum(shape, 0), np.maximum(shape, 0)))


def _correlations(scaled: Floats, origins: float) -> tuple[Floats, Floats]:
    """Of errors held to ±3 widths, so that one wild forecast does not decide them."""
    held = np.minimum(np.maximum(scaled, -3), 3)
    power = np.vecdot(held, held, axis=0) + 1e-9
    persistence = np.vecdot(held[:, 1:], held[:, :-1], axis=0) / np.sqrt(power[1:] * power[:-1])
    rows = held.reshape(-1, held.shape[2])
    moments = rows.T @ rows + 1e-6 * len(rows) * np.eye(held.shape[2])
    norms = np.sqrt(moments.diagonal())
    return np.clip(persistence, -0.999, 0.999), moments / np.outer(norms, norms)
