"""What a fit found out and decided. No forecast needs any of it."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import Batched
from quorumcast.committee.figures import plain


@dataclass(frozen=True)
class Decision(Batched):
    """What one stage decided, as data. `wording.py` puts it into words.

    facts: JSON that holds for every series. by_series: arrays with an entry for each.
    """

    BY_SERIES = ("by_series",)

    stage: str
    facts: dict[str, Any] = field(default_factory=dict)
    by_series: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, stage: str, **facts: Any) -> Self:
        """Make a decision from `facts` that hold for every series."""
        return cls(stage, plain(facts))

    def figures(self) -> dict[str, Any]:
        """Return the facts and the first series' figures, as JSON."""
        return deepcopy(self.facts) | {name: plain(own[0]) for name, own in self.by_series.items()}


@dataclass(frozen=True, kw_only=True)
class Diagnostics(Batched):
    """The held-out errors, decisions and notices of a batch's fit.

    members: (n_series, n_members, 2, n_targets), each one's held-out mean error and its variance
    error: (n_series, n_steps, n_targets), the committee's held-out mean squared error, over the
        target's variance
    notices: for each series, the compromises of its fit
    readiness: of a plant, the report on its fitness for control, as JSON
    """

    BY_SERIES = ("members", "error", "decisions", "notices")

    members: Floats
    error: Floats
    decisions: tuple[Decision, ...]
    notices: list[tuple[Notice, ...]]
    readiness: dict[str, Any] | None = None

    def to_stored(self) -> Tree:
        return {
            "members": self.members,
            "error": self.error,
            "readiness": self.readiness,
            "decisions": [
                {"stage": each.stage, "facts": each.facts, "by_series": each.by_series}
                for each in self.decisions
            ],
            "notices": [
                [series, notice.code, notice.message]
                for series, own in enumerate(self.notices)
                for notice in own
            ],
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, n_members: int, n_targets: int) -> Self:
        notices: list[tuple[Notice, ...]] = [()] * n_series
        for series, code, message in stored.value("notices", list[tuple[int, str, str]]):
            notices[series] += (Notice(code, message),)
        decisions = tuple(
            Decision(
                each.value("stage", str), each.value("facts", dict), each.value("by_series", dict)
            )
            for each in stored.sections("decisions")
        )
        lengths = {len(own) for decision in decisions for own in decision.by_series.values()}
        require(lengths <= {n_series}, "a decision is not about every series")
        return cls(
            members=stored.floats("members", n_series, n_members, 2, n_targets),
            error=stored.floats("error", n_series, None, n_targets),
            decisions=decisions,
            notices=notices,
            readiness=stored.value("readiness", dict[str, Any] | None),
        )
