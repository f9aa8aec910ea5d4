"""Shared networks that take the steps ahead for ordinary days. They read the history as it was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.committee.members.shared.networks import Quantiles, SharedNetworks
from quorumcast.committee.members.shared.panel import EASTER, N_KEYS, Dates, Panel
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.subjects import Subject

# How many of a date's keys are hidden: those of holidays and of Easter come first.
HOLIDAYS, ALL_DATES = EASTER + 1, N_KEYS


@dataclass(frozen=True, kw_only=True)
class _Blindfolded(SharedNetworks):
    hidden: int

    def forecast(self, panel: Panel) -> Quantiles:
        dates, date = panel.dates, panel.date.copy()
        keys, codes = dates.keys.copy(), dates.codes.copy()
        keys[:, : self.hidden] = 0
        codes[:, -1] = codes[:, -1].clip(max=1)  # the pattern with no holiday around
        date[panel.ahead] += len(dates.day) * (date[panel.ahead] > 0)
        both = Dates(
            np.tile(dates.day, 2),
            np.concatenate([dates.holiday, 0 * dates.holiday]),
            np.concatenate([dates.codes, codes]),
            np.concatenate([dates.keys, keys]),
        )
        return super().forecast(replace(panel, date=date, dates=both))


def on_plain_dates(subjects: Sequence[Subject], shared: Shared, hidden: int) -> list[Subject]:
    """The same subjects, whose `shared` networks do not see the first `hidden` keys ahead."""
    networks = shared.networks
    blind = replace(
        shared,
        networks=_Blindfolded(networks.encoding, networks.networks, networks.widths, hidden=hidden),
    )
    return [
        replace(each, fitted=replace(each.fitted, shared=blind)) if each.fitted.shared else each
        for each in subjects
    ]
