"""A fitted committee: what it holds, and how it forecasts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quorumcast.committee.description import describe_members
from quorumcast.committee.distribution import Distribution
from quorumcast.committee.history import Intake, Start
from quorumcast.committee.intervals import Calibration
from quorumcast.committee.panel import Panel, Vote
from quorumcast.committee.study import plain
from quorumcast.committee.task import Floats, Record, Roles
from quorumcast.notices import Notice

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
    intake: Intake
    panel: Panel
    calibration: Calibration
    bounds: Floats
    zero_floor: bool
    held_out: Floats
    decisions: list[dict[str, Any]]
    notices: tuple[Notice, ...]

    @property
    def roles(self) -> Roles:
        return self.intake.roles

    def forecast(self, history: Record, future: Floats, horizon: int) -> Distribution:
        """The `horizon` steps after `history`. future: (horizon, n_known)."""
        return self.forecast_from(self.intake.start(history, future), horizon)

    def forecast_from(self, start: Start, horizon: int) -> Distribution:
        values, origin, skipped, notices = *start[:3], list(start.notices)
        usual, origins = self._usual(values[:origin]), np.array([origin])
        vote = self.panel.vote(values, origins, skipped + horizon, usual)
        vote = self._restrain(vote, usual, notices)
        scales = self.calibration.scales(self.panel, vote, values, origins)[0, skipped:]
        bounds = self.bounds
        if self.zero_floor and usual[0].min() < 0:
            bounds = np.array([np.where(usual[0] < 0, -np.inf, bounds[0]), bounds[1]])
        point = vote.point[0, skipped:]
        median = self.calibration.median(point, scales)
        median = np.minimum(np.maximum(median, bounds[0]), bounds[1])
        return Distribution(point, median, scales, self.calibration, bounds, tuple(notices))

    def _usual(self, past: Floats) -> Floats:
        """(2, n_targets): the least and greatest values, in training or in the history."""
        seen = np.concatenate([past, self.intake.ranges])[:, : self.bounds.shape[1]]
        return np.array([seen.min(axis=0), seen.max(axis=0)])

    def _restrain(self, vote: Vote, usual: Floats, notices: list[Notice]) -> Vote:
        if vote.overruled:
            message = "some members ran away from the data and the others, and were overruled"
            notices.append(Notice("members_overruled", message))
        if self.roles.known:
            return vote
        margin = ENVELOPE * (usual[1] - usual[0])
        held = np.minimum(np.maximum(vote.point, usual[0] - margin), usual[1] + margin)
        if (held == vote.point).all():
            return vote
        message = f"the forecast is held within {ENVELOPE:g} ranges of the values seen so far"
        notices.append(Notice("forecast_limited", message))
        return vote._replace(point=held)

    def describe(self) -> dict[str, Any]:
        """Who holds the weight, and what each stage decided and why."""
        floor, cap = (
            dict(zip(self.roles.targets, ends, strict=True)) for ends in plain(self.bounds)
        )
        members = describe_members(self.panel, self.held_out, self.roles)
        by_kind: dict[str, float] = {}
        for member in members:
            by_kind[member["kind"]] = by_kind.get(member["kind"], 0) + member["weight"]
        return {
            "horizon": self.horizon,
            "seasons": list(self.seasons),
            "history_needed": self.intake.needed,
            "floor": floor,
            "cap": cap,
            "weight_by_kind": plain(by_kind),
            "members": members,
            "stages": self.decisions,
        }
