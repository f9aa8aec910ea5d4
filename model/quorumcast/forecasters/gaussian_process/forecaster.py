"""The Gaussian process as a forecaster."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Floats
from quorumcast.basics.progress import Progress
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import grouped
from quorumcast.committee.distribution import MIDDLE, SCORES
from quorumcast.committee.figures import plain
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import rows_in_year
from quorumcast.data.time.frequency import MINUTE
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.gaussian_process.grid import (
    EASTER,
)
from quorumcast.forecasters.gaussian_process.observations import (
    KNEES,
    ROWS,
    Observations,
    observations,
)
from quorumcast.forecasters.gaussian_process.posterior import (
    INPUTS,
    Variances,
)
from quorumcast.forecasters.gaussian_process.prediction import Prior, predict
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
FAST_COST = 30  # Under the preset `fast`, that work counts so many times over.
MAX_POOLED = 24  # The variances are fitted to at most so many series,
ROUND_WORK = 1.5 * ROWS**3  # and to as many of them as take about so many multiplications a round.
ROUNDS, LAST_ROUNDS = 7, 2  # before the held-out rows are seen, and after
SHORT = 150  # In fewer rows than this the held-out ones matter more, and get all rounds again.
TRUSTING_ROUNDS = 3  # In the first rounds no row counts as odd, so that a feast can claim its peak.
KNEE_ROUND = 5  # By this round the variances are good enough to choose the scale.
MAX_FEASTS = 24  # The commonest so many holidays get effects of their own.
# A series' scale is drawn to the usual one as if by so many rows, and more where it has hardly more
# than the few that its mean and trend use up.
PRIOR_ROWS, FITTED_ROWS = 4, 3
SMALLEST_ERROR, LARGEST_ERROR = 1e-9, 4  # An error counts in the width for so many deviations.
# It learns from a series' own rows alone. So its confidence is whole only with a year or so many of
# them, and is this share where an input does something that the series has never shown.
SETTLED_ROWS, UNFAMILIAR = 50, 0.1
# Once its rows hold each date twice, it has weighed their evidence itself, and is slow to give way
# to another forecaster's date effect. Its firmness grows between these years.
FIRM_YEARS, FIRMNESS = (2.0, 2.5), (1.0, 3.0)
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
        work *= FAST_COST if sample.header.options.preset == "fast" else 1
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
                        group.batches = [replace(each, knee=process.knee) for each in group.batches]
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
        firmness = np.ones(len(context.series))
        opinion = abstention(context)._replace(firmness=firmness)
        if not self.variances or context.committee.rare:  # Rare demand is far from normal.
            return opinion
        for series in observations(context, self.knee):
            found = predict(series, self.prior, context.hidden_dates)
            scale = self._scale(series, found.scale, found.errors)
            spread = np.sqrt(scale[:, None] * found.variance.clip(0))
            table = series.scale.undo(found.mean[..., None] + spread[..., None] * _NOISE)
            undated = series.scale.undo(found.mean - found.date_effect)
            year = rows_in_year(series.grid.calendar.frequency)
            settled = np.minimum(series.counts / min(SETTLED_ROWS, year or np.inf), 1)[:, None]
            years = (series.grid.size - series.seen.argmax(axis=1)) / (year or np.inf)
            firmness[series.places] = np.interp(years, FIRM_YEARS, FIRMNESS)
            opinion.table[series.places] = table
            opinion.date_effect[series.places] = table[..., MIDDLE] - undated
            opinion.confidence[series.places] = settled * np.where(series.familiar, 1, UNFAMILIAR)
        return opinion

    @cached_property
    def prior(self) -> Prior:
        return Prior(self.variances, self.feasts, self.usual_rows)

    def _scale(self, series: Observations, own: Floats, errors: Floats) -> Floats:
        """The factor of each one's variances, with the usual one and its latest errors mixed in."""
        rows, seen = series.counts, series.seen
        weights = 0.5 ** ((rows[:, None] - seen.cumsum(axis=1)) / RECENT_ROWS) * seen
        sizes = (np.minimum(np.abs(errors), LARGEST_ERROR) + SMALLEST_ERROR) * seen
        lately = (np.vecdot(weights, sizes) / weights.sum(axis=1) / (sizes.sum(axis=1) / rows)) ** 2
        prior_share = PRIOR_ROWS / (PRIOR_ROWS + rows) * (1 + FITTED_ROWS / rows)
        usual = np.where(series.scale.straight[:, 0], own, self.usual_scale)
        return np.asarray((own + prior_share**2 * usual) * (1 + RECENT_SHARE * (lately - 1)))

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


def _pooled(series: Sequence[Series], prepare: Prepare, process: GaussianProcess) -> list[Group]:
    """The series to fit the variances to: those on the commonest grids, within a budget."""
    usable = [
        batch
        for own in prepare(series)
        if not own.committee.rare
        for batch in observations(own, process.knee)
    ]
    alike = grouped(each.grid for each in usable)
    groups, work = list[Group](), 0.0
    for places in sorted(alike, key=lambda own: -sum(usable[i].counts.sum() for i in own)):
        grid, chosen = usable[places[0]].grid, list[Observations]()
        work += grid.size**3
        for batch in (usable[i] for i in places):
            # Each missing row and each feature takes three products with the factor.
            widths = grid.size - batch.counts + batch.groups.shape[1]
            spent = work + 3 * grid.size**2 * widths.cumsum()
            count = max(int(np.sum(spent <= ROUND_WORK)), not (groups or chosen))
            chosen += [batch.take(np.arange(count))] if count else []
            work = spent[-1]
        if chosen:
            parts = grid.parts(process.feasts, process.usual_rows)
            groups.append(Group(parts, chosen, [np.zeros(each.y.shape) for each in chosen]))
    return groups
