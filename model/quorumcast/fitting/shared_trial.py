"""The held-out forecasts by which shared networks and own members are compared."""

from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.shared.network import LEVELS
from quorumcast.data.series import Series
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.batch import fit_own
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.shared_plan import SharedPlan
from quorumcast.forecasting.subjects import Subject
from quorumcast.progress import Progress

MOST_SERIES, MOST_ROWS, MOST_ORIGINS, MOST_STEPS = 500, 200_000, 1_000, 30_000
WINDOW_POWER = 0.8  # successive windows share a regime, so they count as fewer

Cuts = list[tuple[int, int]]  # a series of the plan, and its rows before a forecast


def held_out_cuts(plan: SharedPlan) -> Cuts:
    """Origins among the held-out rows of the first series that have any."""
    held, horizon = plan.held_out, min(plan.header.options.horizon, plan.held_out)
    chosen, rows = [], 0
    for index, each in enumerate(plan.series):
        if each.length >= 2 * held and _usual_change(each, 1, each.length - held - 2) > 0:
            chosen.append(index)
            if (rows := rows + each.length) >= MOST_ROWS or len(chosen) == MOST_SERIES:
                break
    if not chosen:
        return []
    count = min(MOST_ORIGINS, MOST_STEPS // horizon, 8 * len(chosen) * held // horizon)
    backs = np.unique(np.linspace(held, horizon, max(count // len(chosen), 1)).astype(int))
    return [
        (index, plan.series[index].length - back) for index in chosen for back in backs.tolist()
    ]


def _usual_change(series: Series, lag: int, rows: int) -> float:
    y = series.records[0].y[:rows, 0]
    changes = np.abs(y[lag:] - y[:-lag])
    changes = changes[changes == changes]
    return float(changes.mean()) if len(changes) else 0.0


@dataclass(frozen=True)
class Trial:
    """Held-out forecasts to be made. Arrays are (n_cuts, n_steps, …).

    weights: one over the series' usual change, and 0 where the truth is missing
    """

    plan: SharedPlan
    owner: Ints
    past: list[Series]
    futures: Floats
    truth: Floats
    weights: Floats

    @classmethod
    def of(cls, plan: SharedPlan, cuts: Cuts) -> "Trial":
        steps, inputs = min(plan.header.options.horizon, plan.held_out), len(plan.encoding.inputs)
        records = [(plan.series[index].records[0], cut) for index, cut in cuts]
        truth = np.array([record.y[cut : cut + steps, 0] for record, cut in records])
        futures = np.array([record.x[cut : cut + steps, :inputs] for record, cut in records])
        owner = np.array([index for index, _ in cuts])
        changes = {
            index: _usual_change(each := plan.series[index], lag, each.length)
            or _usual_change(each, 1, each.length)
            for index in set(owner.tolist())
            for lag in [plan.encoding.geometry.season]
        }
        known = ~np.isnan(truth) & ~np.isnan(futures).any(axis=2)
        weights = known / np.array([changes[index] for index in owner.tolist()])[:, None]
        past = [plan.series[index].until(cut) for index, cut in cuts]
        return cls(plan, owner, past, _held(futures, past), np.nan_to_num(truth), weights)

    def losses(self, quantiles: Floats) -> Floats:
        """(n_cuts, n_levels)."""
        miss = self.truth[..., None] - quantiles
        return np.asarray(2 * np.vecmat(self.weights, miss * (LEVELS - (miss < 0))))

    def forecasts(self, some: Ints) -> float:
        """About how many independent ones these cuts amount to."""
        steps, series = self.truth.shape[1], len(np.unique(self.owner[some]))
        return float((self.plan.held_out / steps) ** WINDOW_POWER * (series * steps) ** 0.5)

    def own(self, networks: bool, most_series: int, progress: Progress | None) -> Floats:
        """The own members' quantiles for the first series, and NaN where they have none."""
        plan, header = self.plan, self.plan.header
        chosen = np.unique(self.owner)[:most_series].tolist()
        before = [(each := plan.series[i]).until(each.length - plan.held_out) for i in chosen]
        fitted = dict(zip(chosen, fit_own(before, header, networks, progress), strict=True))
        places, subjects = [], []
        for place, index in enumerate(self.owner.tolist()):
            if (own := fitted.get(index)) and not isinstance(own, QuorumcastError):
                places.append(place)
                subjects.append(Subject(own, self.past[place], header.options, header.layout, []))
        quantiles = np.full((*self.truth.shape, len(LEVELS)), np.nan)
        for some, outlook in outlooks(subjects, self.futures[places]):
            if not isinstance(outlook, QuorumcastError):
                found = outlook.distribution.quantiles(tuple(LEVELS.tolist()))
                quantiles[np.array(places)[some]] = found[..., 0].mT
        return quantiles


def _held(futures: Floats, past: list[Series]) -> Floats:
    """Missing inputs get the last value that is known, as the own members need one."""
    for place in np.flatnonzero(np.isnan(futures).any(axis=(1, 2))):
        for column, values in enumerate(futures[place].T):
            known = np.concatenate([[0], past[place].records[0].x[:, column], values])
            values[np.isnan(values)] = known[~np.isnan(known)][-1]
    return futures
