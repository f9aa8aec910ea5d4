"""The kinds of member that are trained on one series at a time."""

from quorumcast.fitting.candidates.lags.members import lag_candidates
from quorumcast.fitting.candidates.state_space.members import (
    state_space_candidates,
    suits_state_space,
)
from quorumcast.fitting.combine.held_out import Candidates
from quorumcast.fitting.context import FitContext

# The shares of a fit's work that are done after the state-space members: when they are the only
# kind, and when lag networks follow.
DONE_IF_ALONE, DONE_BEFORE_LAGS = 0.9, 0.3


def own_candidates(context: FitContext) -> list[Candidates]:
    """Fit the lag and state-space candidates of one series.

    A plant with `controls` gets only a state-space member, as feedback misleads lag networks. So
    does one with a given dead time or integrator, which they cannot use.
    """
    if not suits_state_space(context):
        return lag_candidates(context)
    if context.spec.roles.controls or context.spec.dead_time or context.spec.integrating:
        return state_space_candidates(context, until=DONE_IF_ALONE)
    return state_space_candidates(context, until=DONE_BEFORE_LAGS) + lag_candidates(context)
