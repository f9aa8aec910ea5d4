"""A fitted committee: what it holds, and how it forecasts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.calibration import Calibration
from quorumcast.committee.description import describe_members
from quorumcast.committee.distribution import Distribution, hold
from quorumcast.committee.ensemble import Blend, Ensemble
from quorumcast.committee.figures import plain
from quorumcast.committee.history import HistorySpec, Start
from quorumcast.notices import Notice
from quorumcast.records import Record, Roles

# With nothing to drive it, a forecast stays within this many ranges of all that was seen.
ENVELOPE = 2.5


@dataclass(frozen=True, kw_only=True)
class Committee:
    """
    bounds: the floor and the cap, (2, n_targets)
    zero_floor: whether the floor is zero only because the target was never negative
    held_out: each member's mean error and error variance, (n_members, 2, n_targets)
    decisions: what each stage chose, and why
    """

    horizon: int
    seasons: tuple[int, ...]
    history_spec: HistorySpec
    ensemble: Ensemble
    calibration: Calibration
    bounds: Floats
    zero_floor: bool
    held_out: Floats
    decisions: list[dict[str, Any]]
    notices: tuple[Notice, ...]

    @property
    def roles(self) -> Roles:
        return self.history_spec.roles

    def forecast(self, history: Record, future: Floats, horizon: int) -> Distribution:
        """The `horizon` steps after `history`. future: (horizon, n_known)."""
        return self.forecast_from(self.history_spec.start(history, future), horizon)

    def forecast_from(self, start: Start, horizon: int) -> Distribution:
        values, skipped, notices = start.values, start.skipped, list(start.notices)
        usual, origins = start.seen[:, : self.bounds.shape[1]], np.array([start.origin])
        vote = self.ensemble.vote(values, origins, skipped + horizon, usual)
        lows, highs = usual.tolist()
        vote = self._restrain(vote, lows, highs, notices)
        scales = self.calibration.scales(self.ensemble, vote, values, origins)[0, skipped:]
        bounds = self.bounds
        if self.zero_floor and min(lows) < 0:
            bounds = np.array([np.where(usual[0] < 0, -np.inf, bounds[0]), bounds[1]])
        point = vote.point[0, skipped:]
        return Distribution.around(point, scales, self.calibration, bounds, tuple(notices))

    def _restrain(
        self, vote: Blend, lows: list[float], highs: list[float], notices: list[Notice]
    ) -> Blend:
        if vote.overruled:
            message = "some members ran away from the data and the others, and were overruled"
            notices.append(Notice("members_overruled", message))
        if self.roles.known:
            return vote
        envelope: list[list[float]] = [[], []]
        for target, low in enumerate(lows):
            margin = ENVELOPE * (highs[target] - low)
            envelope[0].append(low - margin)
            envelope[1].append(highs[target] + margin)
        if (held := hold(vote.point[0], envelope)) is None:
            return vote
        message = f"the forecast is held within {ENVELOPE:g} ranges of the values seen so far"
        notices.append(Notice("forecast_limited", message))
        return vote._replace(point=held[None])

    def describe(self) -> dict[str, Any]:
        """Who holds the weight, and what each stage decided and why."""
        floor, cap = (
            dict(zip(self.roles.targets, ends, strict=True)) for ends in plain(self.bounds)
        )
        members = describe_members(self.ensemble, self.held_out, self.roles)
        by_kind: dict[str, float] = {}
        for member in members:
            by_kind[member["kind"]] = by_kind.get(member["kind"], 0) + member["weight"]
        return {
            "horizon": self.horizon,
            "seasons": list(self.seasons),
            "history_needed": self.history_spec.needed,
            "floor": floor,
            "cap": cap,
            "weight_by_kind": plain(by_kind),
            "members": members,
            "stages": self.decisions,
        }
