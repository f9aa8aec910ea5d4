"""From a panel's inputs and dates to the columns and codes that the networks read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.forecasters.dates import CODE_SIZES, DAY_OF_MONTH, DAY_OF_YEAR, MONTH_END, N_KEYS
from quorumcast.forecasters.networks.geometry import Codes, Geometry, Singles
from quorumcast.forecasters.panel import Panel

N_EFFECTS = 3  # of holidays, of the day of the month, and of the day of the year
FLAGGED_LABELS = 4  # of a text input, each with an effect in each series; the rest share one
_GROUP = np.zeros(N_KEYS, np.int64)
_GROUP[[MONTH_END, DAY_OF_MONTH]], _GROUP[DAY_OF_YEAR] = 1, 2
_KEY_BITS = 40


@dataclass(frozen=True)
class DateEffects:
    """What dates add to a series, on the scale that it is read on. Most dates add nothing."""

    keys: Ints
    values: Floats

    @staticmethod
    def key(column: int, keys: Ints | int) -> Ints:
        return np.asarray((column << _KEY_BITS) + keys)

    def at(self, keys: Ints) -> Floats:
        """(N_EFFECTS, n_dates), from `Dates.keys`."""
        effects = np.zeros((N_EFFECTS, len(keys)))
        for column in np.unique(self.keys >> _KEY_BITS).tolist():
            wanted = self.key(column, keys[:, column])
            found = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
            effects[_GROUP[column]] += np.where(self.keys[found] == wanted, self.values[found], 0)
        return effects

    def to_stored(self) -> Tree:
        return {"keys": self.keys, "values": self.values}

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        keys = stored.ints("keys", None)
        require(((keys >= 0) & (keys >> _KEY_BITS < N_KEYS)).all(), "an effect has no known key")
        return cls(keys, stored.finite("values", len(keys)))


@dataclass(frozen=True)
class InputCoding:
    """How one input is read.

    labels: for text, its codes from the commonest down; empty for a number
    closes: the values at which the target is always zero, as in a closed shop
    reach: the furthest that a standardised number was seen from its series' mean
    """

    labels: Floats
    closes: Floats
    logged: bool = False
    centre: float = 0.0
    spread: float = 1.0
    reach: float = 2.0

    def ranks(self, values: Floats) -> Ints:
        """Each label's place in `labels`, from 1; 0 for any other."""
        order = np.argsort(self.labels)
        found = order[np.searchsorted(self.labels[order], values).clip(max=len(order) - 1)]
        return np.where(self.labels[found] == values, found + 1, 0)

    def columns(self, values: Floats) -> list[Floats]:
        if len(self.labels):
            ranks = self.ranks(values).clip(max=FLAGGED_LABELS + 2)
            return [(ranks == rank) * 2.0 for rank in range(2, 2 + self.n_columns)]
        read = np.log(np.maximum(values, 1e-300)) if self.logged else values
        return [np.nan_to_num((read - self.centre) / self.spread).clip(-1e6, 1e6)]

    @property
    def n_columns(self) -> int:
        return min(len(self.labels) - 1, FLAGGED_LABELS + 1) if len(self.labels) else 1


@dataclass(frozen=True)
class Encoded:
    """A panel's rows, after one window of padding, so that any row can end a window.

    y, closed: (window + n_rows,)
    columns: (n_columns, window + n_rows): the inputs, a flag for holidays, the dates' effects
    codes: (window + n_rows, n_codes), the calendar's first
    """

    y: Floats
    closed: Bools
    columns: Singles
    codes: Codes
    static_codes: Ints
    static_numbers: Singles


@dataclass(frozen=True)
class Encoding:
    """All that was settled from the training rows before any network was trained.

    relative: whether effects multiply a series, which is then read on a nearly logarithmic scale
    slopes: over all series, of the inputs' columns and of the flag for holidays
    leads: for the last of the inputs, which are past ones, the steps ahead that they are known for
    """

    geometry: Geometry
    relative: bool
    inputs: tuple[InputCoding, ...]
    slopes: Floats
    effects: DateEffects
    leads: tuple[int, ...]
    static_sizes: tuple[int, ...]
    static_scaling: Floats  # (2, n_numbers): centre and spread

    @property
    def code_sizes(self) -> tuple[int, ...]:
        return CODE_SIZES + tuple(len(each.labels) + 1 for each in self.inputs if len(each.labels))

    @property
    def reach(self) -> Singles:
        """Of each of the inputs' columns."""
        each = [coding.reach for coding in self.inputs for _ in range(coding.n_columns)]
        return np.array(each, np.float32)

    def encode(self, panel: Panel, effects: Floats | None = None) -> Encoded:
        """`effects` (N_EFFECTS, n_dates) stand in for the fitted ones."""
        dates, window = panel.dates, self.geometry.window
        effects = self.effects.at(dates.keys) if effects is None else effects
        closed = np.zeros(window + len(panel.y), bool)
        columns, codes = [], [*dates.codes.astype(np.int16).T.take(panel.date, axis=1)]
        for coding, values in zip(self.inputs, panel.x.T, strict=True):
            closed[window:] |= np.isin(values, coding.closes)
            columns += coding.columns(values)
            if len(coding.labels):
                codes.append(coding.ranks(values))
        columns += [each.take(panel.date) for each in (2 * dates.holiday, *effects)]
        padded = np.zeros((len(columns), len(closed)), np.float32)
        padded_codes = np.zeros((len(closed), len(codes)), np.int16)
        for index, column in enumerate(columns):
            padded[index, window:] = column
        for index, code in enumerate(codes):
            padded_codes[window:, index] = code
        centre, spread = self.static_scaling
        return Encoded(
            y=np.concatenate([np.full(window, np.nan), panel.y]),
            closed=closed,
            columns=padded,
            codes=padded_codes,
            static_codes=panel.static_codes,
            static_numbers=np.nan_to_num((panel.static_numbers - centre) / spread)
            .clip(-4, 4)
            .astype(np.float32),
        )

    def to_stored(self) -> Tree:
        return {
            "geometry": self.geometry.to_stored(),
            "relative": self.relative,
            "inputs": [
                {
                    "labels": each.labels,
                    "closes": each.closes,
                    "logged": each.logged,
                    "scaling": np.array([each.centre, each.spread, each.reach]),
                }
                for each in self.inputs
            ],
            "slopes": self.slopes,
            "effects": self.effects.to_stored(),
            "leads": self.leads,
            "static_sizes": list(self.static_sizes),
            "static_scaling": self.static_scaling,
        }

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        return cls(
            geometry=Geometry.from_stored(stored.section("geometry")),
            relative=stored.value("relative", bool),
            inputs=tuple(
                InputCoding(
                    each.finite("labels", None),
                    each.finite("closes", None),
                    each.value("logged", bool),
                    *each.finite("scaling", 3).tolist(),
                )
                for each in stored.sections("inputs")
            ),
            slopes=stored.finite("slopes", None),
            effects=DateEffects.from_stored(stored.section("effects")),
            leads=stored.counts("leads", least=1),
            static_sizes=stored.counts("static_sizes", least=1),
            static_scaling=stored.finite("static_scaling", 2, None),
        )
