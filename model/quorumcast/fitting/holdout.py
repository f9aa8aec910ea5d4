"""The one holdout: every forecaster forecasts the newest rows, having learned from those before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.progress import Progress
from quorumcast.committee.batch import grouped
from quorumcast.committee.distribution import SCORES
from quorumcast.data.series import Series
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.batch import fit_own
from quorumcast.fitting.trials import tried_on
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.local import local_opinion
from quorumcast.forecasters.protocol import Forecaster, abstention
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.blending import opinion_of, standing
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.outlooks import contexts

# The limits of a holdout: more would not change the weights.
MAX_SERIES, MAX_ROWS, MAX_ORIGINS, MAX_STEPS = 500, 200_000, 1_000, 30_000
# Forecasts that start closer together tell little more.
ORIGINS_PER_HORIZON, MAX_ORIGINS_EACH = 3, 64
WINDOW_POWER = 0.8  # Successive windows share a regime, so n of them count as n to this power.
# The quantiles that are scored, as normal scores. The outer two stand for the tails.
SCORED = np.array([-2, -1.25, -0.75, -0.25, 0, 0.25, 0.75, 1.25, 2])
PROBABILITIES, _PLACES = special.ndtr(SCORED), np.searchsorted(SCORES, SCORED)

Cuts = list[tuple[int, int]]  # a series of the sample, and its rows before a forecast


class Forecasts(NamedTuple):
    """What the local ensemble, and then each other forecaster, said at each cut.

    quantiles: (n_forecasters, n_cuts, n_steps, len(SCORED))
    standing: (n_forecasters, n_cuts, n_steps), zero where it had no say or the step was closed
    floor, rare: (n_cuts,), the lowest possible value, and whether the series is rare demand
    """

    quantiles: Floats
    standing: Floats
    floor: Floats
    rare: Bools

    def blend(self, weights: Floats) -> Floats:
        """(n_cuts, n_steps, len(SCORED)). Where no one with weight has a say, the first has all."""
        shares = weights[:, None, None] * self.standing
        shares[0] += ~shares.any(axis=0)
        return np.asarray(np.einsum("fcs,fcsq->csq", shares / shares.sum(axis=0), self.quantiles))

    def only(self, forecasters: Ints) -> "Forecasts":
        return self._replace(
            quantiles=self.quantiles[forecasters], standing=self.standing[forecasters]
        )


def held_out_cuts(sample: Sample) -> Cuts:
    """Origins among the held-out rows of the first series that have any."""
    held, horizon = sample.held_out, min(sample.header.options.horizon, sample.held_out)
    chosen, rows = [], 0
    for index, each in enumerate(sample.series):
        if each.length >= 2 * held and _usual_change(each, 1, each.length - held) > 0:
            chosen.append(index)
            if (rows := rows + each.length) >= MAX_ROWS or len(chosen) == MAX_SERIES:
                break
    if not chosen or not held:
        return []
    count = min(MAX_ORIGINS, MAX_STEPS // horizon) // len(chosen)
    count = max(min(count, ORIGINS_PER_HORIZON * held // horizon, MAX_ORIGINS_EACH), 1)
    backs = np.linspace(held, horizon, count).astype(int)
    if (held - horizon) // sample.season >= count:
        # The next forecasts will start at the hour or on the day at which the series end.
        backs = np.maximum(backs // sample.season, -(-horizon // sample.season)) * sample.season
    return [
        (index, sample.series[index].length - back)
        for index in chosen
        for back in np.unique(backs).tolist()
    ]


@dataclass(frozen=True)
class Holdout:
    """The forecasts to be made, and what followed them. Arrays are (n_cuts, n_steps, …).

    owner: (n_cuts,), each cut's series in the sample
    weights: one over the series' usual change, and 0 where the truth or an input is missing
    """

    sample: Sample
    owner: Ints
    past: list[Series]
    futures: Floats
    truth: Floats
    weights: Floats

    @classmethod
    def of(cls, sample: Sample) -> "Holdout":
        cuts, series = held_out_cuts(sample), sample.series
        steps = min(sample.header.options.horizon, sample.held_out)
        inputs = len(sample.header.layout.roles.inputs)
        records = [(series[index].records[0], cut) for index, cut in cuts]
        truth = np.array([record.y[cut : cut + steps, 0] for record, cut in records])
        futures = np.array([record.x[cut : cut + steps, :inputs] for record, cut in records])
        owner = np.array([index for index, _ in cuts])
        changes = {
            index: _usual_change(series[index], sample.season) or _usual_change(series[index], 1)
            for index in set(owner.tolist())
        }
        known = ~np.isnan(truth) & ~np.isnan(futures).any(axis=2)
        weights = known / np.array([changes[index] for index in owner.tolist()])[:, None]
        past = [series[index].until(cut) for index, cut in cuts]
        return cls(
            sample, owner, past, _with_inputs_held(futures, past), np.nan_to_num(truth), weights
        )

    def forecasts(
        self,
        stand_ins: Sequence[Forecaster],
        own_networks: bool,
        most_series: int,
        progress: Progress | None,
    ) -> Forecasts:
        """For the first `most_series`, whose local ensembles are fitted to the earlier rows."""
        sample, chosen = self.sample, np.unique(self.owner)[:most_series].tolist()
        before = [(each := sample.series[i]).until(sample.earlier_rows(each)) for i in chosen]
        outcomes = zip(chosen, fit_own(before, sample.header, own_networks, progress), strict=True)
        fitted = {index: own for index, own in outcomes if isinstance(own, FittedSeries)}
        cuts = np.flatnonzero(np.isin(self.owner, list(fitted)))
        shape = (1 + len(stand_ins), *self.truth.shape)
        floor, rare = np.full(shape[1], -np.inf), np.zeros(shape[1], dtype=bool)
        found = Forecasts(np.zeros((*shape, len(SCORED))), np.zeros(shape), floor, rare)
        tried = np.array([tried_on(each, sample, shape[1]) for each in stand_ins], dtype=bool)
        tried = tried.reshape(-1, shape[1]).T
        for own, context in self._contexts(fitted, cuts, tried):
            opinions = [local_opinion(context)] + [
                opinion_of(each, context) if asked else abstention(context)
                for each, asked in zip(stand_ins, tried[own[0]], strict=True)
            ]
            bounds = context.bounds[:, :, :, None]
            tables = np.array([each.table[..., _PLACES] for each in opinions])
            found.quantiles[:, own] = tables.clip(bounds[:, 0], bounds[:, 1])
            heard = standing(opinions, context, np.ones((len(own), len(opinions)), dtype=bool))
            is_open = np.maximum(context.start.risks.closed, context.start.risks.out) < 0.5
            found.standing[:, own] = heard.swapaxes(0, 1) * is_open
            floor[own], rare[own] = bounds[:, 0, 0, 0], context.committee.rare
        # Nobody can foresee a step, so the rows after one say nothing about the weights.
        whole, ahead = [sample.series[i] for i in fitted], np.arange(shape[2])
        for some, context in prepared(list(fitted.values()), whole, sample):
            for index, seen in zip(np.array(list(fitted))[some], context.findings, strict=True):
                for row in (each.first for each in seen if each.code == "level_shift"):
                    for cut in np.flatnonzero(self.owner == index).tolist():
                        due = sample.series[index].length + row - self.past[cut].length
                        found.standing[:, cut] *= (due < 0) | (ahead < due)
        return found

    def _contexts(
        self, fitted: dict[int, FittedSeries], cuts: Ints, tried: Bools
    ) -> Iterator[tuple[Ints, Context]]:
        """Some of the `cuts`, prepared, on which the same forecasters are `tried`."""
        for alike in (cuts[some] for some in grouped(map(bytes, tried[cuts]))):
            committees, past = [fitted[i] for i in self.owner[alike]], [self.past[i] for i in alike]
            found = contexts(committees, past, self.futures[alike], self.sample.descriptors)
            for some, context in found:
                if not isinstance(context, QuorumcastError) and not context.too_short:
                    yield alike[some], context

    def losses(self, quantiles: Floats, counted: Bools) -> Floats:
        """(n_cuts, len(SCORED)): the scaled quantile loss, summed over the `counted` steps."""
        miss = self.truth[..., None] - quantiles
        return np.asarray(
            2 * np.vecmat(self.weights * counted, miss * (PROBABILITIES - (miss < 0)))
        )

    def independent(self, some: Ints) -> float:
        """About how many independent forecasts these cuts amount to."""
        steps, series = self.truth.shape[1], len(np.unique(self.owner[some]))
        windows = min(self.sample.held_out / steps, len(some) / max(series, 1))
        return float(windows**WINDOW_POWER * (series * steps) ** 0.5)


def prepared(
    fitted: Sequence[FittedSeries], series: Sequence[Series], sample: Sample
) -> Iterator[tuple[Ints, Context]]:
    """Some of the series, by place, as they are prepared for a forecast of one step."""
    unknown = np.full((len(series), 1, len(sample.header.layout.roles.inputs)), np.nan)
    found = contexts(fitted, series, _with_inputs_held(unknown, series), sample.descriptors)
    return ((some, context) for some, context in found if isinstance(context, Context))


def _with_inputs_held(futures: Floats, past: Sequence[Series]) -> Floats:
    """Missing inputs get the last value that is known, as a local ensemble needs one."""
    for place in np.flatnonzero(np.isnan(futures).any(axis=(1, 2))).tolist():
        for column, values in enumerate(futures[place].T):
            known = np.concatenate([[0], past[place].records[0].x[:, column], values])
            values[np.isnan(values)] = known[~np.isnan(known)][-1]
    return futures


def _usual_change(series: Series, lag: int, rows: int | None = None) -> float:
    y = series.records[0].y[:rows, 0]
    changes = np.abs(y[lag:] - y[:-lag])
    changes = changes[changes == changes]
    return float(changes.mean()) if len(changes) else 0.0
