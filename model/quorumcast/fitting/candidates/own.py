"""The kinds of member that are trained on one series at a time."""

from quorumcast.fitting.candidates.lags.members import lag_candidates
from quorumcast.fitting.combine.held_out import Candidates
from quorumcast.fitting.context import FitContext


def own_candidates(context: FitContext) -> list[Candidates]:
    return lag_candidates(context)
