"""Which members stand for seats. Cheap ones always do; networks, where they can help."""

from quorumcast.fitting.candidates.lags.designs import candidate_lags
from quorumcast.fitting.candidates.lags.members import fit_lag_members
from quorumcast.fitting.candidates.lags.search import Design, rank_designs
from quorumcast.fitting.candidates.smoothers.posterior import fit_smoothers
from quorumcast.fitting.candidates.smoothers.tuning import tune_smoothers
from quorumcast.fitting.candidates.triage import LONG, lags_can_help
from quorumcast.fitting.combine.held_out import Candidates
from quorumcast.fitting.context import FitContext


def smoother_warm_up(context: FitContext) -> int:
    """The rows that smoothers need before their errors are typical of later ones."""
    rows, season = len(context.training), max(context.seasons, default=0)
    return max(min(rows // 3, 24), min(3 * season, rows // 2), season + 1, 2)


def propose(context: FitContext) -> list[Candidates]:
    candidates, wanted, reason = [], True, "no other kind of member takes part"
    if context.spec.suits_smoothers(context.training.n_records):
        smoothers, noise = fit_smoothers(context)
        candidates.append(Candidates(smoothers, smoothers))
        if len(context.training) >= LONG and not context.plant:
            tuned = tune_smoothers(context, smoother_warm_up(context))
            candidates.append(Candidates(tuned, tuned))
        context.advance(0.05)
        wanted, reason = lags_can_help(context, smoothers, noise)
    context.decide("networks", "trained" if wanted else "not trained", reason)
    return candidates + (_lag_candidates(context) if wanted else [])


def _lag_candidates(context: FitContext) -> list[Candidates]:
    lags, recipe = candidate_lags(context), context.recipe
    finalists = []
    if recipe.linear:
        finalists += rank_designs(context, [Design(lags=own, linear=True) for own in lags], 0.1)[:1]
    designs = [Design(lags=own) for own in (lags[1:] if len(lags) > 3 else lags)]
    networks = rank_designs(context, designs, 0.3)[: recipe.finalists]
    finalists += networks
    candidates = []
    for index, design in enumerate(finalists, start=1):
        candidates.append(fit_lag_members(context, design, 1 / max(len(networks), 1)))
        if not design.linear:
            context.advance(0.3 + 0.6 * index / len(finalists))
    return candidates
