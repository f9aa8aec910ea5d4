"""The kinds of member that are trained on one series at a time."""

from quorumcast.fitting.candidates.lags.members import lag_candidates
from quorumcast.fitting.candidates.state_space.members import (
    state_space_candidates,
    suits_state_space,
)
from quorumcast.fitting.combine.held_out import Candidates
from quorumcast.fitting.context import FitContext


def own_candidates(context: FitContext) -> list[Candidates]:
    """A plant with `controls` gets one state-space member, as lags are misled by feedback.

    Nor can they use what an engineer knows of a plant.
    """
    if not suits_state_space(context):
        return lag_candidates(context)
    if context.spec.roles.controls or context.spec.dead_time or context.spec.integrating:
        return state_space_candidates(context, until=0.9)
    return state_space_candidates(context, until=0.3) + lag_candidates(context)
