"""The extended Kalman filter, which finds a map's state from the rows before it.

A step gives (x⁺, y) together, with the covariance J·P·Jᵀ + noise. Each measured output then
conditions that in turn, so a missing one is simply left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.members.state_space.dynamics import Dynamics


class Belief(NamedTuple):
    """A filter's estimate of the state before the next row, and its covariance."""

    state: Floats
    covariance: Floats


@dataclass(frozen=True, kw_only=True)
class Filter:
    """An extended Kalman filter: a map with its noise, and a way to guess its first state.

    noise: the covariance that a step adds to (x⁺, y)
    guess: (…, n_states, n_taps + n_outputs + 1), from a first row and a one to its likely state
    guess_covariance: the covariance of that guess
    """

    dynamics: Dynamics
    noise: Floats
    guess: Floats
    guess_covariance: Floats

    def each(self, change: Callable[[Floats], Floats]) -> "Filter":
        """Apply `change` to every array, as to index the leading axes."""
        return Filter(
            dynamics=self.dynamics.each(change),
            noise=change(self.noise),
            guess=change(self.guess),
            guess_covariance=change(self.guess_covariance),
        )

    def begin(self, taps: Floats, outputs: Floats) -> Belief:
        """Guess the state before a row with these taps and outputs, from that row alone."""
        row = np.concatenate([taps, outputs, np.ones_like(outputs[..., :1])], axis=-1)
        return Belief(np.matvec(self.guess, row), self.guess_covariance)

    def near(self, levels: Floats) -> Floats:
        """Guess the state while the columns rest at `levels`."""
        return self.begin(self.dynamics.steady(levels), levels[: self.dynamics.outputs]).state

    def follow(self, belief: Belief, taps: Floats, measured: Floats) -> tuple[Belief, Floats]:
        """Filter some rows. Returns the belief after them, and the estimate of (x⁺, y) in each.

        taps, measured: (n_rows, …, ·). An output that is NaN anywhere in a row is not used there.
        """
        dynamics, states, trail = self.dynamics, self.dynamics.states, []
        state, covariance = belief
        anywhere = tuple(range(1, measured.ndim - 1))
        missing = np.logical_or.reduce(np.isnan(measured), axis=anywhere).tolist()
        for driven, row, gaps in zip(dynamics.drive(taps), measured, missing, strict=True):
            joint, signals = dynamics.step(state, driven)
            slopes = dynamics.slopes(signals)[..., :states]
            spread = slopes @ covariance @ slopes.mT + self.noise
            for output, gap in enumerate(gaps):
                if not gap:
                    own = slice(states + output, states + output + 1)
                    gain = spread[..., own] / spread[..., own, own]
                    joint = joint + gain[..., 0] * (row[..., output, None] - joint[..., own])
                    spread = spread - gain * spread[..., own, :]
            trail.append(joint)
            state, covariance = joint[..., :states], spread[..., :states, :states]
        return Belief(state, covariance), np.array(trail)

    def to_stored(self) -> Tree:
        arrays = {"noise": self.noise, "guess": self.guess, "doubt": self.guess_covariance}
        return {"dynamics": self.dynamics.to_stored(), **arrays}

    @classmethod
    def from_stored(cls, stored: Section, outputs: int, columns: int) -> Self:
        dynamics = Dynamics.from_stored(stored.section("dynamics"), outputs, columns)
        (count, rows), states = dynamics.bias.shape, dynamics.states
        noise = stored.finite("noise", count, rows, rows)
        variances = noise.diagonal(axis1=1, axis2=2)
        require(
            (variances >= 0).all() and variances[:, states:].all(), "a variance is not positive"
        )
        return cls(
            dynamics=dynamics,
            noise=noise,
            guess=stored.finite("guess", count, states, len(dynamics.taps) + outputs + 1),
            guess_covariance=stored.finite("doubt", count, states, states),
        )
