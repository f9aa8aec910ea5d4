"""The choice of transform, lags and size, by the held-out multi-step error of quick fits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.embedding import Lags, depth_of
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Topology
from quorumcast.committee.transforms import RAW, Transform
from quorumcast.fitting.candidates.lags.embedding import fit_embedding
from quorumcast.fitting.candidates.lags.training import TrainingPlan, rollout_steps, train_networks
from quorumcast.fitting.combine.held_out import HeldOutSet
from quorumcast.fitting.context import FitContext, Stream
from quorumcast.fitting.recipe import Effort

NARROWEST, WIDEST = 3, 24  # A hidden layer has between so many units.
# It also has at most so many, plus so many for each input, as few inputs need few units.
BASE_UNITS, UNITS_PER_INPUT = 4, 2
CLOSE = 1.5  # A design stays in the running if its error is within this factor of the best.
ROWS_PER_WEIGHT = 3  # With fewer rows for each weight, the data leave the weights open.
FEWEST_EPOCHS = 12  # A series gets so many epochs, however short and noisy it is.
NOISY = 0.35  # From this multi-step error on, in standard deviations, the epochs are fewest.
MIN_ROWS_PER_EPOCH = 1e-3  # A recipe's zero counts as this, which lifts the limit on epochs.
SHORT = 600  # With fewer rows a design is judged on every fold, and otherwise on two.
HANDICAP = 0.5  # Each tap on a driver raises a design's error by this share, over the rows.


@dataclass(frozen=True, kw_only=True)
class Design:
    """A choice of lags and of a transform, for networks or for a linear model."""

    lags: Lags
    transform: Transform = RAW
    linear: bool = False

    @property
    def key(self) -> tuple[int, ...]:
        """Integers that tell designs apart, and so give each its own random stream."""
        scale = ("none", "sqrt", "log").index(self.transform.name)
        return (int(self.linear), scale, *(n for own in self.lags for n in (len(own), sum(own))))

    def __str__(self) -> str:
        counts = "+".join(str(len(own)) for own in self.lags)
        scale = "" if self.transform == RAW else f", {self.transform.name} scale"
        return f"{'linear' if self.linear else 'network'} on {counts} lags{scale}"


def plan_training(
    context: FitContext, design: Design, effort: Effort, unseen: Ints, stream: Stream
) -> TrainingPlan:
    """Embed the data for `design`, and size its networks to the data and the effort."""
    recipe, rng = context.recipe, context.rng(stream, *design.key)
    embedding = fit_embedding(context.training, design.lags, design.transform, recipe, rng)
    if not design.linear and recipe.skip and not context.spec.roles.known:
        standard = embedding.standardise(context.training.values)[:, : embedding.fed_back, None]
        embedding = replace(
            embedding, limits=np.array([standard.min(axis=0), standard.max(axis=0)])
        )
    inputs, outputs = len(embedding.projection), embedding.fed_back
    budget = min(
        effort.weights, min(len(context.training) * outputs, effort.rows) / ROWS_PER_WEIGHT
    )
    widest = min(WIDEST, BASE_UNITS + UNITS_PER_INPUT * inputs)
    width = int(np.clip(budget / (inputs + outputs + 1), NARROWEST, widest))
    topology = Topology(
        inputs=inputs,
        hidden=() if design.linear else recipe.hidden or (width,),
        outputs=outputs,
        skip=recipe.skip and not design.linear,
        activation=recipe.activation,
    )
    effort = replace(effort, epochs=min(effort.epochs, _useful_epochs(context)))
    return TrainingPlan(
        context=context,
        embedding=embedding,
        topology=topology,
        effort=effort,
        unseen=unseen,
        rng=rng,
    )


def _useful_epochs(context: FitContext) -> int:
    """A short and noisy series fixes the weights only loosely, which takes few epochs."""
    rows_per_epoch = context.recipe.rows_per_epoch * min(context.unexplained / NOISY, 1)
    return max(int(len(context.training) / max(rows_per_epoch, MIN_ROWS_PER_EPOCH)), FEWEST_EPOCHS)


class Ranking(NamedTuple):
    """The good designs from the best down, and the best one's error in standard deviations."""

    designs: list[Design]
    error: float = 1.0
    decisions: tuple[Decision, ...] = ()


def rank_designs(context: FitContext, designs: list[Design], until: float) -> Ranking:
    """Rank the designs by quick fits, and try the best lags under each transform too.

    until: the share of the fit's work that is done by the end
    """
    if len(designs) == 1 and not context.curved:
        return Ranking(designs)
    held_out = HeldOutSet.of(
        context, max(depth_of(design.lags) for design in designs), rollout_steps(context)
    )
    shares = iter(
        np.linspace(context.meter.done, until, len(designs) + len(context.curved) + 1)[1:]
    )
    errors: dict[Design, float] = {}

    def examine(some: list[Design]) -> list[Design]:
        for design in some:
            errors[design] = _quick_error(context, design, held_out)
            context.meter.advance(next(shares))
        return sorted(errors, key=errors.__getitem__)

    start = context.curved[0] if context.curved else RAW
    best = examine([replace(design, transform=start) for design in designs])[0]
    others = [scale for scale in (RAW, *context.curved) if scale != start]
    ranked = examine([replace(best, transform=scale) for scale in others])
    # Other lags make a better second opinion than the same lags on another scale.
    best, *others_ranked = ranked
    rivals = [design for design in others_ranked if design.lags != best.lags] or others_ranked
    good = [design for design in (best, *rivals) if errors[design] <= CLOSE * errors[best]]
    decision = Decision.of("search", errors={str(design): errors[design] for design in ranked})
    return Ranking(good, errors[best], (decision,))


def _quick_error(context: FitContext, design: Design, held_out: HeldOutSet) -> float:
    """Return a quick fit's held-out error, in standard deviations of the targets."""
    folds, effort = np.arange(context.recipe.folds), context.recipe.search
    short = len(context.training) < SHORT
    unseen = folds if short else folds[[len(folds) // 4, -1]]
    plan = plan_training(context, design, effort, unseen, Stream.SEARCH)
    # On a short series with no drivers, the rollout would treble the time and seldom change ranks.
    through_rollout = context.recipe.rollout and (not short or bool(context.spec.roles.drivers))
    weights = plan.topology.as_trained(train_networks(plan, through_rollout).last.weights)
    members = LagMembers(
        names=(),
        embedding=plan.embedding,
        topology=plan.topology,
        weights=weights[None, np.searchsorted(unseen, folds)],
    )
    judged = replace(held_out, usable=held_out.usable & np.isin(held_out.folds, unseen)[..., None])
    errors = judged.mean_error(judged.unseen(judged.run(members)), held_out.steps)
    # Drivers multiply the taps, so there a larger design must win by more than luck.
    handicap = 1 + HANDICAP * np.count_nonzero(plan.embedding.taps[0]) / len(context.training)
    return float((errors / context.spread).mean() * handicap)
