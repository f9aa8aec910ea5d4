"""The damping of Levenberg and Marquardt, for the linear models and for the networks.

A Gauss–Newton step is tried with more and more damping until it lowers the cost, and a step that
does eases the damping for the next. Several fits may do this side by side, each at its own pace.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats


class DampingSchedule(NamedTuple):
    """How the damping moves, as a share of the curvature."""

    first: float
    easing: float  # Its factor after a step that lowered the cost.
    raising: float  # Its factor after one that did not.
    tries: int  # The most steps that one iteration tries.
    least: float = 0.0
    most: float = np.inf  # A fit that needs more than this has converged.

    def iterate(self, damping: Floats, attempt: Callable[[Bools], Bools]) -> Bools:
        """Take one step in each fit, and return which of them found one. `damping` is updated.

        attempt: tries a step at the present damping in the fits that are still waiting, keeps those
            that lower the cost, and says which did. Once most have, the rest give up for now.
        """
        waiting = np.ones(len(damping), dtype=bool)
        for _ in range(self.tries):
            gained = attempt(waiting)
            waiting &= ~gained
            damping[gained] = np.maximum(damping[gained] * self.easing, self.least)
            damping[waiting] *= self.raising
            if 2 * np.count_nonzero(waiting & (damping <= self.most)) < len(waiting):
                break
        return ~waiting
