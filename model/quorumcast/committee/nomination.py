"""Which members stand for seats. Cheap ones always do; networks, where they can help."""

from quorumcast.committee.candidates import Candidates
from quorumcast.committee.lag_fitting import fit_lag_members
from quorumcast.committee.lags import candidate_lags
from quorumcast.committee.search import Design, rank_designs
from quorumcast.committee.smoother_fitting import fit_smoothers
from quorumcast.committee.smoother_tuning import tune_smoothers
from quorumcast.committee.study import Study
from quorumcast.committee.triage import LONG, lags_can_help


def smoother_warm_up(study: Study) -> int:
    """The rows that smoothers need before their errors are typical of later ones."""
    rows, season = len(study.sample), max(study.seasons, default=0)
    return max(min(rows // 3, 24), min(3 * season, rows // 2), season + 1, 2)


def nominate(study: Study) -> list[Candidates]:
    candidates, wanted, reason = [], True, "no other kind of member takes part"
    if study.task.suits_smoothers(study.sample.n_records):
        smoothers, noise = fit_smoothers(study)
        candidates.append(Candidates(smoothers, smoothers))
        if len(study.sample) >= LONG and not study.plant:
            tuned = tune_smoothers(study, smoother_warm_up(study))
            candidates.append(Candidates(tuned, tuned))
        study.advance(0.05)
        wanted, reason = lags_can_help(study, smoothers, noise)
    study.decide("networks", "trained" if wanted else "not trained", reason)
    return candidates + (_lag_candidates(study) if wanted else [])


def _lag_candidates(study: Study) -> list[Candidates]:
    lags, recipe = candidate_lags(study), study.recipe
    finalists = []
    if recipe.linear:
        finalists += rank_designs(study, [Design(lags=own, linear=True) for own in lags], 0.1)[:1]
    designs = [Design(lags=own) for own in (lags[1:] if len(lags) > 3 else lags)]
    networks = rank_designs(study, designs, 0.3)[: recipe.finalists]
    finalists += networks
    candidates = []
    for index, design in enumerate(finalists, start=1):
        candidates.append(fit_lag_members(study, design, 1 / max(len(networks), 1)))
        if not design.linear:
            study.advance(0.3 + 0.6 * index / len(finalists))
    return candidates
