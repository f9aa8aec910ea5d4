"""The Gaussian process as a forecaster."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, special

from quorumcast.basics.arrays import Floats, blocks
from quorumcast.basics.progress import Progress
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import grouped
from quorumcast.committee.distribution import SCORES
from quorumcast.committee.figures import plain
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import rows_in_year
from quorumcast.data.time.frequency import MINUTE
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.dates import ALL_DATES
from quorumcast.forecasters.gaussian_process.grid import (
    EASTER,
    HOLIDAY_PARTS,
    Grid,
    Part,
)
from quorumcast.forecasters.gaussian_process.observations import (
    KNEES,
    ROWS,
    Observations,
    observations,
)
from quorumcast.forecasters.gaussian_process.posterior import (
    INPUTS,
    MEAN_VARIANCE,
    Variances,
    condition,
    covariance,
    extra_noise,
    inverse_factor,
    left_out_errors,
)
from quorumcast.forecasters.gaussian_process.training import (
    Group,
    improved,
    likeliest_knee,
    prior_variances,
)
from quorumcast.forecasters.protocol import Opinion, Trained, abstention
from quorumcast.forecasters.sample import Prepare, Sample

# Its prior weight is highest on days and weeks. Of hours it reads only some weeks, and of steps
# shorter than this too little.
PRIOR_ON_DAYS, PRIOR_ON_HOURS, SHORTEST_STEP = 1.0, 0.25, 15 * MINUTE
# On months it helps with holidays and inputs, and before the smoothers have their two years: its
# weight fades between these ages. In a catalogue of over so many rows it keeps a little.
PRIOR_ON_MONTHS, YOUNG_YEARS, PRIOR_IN_CATALOGUES, CATALOGUE_ROWS = 0.6, (1.9, 3.0), 0.2, 1_000
# A forecast costs the square of a series' rows, and of so many more. The more that is for a whole
# table, the more weight it must earn; if that passes a half, it is not tried.
OVERHEAD_ROWS, COSTLY_WORK, LEAST_WEIGHTS, TOO_COSTLY = 500, (1e8, 2e9, 1e10), (0.05, 0.2, 0.6), 0.5
MAX_POOLED = 24  # The variances are fitted to at most so many series,
ROUND_WORK = 1.5 * ROWS**3  # and to as many of them as take about so many multiplications a round.
ROUNDS, LAST_ROUNDS = 7, 2  # before the held-out rows are seen, and after
SHORT = 150  # In fewer rows than this the held-out ones matter more, and get all rounds again.
TRUSTING_ROUNDS = 3  # In the first rounds no row counts as odd, so that a feast can claim its peak.
KNEE_ROUND = 5  # By this round the variances are good enough to choose the scale.
MAX_FEASTS = 24  # The commonest so many holidays get effects of their own.
FACTOR_GRAIN = 64  # A factor is made for a multiple of so many rows, and serves all shorter grids.
STEPS_AT_ONCE, VALUES_AT_ONCE = 512, 2_000_000
PRIOR_ROWS = 4  # A series' scale is drawn to the usual one as if by so many rows.
# It learns from a series' own rows alone. So its confidence is whole only with a year or so many of
# them, and is this share where an input does something that the series has never shown.
SETTLED_ROWS, UNFAMILIAR = 50, 0.1
RECENT_ROWS, RECENT_SHARE = 40, 0.5  # The half-life of the errors that set that share of the width.
_NOISE = 0.87 * special.stdtrit(6, special.ndtr(SCORES))  # Student's t, as wide as a normal at 80%


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A sum of fixed kernels over the calendar and the inputs, conditioned on the history at hand.

    variances: of the kernels, relative to a series' own scale
    feasts: the keys of the holidays that have effects of their own
    usual_rows: of the series which it was trained on. They set the length of a trend.
    knee: above which the scale of sales is logarithmic, in their means
    usual_scale: that of those series
    """

    TAG: ClassVar[str] = "gaussian_process"

    variances: Variances
    feasts: tuple[int, ...]
    usual_rows: int
    knee: float
    usual_scale: float

    @classmethod
    def prior_weight(cls, sample: Sample) -> float:
        options, frequency = sample.header.options, sample.frequency
        wanted = options.preset != "fast" or options.holidays
        if not (wanted and frequency and cls.least_weight(sample) < TOO_COSTLY):
            return 0.0
        if frequency.unit == "clock":
            return PRIOR_ON_HOURS * (frequency.count >= SHORTEST_STEP and sample.season > 1)
        if sample.is_fine:
            return PRIOR_ON_DAYS * (sample.year > 0)
        if not sample.year or options.holidays or sample.header.layout.roles.drivers:
            return PRIOR_ON_MONTHS * (sample.year > 0)
        young = np.interp(sample.usual_length / sample.year, YOUNG_YEARS, (PRIOR_ON_MONTHS, 0))
        return max(float(young), PRIOR_IN_CATALOGUES * min(sample.n_rows / CATALOGUE_ROWS - 1, 1))

    @classmethod
    def least_weight(cls, sample: Sample) -> float:
        work = sample.n_series * (min(sample.usual_length, ROWS) ** 2 + OVERHEAD_ROWS**2)
        return float(np.interp(np.log(work), np.log(COSTLY_WORK), LEAST_WEIGHTS))

    @classmethod
    def n_parts(cls, sample: Sample) -> int:
        return 1

    @classmethod
    def train(
        cls, sample: Sample, part: int, prepare: Prepare, progress: Progress | None
    ) -> Trained:
        holidays, series = sample.descriptors.holidays.values(), sample.series[:MAX_POOLED]
        counts = Counter(key for each in holidays for key in each.keys.tolist())
        feasts = (EASTER, *sorted(key for key, _ in counts.most_common(MAX_FEASTS)))
        n_inputs = len(sample.header.layout.roles.inputs) + len(sample.descriptors.leads)
        earlier = [each.until(sample.earlier_rows(each)) for each in series]
        years = max(each.length for each in series) / (sample.year or np.inf)
        rows = int(min(sample.usual_length, ROWS))
        last_rounds = ROUNDS if rows < SHORT else LAST_ROUNDS
        stages, process, done = [], cls({}, feasts, rows, KNEES[1], 1.0), 0
        for some, rounds in ((earlier, ROUNDS), (series, last_rounds)):
            groups = _pooled(some, prepare, process)
            prior = prior_variances(
                [part for group in groups for part in group.parts], n_inputs, years
            )
            for _ in range(rounds if groups else 0):
                if done == KNEE_ROUND:
                    process = replace(process, knee=likeliest_knee(groups, process.variances))
                    for group in groups:
                        group.series = [replace(each, knee=process.knee) for each in group.series]
                variances, scale = improved(
                    prior | process.variances, prior, groups, done >= TRUSTING_ROUNDS
                )
                process, done = replace(process, variances=variances, usual_scale=scale), done + 1
                if progress:
                    progress(done / (ROUNDS + last_rounds))
            stages.append(process)
        return Trained(*stages[::-1])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0]

    def forecast(self, context: Context) -> Opinion:
        opinion = abstention(context)
        # Rare demand is far from normal on any scale.
        series = (
            list(observations(context, self.knee))
            if self.variances and not context.committee.rare
            else []
        )
        for alike in grouped(each.grid for each in series):
            widest = max(np.count_nonzero(~series[i].seen) + len(series[i].groups) for i in alike)
            cost = series[alike[0]].grid.size * int(widest + 1)
            for some in blocks(len(alike), cost, VALUES_AT_ONCE):
                self._forecast([series[i] for i in alike[some]], context.hidden_dates, opinion)
        return opinion

    def _forecast(
        self, series: Sequence[Observations], hidden_dates: int, opinion: Opinion
    ) -> None:
        """Fill in the `opinion` of some series on one grid."""
        grid, size = series[0].grid, series[0].grid.size
        inverse = _factor(self, replace(grid, size=-(-size // FACTOR_GRAIN) * FACTOR_GRAIN))
        inverse = inverse[:size, :size]
        precision = np.einsum("ij,ij->j", inverse, inverse)
        fits = condition(series, inverse, self.variances, np.zeros((len(series), size)))
        errors = left_out_errors(fits, inverse, precision) * [each.seen for each in series]
        fits = condition(series, inverse, self.variances, extra_noise(errors, precision))
        ahead = max(int(each.steps.max()) for each in series) + 1
        means, spreads, effects = np.zeros((3, len(series), ahead))
        parts = self._parts(replace(grid, size=size + ahead), size if hidden_dates else None)
        dated = (*HOLIDAY_PARTS, "month")
        hidden = HOLIDAY_PARTS * bool(hidden_dates) + ("month",) * (hidden_dates == ALL_DATES)
        residuals = np.array([fit.residual for fit in fits])
        yearly = np.zeros_like(effects)
        solved, past = residuals @ inverse, slice(0, size)
        for first in range(0, ahead, STEPS_AT_ONCE):
            steps = slice(first, min(first + STEPS_AT_ONCE, ahead))
            rows = slice(size + steps.start, size + steps.stop)
            by_part = {p.name: covariance([p], self.variances, rows, past) for p in parts}
            cross = (sum(by_part.values()) + MEAN_VARIANCE) @ inverse.T
            prior = sum(p.family.diagonal(self.variances[p.name], rows) for p in parts)
            spreads[:, steps] = prior + MEAN_VARIANCE - np.vecdot(cross, cross)
            means[:, steps] = residuals @ cross.T
            yearly[:, steps] = solved @ by_part["year"].T if "year" in by_part else 0
            for name in set(dated) & set(by_part):
                effects[:, steps] += solved @ by_part[name].T * (name not in hidden)
                means[:, steps] -= solved @ by_part[name].T * (name in hidden)
            for place, (each, fit) in enumerate(zip(series, fits, strict=True)):
                features, left = each.features[rows], -cross @ fit.whitened
                left[: len(features), : len(each.groups)] += features
                means[place, steps][: len(features)] += features @ fit.weights[: len(each.groups)]
                unknown = linalg.solve_triangular(fit.root, left.T, lower=True, check_finite=False)
                spreads[place, steps] += (unknown**2).sum(axis=0)
        of_year = [part for part in parts if part.name == "year"]
        yearly -= solved @ covariance(of_year, self.variances, slice(size - 1, size), past).T
        year = rows_in_year(grid.calendar.frequency)
        for place, (each, fit) in enumerate(zip(series, fits, strict=True)):
            mean, scale = means[place, each.steps], self._scale(each, fit.scale, errors[place])
            spread = np.sqrt(scale * spreads[place, each.steps].clip(0))
            opinion.table[each.index] = each.scale.undo(mean[:, None] + spread[:, None] * _NOISE)
            # The time of year is a cause only where the series has seen it, and the last row's too.
            has_come_round = size - each.seen.argmax() > year
            dated_part = effects[place] + has_come_round * yearly[place]
            without = each.scale.undo(mean - dated_part[each.steps])
            opinion.date_effect[each.index] = each.scale.undo(mean) - without
            settled = min(each.seen.sum() / min(SETTLED_ROWS, year or np.inf), 1)
            opinion.confidence[each.index] = settled * np.where(each.familiar, 1, UNFAMILIAR)

    def _parts(self, grid: Grid, plain_from: int | None = None) -> list[Part]:
        return [
            part
            for part in grid.parts(self.feasts, self.usual_rows, plain_from)
            if part.name in self.variances
        ]

    def _scale(self, series: Observations, own: float, errors: Floats) -> float:
        """The factor of a series' variances, with the usual one and its latest errors mixed in."""
        rows = int(series.seen.sum())
        weights = 0.5 ** (np.arange(rows)[::-1] / RECENT_ROWS)
        sizes = np.minimum(np.abs(errors[series.seen]), 4) + 1e-9
        lately = (weights @ sizes / weights.sum() / sizes.mean()) ** 2
        doubt = PRIOR_ROWS / (PRIOR_ROWS + rows) * (1 + 3 / rows)
        usual = own if series.scale.straight else self.usual_scale
        return float((own + doubt**2 * usual) * (1 + RECENT_SHARE * (lately - 1)))

    def describe(self) -> dict[str, Any]:
        """Each part's variances, as shares of a series' own."""
        shares = {name: own.mean(axis=0) for name, own in self.variances.items() if own.size}
        return {"history_read": ROWS, "variances": plain(shares, digits=3)}

    def to_stored(self) -> Tree:
        return {
            "variances": self.variances,
            "feasts": self.feasts,
            "usual_rows": self.usual_rows,
            "knee": self.knee,
            "usual_scale": self.usual_scale,
        }

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        own = stored.section("variances")
        variances = {name: own.finite(name, None, None, least=1e-300) for name in own.tree}
        require(not variances or {INPUTS, "level"} <= set(variances), "variances are missing")
        feasts = stored.counts("feasts", most=2**32)
        return cls(
            variances,
            feasts,
            stored.count("usual_rows", least=1),
            stored.number("knee", KNEES[0], KNEES[-1]),
            stored.number("usual_scale", least=0),
        )


@lru_cache(maxsize=12)
def _factor(process: GaussianProcess, grid: Grid) -> Floats:
    """L⁻¹, which takes 10 MB at most. It changes only when a grid moves on or grows by a grain."""
    return inverse_factor(process._parts(grid), process.variances, grid.size)


def _pooled(series: Sequence[Series], prepare: Prepare, process: GaussianProcess) -> list[Group]:
    """The series to fit the variances to: those on the commonest grids, within a budget."""
    usable = [
        each
        for own in prepare(series)
        if not own.committee.rare
        for each in observations(own, process.knee)
    ]
    alike = grouped(each.grid for each in usable)
    groups, work = list[Group](), 0.0
    for places in sorted(alike, key=lambda own: -sum(usable[i].seen.sum() for i in own)):
        grid, chosen = usable[places[0]].grid, list[Observations]()
        work += grid.size**3
        for each in (usable[i] for i in places):
            work += 3 * grid.size**2 * (np.count_nonzero(~each.seen) + len(each.groups))
            if work <= ROUND_WORK or not (groups or chosen):
                chosen.append(each)
        if chosen:
            groups.append(
                Group(
                    grid.parts(process.feasts, process.usual_rows),
                    chosen,
                    np.zeros((len(chosen), grid.size)),
                )
            )
    return groups
