"""The committees of a batch of series, which differ only in their numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Record, Roles
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import Batched, grouped, padded_width
from quorumcast.committee.calibration import Calibration
from quorumcast.committee.diagnostics import Diagnostics
from quorumcast.committee.distribution import Distribution
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import HistorySpec, Notices, Start
from quorumcast.committee.rare import rare_demand
from quorumcast.committee.safeguards import OVERRULED, note, safeguarded


@dataclass(frozen=True, kw_only=True)
class Committee(Batched):
    """What was fitted to each series of a batch alone: its cleaning and its local ensemble.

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

    @property
    def rare(self) -> bool:
        """Whether the series are rare demand."""
        return self.history_spec.cleaner is not None and self.history_spec.cleaner.rare

    def prepare(
        self, histories: Sequence[Record], futures: Floats
    ) -> Iterator[tuple[Ints, "Committee", Start]]:
        """The series whose histories are about equally long, their committees, and those rows.

        futures: (n_series, n_steps, n_known)
        """
        spec = self.history_spec
        recent = [spec.recent(history, series) for series, history in enumerate(histories)]
        shapes = [(min(padded_width(each.length), spec.rows_read), each.skipped) for each in recent]
        for series in (groups := grouped(shapes)):
            own = self if len(groups) == 1 else self.take(series)
            some, width = [recent[i] for i in series], shapes[series[0]][0]
            yield series, own, own.history_spec.start(some, futures[series], width)

    def bounds_after(self, start: Start) -> Floats:
        """The floor and the cap. A history that is really negative lifts a floor of zero."""
        if not (self.zero_floor and np.count_nonzero(negative := start.usual[:, 0] < 0)):
            return self.bounds
        return np.stack([np.where(negative, -np.inf, self.bounds[:, 0]), self.bounds[:, 1]], axis=1)

    def distribution(self, start: Start, steps: int, notices: Notices) -> Distribution:
        """The local ensemble's forecast, before any safeguard."""
        rows, skipped = start.rows, start.skipped
        blend = self.ensemble.forecast(rows, rows.origin, skipped + steps, start.usual)
        note(notices, blend.overruled, OVERRULED)
        scales = self.calibration.scales(self.ensemble, blend, rows)[:, skipped:]
        point = blend.point[:, 0, skipped:]
        distribution = self.calibration.around(point, scales, self.bounds_after(start))
        if self.rare and (cleaned := start.cleaned):
            table = rare_demand(cleaned.given, cleaned.kept, point[:, :, 0], distribution.scores)
            return replace(distribution, table=table)
        return distribution

    def forecast_from(self, start: Start, steps: int) -> tuple[Distribution, Notices]:
        """The forecast of the local ensemble alone, safeguarded, and each series' notices."""
        notices = list(map(list, start.notices))
        own = self.distribution(start, steps, notices)
        return safeguarded(own, self.history_spec, start, notices), notices

    def forecast_one(self, history: Record, future: Floats) -> tuple[Distribution, Notices]:
        """The same after one history. future: (n_steps, n_known)."""
        return self.forecast_from(self.history_spec.start_one(history, future), len(future))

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
            categories=stored.counts("categories"),
        )
        bounds = stored.floats("bounds", None, 2, len(targets))
        require((bounds[:, 0] <= bounds[:, 1]).all(), "a floor lies above its cap")
        ensemble = Ensemble.from_stored(stored.section("ensemble"), len(bounds), roles)
        count, members, _, n_targets = ensemble.weights.shape
        return cls(
            horizon=stored.count("horizon", least=1),
            seasons=stored.counts("seasons", least=2),
            history_spec=HistorySpec.from_stored(stored.section("history"), count, roles),
            ensemble=ensemble,
            calibration=Calibration.from_stored(stored.section("calibration"), count, n_targets),
            bounds=bounds,
            zero_floor=stored.value("zero_floor", bool),
            diagnostics=Diagnostics.from_stored(
                stored.section("diagnostics"), count, members, n_targets
            ),
        )
