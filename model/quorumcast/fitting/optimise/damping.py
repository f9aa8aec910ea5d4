"""The Levenberg–Marquardt loop, which lag networks and state-space models share.

A Gauss–Newton step is tried with more and more damping until it lowers the cost. A step that gains
the share ρ of what was predicted then multiplies the damping by 1 − (2ρ − 1)³ (Nielsen 1999).
Several fits may do this side by side, each with its own damping.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Bools, Floats

FLOOR_GROWTH = 10.0  # Each failed step multiplies `DampingSchedule.least_raised` by this.


@dataclass(frozen=True, kw_only=True)
class DampingSchedule:
    """The rule by which the damping changes. The damping is a share of the curvature."""

    first: float  # The damping that a fit starts with.
    easing: float  # The smallest factor on it after a step that lowered the cost.
    raising: float  # The factor on it after a step that did not.
    tries: int  # The most steps that one iteration tries.
    acceleration: float = 1.0  # Each further failure multiplies `raising` by this.
    least: float = 0.0  # Easing stops here.
    least_raised: float = 0.0  # A failure raises it to at least this, in case it was zero.
    most: float = np.inf  # A fit that needs more than this has converged.
    stragglers: float = 0.0  # An iteration ends once less than this share of the fits is waiting.

    def iterate(self, damping: Floats, attempt: Callable[[Bools, int], Floats]) -> None:
        """Take one step in each fit that can find one, and update `damping` (n_fits,) in place.

        attempt: is given the fits that are still waiting, and how often they have failed. It tries
            a step in each at the present damping, and keeps those that lower the cost. It returns ρ
            for these, or 1 if it predicts no gain, and 0 for all other fits.
        """
        waiting = np.ones(len(damping), dtype=bool)
        for failures in range(self.tries):
            ratio = attempt(waiting, failures)
            gained = ratio > 0
            factor = np.maximum(self.easing, 1 - (2 * ratio[gained] - 1) ** 3)
            damping[gained] = np.maximum(damping[gained] * factor, self.least)
            waiting &= ~gained
            if not waiting.any():
                break
            raised = damping[waiting] * (self.raising * self.acceleration**failures)
            damping[waiting] = np.maximum(raised, self.least_raised * FLOOR_GROWTH**failures)
            hopeful = np.count_nonzero(waiting & (damping <= self.most))
            if hopeful < max(self.stragglers * len(waiting), 1):
                break
