"""The choice of transform, lags and size, by the held-out multi-step error of quick fits."""

from dataclasses import dataclass, replace

import numpy as np

from quorumcast.committee.candidates import Trial
from quorumcast.committee.embedding import Lags, depth_of, fit_embedding
from quorumcast.committee.lag_members import LagMembers
from quorumcast.committee.lag_training import Course, rollout_steps, train_networks
from quorumcast.committee.network import Topology
from quorumcast.committee.recipe import Effort
from quorumcast.committee.study import Study
from quorumcast.committee.task import Ints
from quorumcast.committee.transforms import RAW, Transform

NARROWEST, WIDEST = 3, 24
CLOSE = 1.5  # times the best error, for a design to stay in the running
ROWS_PER_WEIGHT, FEWEST_EPOCHS = 3, 12
NOISY = 0.35  # a multi-step error, in standard deviations
SHORT = 600  # rows


@dataclass(frozen=True, kw_only=True)
class Design:
    lags: Lags
    transform: Transform = RAW
    linear: bool = False

    def __str__(self) -> str:
        counts = "+".join(str(len(own)) for own in self.lags)
        scale = "" if self.transform == RAW else f", {self.transform.name} scale"
        return f"{'linear' if self.linear else 'network'} on {counts} lags{scale}"


def plan_course(study: Study, design: Design, effort: Effort, unseen: Ints) -> Course:
    """Embed the data for `design`, and size its networks to the data and the effort."""
    recipe, rng = study.recipe, study.rng(f"{design} {effort}")
    embedding = fit_embedding(study.sample, design.lags, design.transform, recipe, rng)
    if not design.linear and recipe.skip and not study.task.roles.known:
        standard = embedding.standardise(study.sample.values)[:, : embedding.fed_back, None]
        embedding = replace(
            embedding, limits=np.array([standard.min(axis=0), standard.max(axis=0)])
        )
    inputs, outputs = len(embedding.projection), embedding.fed_back
    budget = min(effort.weights, min(len(study.sample) * outputs, effort.rows) / ROWS_PER_WEIGHT)
    width = int(np.clip(budget / (inputs + outputs + 1), NARROWEST, min(WIDEST, 4 + 2 * inputs)))
    topology = Topology(
        inputs=inputs,
        hidden=() if design.linear else recipe.hidden or (width,),
        outputs=outputs,
        skip=recipe.skip and not design.linear,
        activation=recipe.activation,
    )
    effort = replace(effort, epochs=min(effort.epochs, _useful_epochs(study)))
    return Course(
        study=study, embedding=embedding, topology=topology, effort=effort, unseen=unseen, rng=rng
    )


def _useful_epochs(study: Study) -> int:
    """A short and noisy series fixes the weights only loosely, which takes few epochs."""
    rows_per_epoch = study.recipe.rows_per_epoch * min(study.unexplained / NOISY, 1)
    return max(int(len(study.sample) / max(rows_per_epoch, 1e-3)), FEWEST_EPOCHS)


def rank_designs(study: Study, designs: list[Design], until: float) -> list[Design]:
    """The good designs from the best down, after trying the best lags on the curved scales too."""
    if len(designs) == 1 and not study.curved:
        return designs
    trial = Trial.of(study, max(depth_of(design.lags) for design in designs), rollout_steps(study))
    shares = iter(np.linspace(study.done, until, len(designs) + len(study.curved) + 1)[1:])
    errors: dict[Design, float] = {}

    def examine(some: list[Design]) -> list[Design]:
        for design in some:
            errors[design] = _quick_error(study, design, trial)
            study.advance(next(shares))
        return sorted(errors, key=errors.__getitem__)

    start = study.curved[0] if study.curved else RAW
    best = examine([replace(design, transform=start) for design in designs])[0]
    others = [scale for scale in (RAW, *study.curved) if scale != start]
    ranked = examine([replace(best, transform=scale) for scale in others])
    study.unexplained = min(study.unexplained, errors[ranked[0]])
    study.decide(
        "search",
        str(ranked[0]),
        "it had the lowest held-out multi-step error in quick fits",
        errors={str(design): errors[design] for design in ranked},
    )
    # Other lags make a better second opinion than the same lags on another scale.
    best, *others_ranked = ranked
    rivals = [design for design in others_ranked if design.lags != best.lags] or others_ranked
    return [design for design in (best, *rivals) if errors[design] <= CLOSE * errors[best]]


def _quick_error(study: Study, design: Design, trial: Trial) -> float:
    """In standard deviations of the targets. Long records are judged on two folds alone."""
    folds, effort = np.arange(study.recipe.folds), study.recipe.search
    short = len(study.sample) < SHORT
    unseen = folds if short else folds[[len(folds) // 4, -1]]
    course = plan_course(study, design, effort, unseen)
    # On a short series with no drivers, the rollout would treble the time and seldom change ranks.
    through_rollout = study.recipe.rollout and (not short or bool(study.task.roles.drivers))
    weights = course.topology.as_trained(train_networks(course, through_rollout).last.weights)
    members = LagMembers(
        names=(),
        embedding=course.embedding,
        topology=course.topology,
        weights=weights[None, np.searchsorted(unseen, folds)],
    )
    judged = replace(trial, usable=trial.usable & np.isin(trial.folds, unseen)[:, :, None])
    errors = judged.mean_error(judged.held_out(judged.run(members)), trial.truth.shape[1])
    # Drivers multiply the taps, so there a larger design must win by more than luck.
    handicap = 1 + 0.5 * np.count_nonzero(course.embedding.taps[0]) / len(study.sample)
    return float((errors / study.spread).mean() * handicap)
