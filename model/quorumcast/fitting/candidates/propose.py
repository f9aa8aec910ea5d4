"""Which candidates each series gets: smoothers always, and networks where they can help."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.progress import Progress
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.committee.wording import TRAINED, Verdict
from quorumcast.fitting.candidates.own import own_candidates
from quorumcast.fitting.candidates.smoothers.members import fit_smoothers, smoother_warm_up
from quorumcast.fitting.candidates.smoothers.tuning import tune_smoothers
from quorumcast.fitting.candidates.triage import Triage, triage
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.origins import spread_origins

SHORT_ORIGINS = 14  # Smoothers alone are judged on so many origins. More would mostly overlap.
FEWEST_STEPS = 6  # Smoothers know how their errors grow, so they need not be run far.
SMOOTHERS_DONE = 0.05  # The smoothers take this share of the work on a series with other members.


class Proposal(NamedTuple):
    """Some series of a cohort, their candidates, and the origins to judge those on."""

    series: Ints
    held_out: HeldOutSet
    candidates: list[Candidates]


def propose(context: FitContext, progress: Callable[[], Progress | None]) -> Iterator[Proposal]:
    """Yield the candidates of a cohort's series.

    First come all series that only need smoothers, together, and then each of the others.
    `progress` gives the callback for the work on the next series.
    """
    count, smoothers = len(context.batch), None
    found = Triage(np.full(count, Verdict.ALONE), np.zeros(count, dtype=bool))
    if context.spec.suits_smoothers(context.batch.one(0).n_records):
        smoothers, noise = fit_smoothers(context)
        found = triage(context, smoothers, noise)
    decision = Decision("networks", by_series={"verdict": found.verdicts})
    context = replace(context, decisions=(*context.decisions, decision))
    alone = (found.verdicts >= TRAINED) | found.tuned
    if smoothers and len(together := np.flatnonzero(~alone)):
        yield _smoothers_alone(together, context.take(together), smoothers.take(together))
    for series in np.flatnonzero(alone)[:, None]:
        own = context.alone(int(series[0]), progress())
        candidates = (
            _smoothers(own, smoothers.take(series), found.tuned[series[0]]) if smoothers else []
        )
        if found.verdicts[series[0]] >= TRAINED:
            candidates += own_candidates(own)
        warm_up = max(some.warm_up for some in candidates)
        yield Proposal(series, HeldOutSet.of(own, warm_up, own.reach), candidates)


def _smoothers_alone(series: Ints, context: FitContext, smoothers: Smoothers) -> Proposal:
    batch = context.batch
    settled = batch.age >= smoother_warm_up(batch.lengths, context.seasons)[:, None]
    origins, real = spread_origins(settled, batch.observed[:, :, 0], SHORT_ORIGINS)
    steps = max(context.steps, min(context.reach, FEWEST_STEPS))
    candidates = Candidates(members=smoothers, stand_ins=smoothers, warm_up=0)
    return Proposal(series, HeldOutSet.at(context, origins, real, steps), [candidates])


def _smoothers(context: FitContext, smoothers: Smoothers, tuned: bool) -> list[Candidates]:
    warm_up = int(smoother_warm_up(context.batch.lengths, context.seasons)[0])
    groups = [smoothers, tune_smoothers(context, warm_up)] if tuned else [smoothers]
    context.meter.advance(SMOOTHERS_DONE)
    return [Candidates(members=group, stand_ins=group, warm_up=warm_up) for group in groups]
