"""The shared networks as a forecaster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from quorumcast.basics.arrays import Floats, Ints, slices
from quorumcast.basics.progress import Progress
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.distribution import at_scores
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.networks.coding import encoding_for, geometry_for
from quorumcast.forecasters.networks.effects import fit_effects
from quorumcast.forecasters.networks.encoding import DateEffects, Encoding
from quorumcast.forecasters.networks.examples import Source
from quorumcast.forecasters.networks.features import describe
from quorumcast.forecasters.networks.network import LEVEL_SCORES, MEDIAN, Network
from quorumcast.forecasters.networks.training import train
from quorumcast.forecasters.networks.windows import Origins
from quorumcast.forecasters.panel import Panel, panel_of
from quorumcast.forecasters.protocol import Opinion, Trained
from quorumcast.forecasters.sample import Prepare, Sample

# Networks need a catalogue of so many series and values, or else one long series: of so many rows
# where it has a calendar, and so many values where it only has a season.
CATALOGUE_SERIES, CATALOGUE_VALUES, DATED_ROWS, SEASONAL_VALUES = 8, 1_500, 120, 800
PRIOR_WEIGHTS, PRIOR_ON_FINE_ROWS = (0.25, 0.75), (0.75, 1.2)  # in a small table and a large one
LEAST_WEIGHT = 0.03
# By preset, the networks and the most batches of each. Four forecast no better than two.
EFFORTS = {"fast": (1, 400), "default": (2, 1_600), "best": (4, 3_600)}
# Among so many series with fine rows, networks hardly differ, and half as many do as well.
MANY_SERIES = 200
COSTLY_WINDOW = 700  # The features of so many rows cost as much as learning from them.
COSTLY_INPUTS = 25  # The regression on so many inputs makes that four times as much.
MIN_BATCHES = 36
CHECKS = 1_500  # So many origins among the held-out rows tell when to stop training.
GROWTH = 0.3  # Past the trained horizon, widths grow with this power of the step.
VALUES_AT_ONCE, STEP_COST = 100_000, 20  # Rows of history in one pass; a step counts as so many.
_TRAINING, _CHECKS = 101, 102  # the keys of random streams


@dataclass(frozen=True)
class SharedNetworks:
    """Networks that read a window of one series alike, and whose quantiles are averaged."""

    TAG: ClassVar[str] = "shared_networks"

    encoding: Encoding
    networks: tuple[Network, ...]

    @classmethod
    def prior_weight(cls, sample: Sample) -> float:
        options, frequency = sample.header.options, sample.frequency
        by_day = frequency is not None and (frequency.unit == "day" or bool(options.holidays))
        by_date = by_day or (frequency is not None and frequency.unit == "month")
        catalogue = sample.n_series >= CATALOGUE_SERIES and sample.n_nonzero >= CATALOGUE_VALUES
        long = max(each.length for each in sample.series) >= DATED_ROWS
        long &= sample.n_nonzero >= (DATED_ROWS if by_day else SEASONAL_VALUES)
        long &= options.preset != "fast" or bool(options.holidays)
        if not (catalogue or (long and (by_date or sample.season > 1 or sample.period))):
            return 0.0
        return sample.by_size(*(PRIOR_ON_FINE_ROWS if sample.is_fine else PRIOR_WEIGHTS))

    @classmethod
    def least_weight(cls, sample: Sample) -> float:
        return LEAST_WEIGHT

    @classmethod
    def n_parts(cls, sample: Sample) -> int:
        many = sample.is_fine and sample.n_series >= MANY_SERIES
        return max(EFFORTS[sample.header.options.preset][0] // (1 + many), 1)

    @classmethod
    def train(
        cls, sample: Sample, part: int, prepare: Prepare, progress: Progress | None
    ) -> Trained:
        """One network. It learns from the rows as they were, and so what follows an odd one."""
        panel, limits, encoding, earlier_effects, unseen_effects = _reading_of(sample)
        whole = Source(panel, encoding, encoding.encode(panel, unseen_effects), panel.ends)
        earlier, seed = replace(whole, limits=limits), sample.header.options.seed
        checks = whole.after(limits, CHECKS, np.random.default_rng([seed, _CHECKS, part]))
        rng = np.random.default_rng([seed, _TRAINING, part])
        network, stand_in = train(earlier, checks, whole, _batches(sample, encoding), rng, progress)
        return Trained(
            cls(encoding, (network,)), cls(replace(encoding, effects=earlier_effects), (stand_in,))
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(parts[0].encoding, tuple(each for part in parts for each in part.networks))

    @property
    def rows_read(self) -> int:
        return self.encoding.geometry.window

    def forecast(self, context: Context) -> Opinion:
        cost = self.rows_read + STEP_COST * context.n_steps
        parts = [
            self.forecast_panel(context.panel(self.rows_read, some))
            for some in slices(len(context.series), cost, VALUES_AT_ONCE)
        ]
        table, confidence, effect = map(np.concatenate, zip(*(p[:3] for p in parts), strict=True))
        return Opinion(table, confidence, effect)

    def forecast_panel(self, panel: Panel) -> Opinion:
        """The steps after each series of a panel, in one pass."""
        depths, dated = panel.ends - panel.starts[:-1], panel.date[panel.ends] > 0
        origins = Origins(np.arange(len(depths)), panel.ends, depths, dated, 0 * depths)
        steps, rows = panel.ahead - panel.ends[:, None], self.encoding.encode(panel)
        features, baseline = describe(origins, steps, rows, self.encoding)
        each = [network.forward(features).quantiles for network in self.networks]
        output: Floats = np.mean(each, axis=0, dtype=np.float64)
        horizons = (np.arange(1, steps.shape[1] + 1) / self.encoding.geometry.horizon).clip(1)
        middle = output[..., MEDIAN, None]
        values = baseline.restore(middle + horizons[:, None] ** GROWTH * (output - middle))
        # Where an input closes the series, the whole forecast is put down to the date.
        plain = replace(
            baseline, base=baseline.base - baseline.date_effect, closed=baseline.closed & False
        )
        effect = values[..., MEDIAN] - plain.restore(middle)[..., 0]
        has_rows = np.add.reduceat(panel.y == panel.y, panel.starts[:-1]) > 0
        return Opinion(at_scores(values, LEVEL_SCORES), has_rows[:, None] / horizons**0.5, effect)

    def describe(self) -> dict[str, Any]:
        geometry = self.encoding.geometry
        return {
            "networks": len(self.networks),
            "weights": sum(each.shape.size for each in self.networks),
            "history_read": geometry.window,
            "season": geometry.season,
            "long_cycle": geometry.period,
            "effects": "multiply" if self.encoding.relative else "add",
            "date_effects": len(self.encoding.effects.keys),
        }

    def to_stored(self) -> Tree:
        networks = [network.to_stored() for network in self.networks]
        return {"encoding": self.encoding.to_stored(), "networks": networks}

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        encoding = Encoding.from_stored(stored.section("encoding"))
        networks = tuple(map(Network.from_stored, stored.sections("networks")))
        sizes = {(each.shape.static_sizes, each.shape.code_sizes) for each in networks}
        require(sizes == {(encoding.static_sizes, encoding.code_sizes)}, "codes without vectors")
        return cls(encoding, networks)


class _Reading(NamedTuple):
    """How all networks of a sample read it.

    limits: each series' first held-out row in the panel
    earlier_effects: the dates' effects as they were known before those rows
    unseen_effects: for each date of the panel, the effects fitted to other months
    """

    panel: Panel
    limits: Ints
    encoding: Encoding
    earlier_effects: DateEffects
    unseen_effects: Floats


_READINGS: WeakKeyDictionary[Sample, _Reading] = WeakKeyDictionary()


def _reading_of(sample: Sample) -> _Reading:
    """It is worked out once for the networks that one process trains."""
    if sample not in _READINGS:
        options, roles, series = sample.header.options, sample.header.layout.roles, sample.series
        unknown = np.broadcast_to(np.nan, (len(series), options.horizon, len(roles.inputs)))
        panel, longest = (
            panel_of(series, sample.descriptors, unknown),
            max(s.length for s in series),
        )
        text = [count > 0 for count in roles.categories]
        encoding = encoding_for(
            panel,
            geometry_for(options.horizon, sample.season, sample.period, longest),
            text=text + [False] * (panel.x.shape[1] - len(text)),
            static_sizes=tuple(
                len(own) + 1 for own in sample.descriptors.labels if own is not None
            ),
            floored=options.floor != "none" and (options.floor or 0) >= 0,
            leads=sample.descriptors.leads,
        )
        held_out = np.array([each.length - sample.earlier_rows(each) for each in series], np.int64)
        limits = panel.ends - held_out
        effects, earlier, unseen = fit_effects(panel, encoding, limits)
        encoding = replace(encoding, effects=effects)
        _READINGS[sample] = _Reading(panel, limits, encoding, earlier, unseen)
    return _READINGS[sample]


def _batches(sample: Sample, encoding: Encoding) -> int:
    """The work grows smoothly with the rows, up to the preset's limit."""
    cost = encoding.geometry.window / COSTLY_WINDOW * (1 + len(encoding.reach) / COSTLY_INPUTS) ** 2
    most = EFFORTS[sample.header.options.preset][1] / (1 + cost)
    return int(max(min(sample.n_rows**0.75 / 2, most), MIN_BATCHES))
