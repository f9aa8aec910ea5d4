"""The committees of a batch of series, which differ only in their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.committee.batch import Batched, grouped, padded_width
from quorumcast.committee.calibration import Calibration
from quorumcast.committee.cleaning.findings import Finding, findings
from quorumcast.committee.diagnostics import Diagnostics
from quorumcast.committee.distribution import Distribution, within
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import HistorySpec, Notices, Start
from quorumcast.committee.rare import rare_demand
from quorumcast.notices import Notice
from quorumcast.records import Record, Roles
from quorumcast.stored import Section, Tree

# With nothing to drive it, a forecast stays within this many ranges of all that was seen.
ENVELOPE = 2.5

_OVERRULED = Notice(
    "members_overruled", "some members ran away from the data and the others, and were overruled"
)
_LIMITED = Notice(
    "forecast_limited", f"the forecast is held within {ENVELOPE:g} ranges of the values seen so far"
)


class Outlook(NamedTuple):
    """Forecasts, and for each series what was unusual about its own.

    if_open: the distribution, unless a step is closed or sold out
    zero: (n_series, n_steps), the chance of that
    """

    if_open: Distribution
    notices: Notices
    findings: list[tuple[Finding, ...]]
    zero: Floats

    @property
    def distribution(self) -> Distribution:
        return self.if_open.or_zero(self.zero) if self.zero.any() else self.if_open


@dataclass(frozen=True, kw_only=True)
class Committee(Batched):
    """
    bounds: the floor and the cap, (n_series, 2, n_targets)
    zero_floor: whether a floor is zero only because the target was never negative
    """

    BY_SERIES = ("history_spec", "ensemble", "calibration", "bounds", "diagnostics")

    horizon: int
    seasons: tuple[int, ...]
    history_spec: HistorySpec
    ensemble: Ensemble
    calibration: Calibration
    bounds: Floats
    zero_floor: bool
    diagnostics: Diagnostics

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def roles(self) -> Roles:
        return self.history_spec.roles

    def forecast(self, histories: Sequence[Record], futures: Floats) -> Outlook:
        """The steps after each series' history. futures: (n_series, n_steps, n_known)."""
        spec, steps = self.history_spec, futures.shape[1]
        recent = [spec.recent(history, series) for series, history in enumerate(histories)]
        shapes = [(min(padded_width(each.length), spec.memory), each.skipped) for each in recent]
        groups, parts = grouped(shapes), []
        for series in groups:
            own = self if len(groups) == 1 else self.take(series)
            start = own.history_spec.start(
                [recent[i] for i in series], futures[series], shapes[series[0]][0]
            )
            parts.append(own.forecast_from(start, steps))
        return parts[0] if len(parts) == 1 else self._joined(groups, parts)

    def forecast_from(self, start: Start, steps: int) -> Outlook:
        rows, skipped = start.rows, start.skipped
        notices, usual = list(map(list, start.notices)), start.seen[:, :, : self.bounds.shape[2]]
        blend = self.ensemble.forecast(rows, rows.origin, skipped + steps, usual)
        _note(notices, blend.overruled, _OVERRULED)
        if not self.roles.known:
            margin = ENVELOPE * (usual - usual[:, ::-1])
            held = within(blend.point, usual + margin)
            _note(notices, (held != blend.point).reshape(len(held), -1), _LIMITED)
            blend = blend._replace(point=held)
        scales = self.calibration.scales(self.ensemble, blend, rows)[:, skipped:]
        bounds = self.bounds
        if self.zero_floor and np.count_nonzero(negative := usual[:, 0] < 0):
            bounds = np.stack([np.where(negative, -np.inf, bounds[:, 0]), bounds[:, 1]], axis=1)
        if start.unexplored is not None:
            scales = scales * (1 + np.log1p(start.unexplored[:, skipped:, None]))
        point = blend.point[:, 0, skipped:]
        distribution = self.calibration.around(point, scales, bounds)
        if (cleaner := self.history_spec.cleaner) is None or (cleaned := start.cleaned) is None:
            return Outlook(distribution, notices, [()] * len(notices), np.zeros(point.shape[:2]))
        if cleaner.rare:
            counted = rows.present & ~cleaned.ignored
            table = rare_demand(cleaned.given, counted, point[:, :, 0], distribution.scores)
            distribution = replace(distribution, table=table)
        elif cleaned.doubt.any():
            other = cleaner.other_reading(point, cleaned.doubt)
            distribution = distribution.leaning(other, cleaned.doubt != 0)
        return Outlook(distribution, notices, findings(cleaned, skipped), cleaned.zero[:, skipped:])

    def _joined(self, groups: list[Ints], parts: list[Outlook]) -> Outlook:
        order = np.concatenate(groups).argsort()
        arrays = {
            name: np.concatenate([getattr(part.if_open, name) for part in parts])[order]
            for name in Distribution.BY_SERIES
            if name != "transform"
        }
        notices = [own for part in parts for own in part.notices]
        found = [own for part in parts for own in part.findings]
        return Outlook(
            Distribution(
                scores=self.calibration.scores, transform=self.calibration.transform, **arrays
            ),
            [notices[index] for index in order],
            [found[index] for index in order],
            np.concatenate([part.zero for part in parts])[order],
        )

    def to_stored(self) -> Tree:
        roles = self.roles
        return {
            "horizon": self.horizon,
            "seasons": self.seasons,
            "columns": [roles.targets, roles.inputs, roles.controls, roles.past_inputs],
            "categories": roles.categories,
            "history": self.history_spec.to_stored(),
            "ensemble": self.ensemble.to_stored(),
            "calibration": self.calibration.to_stored(),
            "bounds": self.bounds,
            "zero_floor": self.zero_floor,
            "diagnostics": self.diagnostics.to_stored(),
        }

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        targets, inputs, controls, past_inputs = stored.value("columns", list[tuple[str, ...]])
        roles = Roles(
            targets=targets,
            inputs=inputs,
            controls=controls,
            past_inputs=past_inputs,
            categories=stored.value("categories", tuple[int, ...]),
        )
        bounds = stored.floats("bounds", None, 2, len(targets))
        ensemble = Ensemble.from_stored(stored.section("ensemble"), len(bounds), roles)
        count, members, _, n_targets = ensemble.weights.shape
        return cls(
            horizon=stored.value("horizon", int),
            seasons=stored.value("seasons", tuple[int, ...]),
            history_spec=HistorySpec.from_stored(stored.section("history"), count, roles),
            ensemble=ensemble,
            calibration=Calibration.from_stored(stored.section("calibration"), count, n_targets),
            bounds=bounds,
            zero_floor=stored.value("zero_floor", bool),
            diagnostics=Diagnostics.from_stored(
                stored.section("diagnostics"), count, members, n_targets
            ),
        )


def _note(notices: Notices, flags: Bools, notice: Notice) -> None:
    """Give `notice` to each series that has any of its `flags` (n_series, …) set."""
    for series in set(flags.nonzero()[0].tolist()):
        notices[series].append(notice)
