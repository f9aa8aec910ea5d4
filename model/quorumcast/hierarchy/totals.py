"""The rows of totals, and a quick fit to them for descriptions and anomalies.

A series adds nothing before its first value or after it has ended. Where it lacks a value in
between, the others are scaled up by its usual share. Inputs are means, weighted by those shares.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.basics.records import Record
from quorumcast.data.series import Series
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.batch import fit_newcomers
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.structure import Structure
from quorumcast.hierarchy.timeline import extended_by, timeline
from quorumcast.options.header import Header

# A total's row is missing if the series that have a value make up less of its usual size than this.
MIN_OBSERVED_SHARE = 0.5


def stored_totals(series: Sequence[Series], header: Header, ids: Sequence[str]) -> list[Series]:
    """Those totals of `series` that are among `ids`, up to the latest target of all."""
    line = timeline(series, header.options.horizon)
    aligned = list(map(extended_by, series, line.steps_behind))
    return sum_series(aligned, line.ended, header, ids)


def sum_series(
    series: Sequence[Series], ended: Sequence[bool], header: Header, ids: Sequence[str]
) -> list[Series]:
    """The totals `ids`, in that order, of series whose last rows are at one time."""
    structure, totals = Structure.of(series, header), []
    places, matrix = {name: place for place, name in enumerate(structure.ids)}, structure.matrix
    for name in filter(places.__contains__, ids):
        members = matrix.indices[matrix.indptr[places[name]] : matrix.indptr[places[name] + 1]]
        totals.append(_total(name, [(series[i], ended[i]) for i in members], header))
    return totals


def _total(name: str, members: list[tuple[Series, bool]], header: Header) -> Series:
    longest = max((each for each, _ in members), key=lambda each: each.length)
    shape = longest.records[-1].x.shape
    (y, seen, alive), (x, known) = np.zeros((3, shape[0])), np.zeros((2, *shape))
    text = np.flatnonzero(header.layout.roles.categories)
    labels = np.full((shape[0], len(text)), np.nan)
    records = ((each.records[-1], ended) for each, ended in members)
    sized = [(_size(own), own, ended) for own, ended in records if not np.isnan(own.y).all()]
    for size, record, ended in sorted(sized, key=lambda member: member[0]):
        rows, present = slice(shape[0] - len(record.y), None), ~np.isnan(record.y[:, 0])
        y[rows] += np.where(present, record.y[:, 0], 0)
        seen[rows] += size * present
        first, last = rows.start + np.flatnonzero(present)[[0, -1]]
        alive[first : last + 1 if ended else None] += size
        if shape[1]:
            given = ~np.isnan(record.x)
            x[rows] += size * np.where(given, record.x, 0)
            known[rows] += size * given
            np.copyto(labels[rows], record.x[:, text], where=given[:, text])
    share = _ratio(seen, alive)
    enough = share >= min(MIN_OBSERVED_SHARE, np.nanmax(share))
    x = _ratio(x, known)
    x[:, text] = labels  # those of the largest series
    statics = zip(*(each.static for each, _ in members), strict=True)
    return replace(
        longest,
        id=name,
        records=(Record(_ratio(y, share * enough)[:, None], x),),
        static=tuple(values[0] if len(set(values)) == 1 else None for values in statics),
    )


def _size(record: Record) -> float:
    return float(np.nanmean(np.abs(record.y)) + TINY**0.5)


def _ratio(values: Floats, divisors: Floats) -> Floats:
    return values / np.where(divisors > 0, divisors, np.nan)


def fit_totals(
    totals: Sequence[Series], header: Header, shared: Shared | None
) -> list[FittedSeries]:
    """Give totals a quick fit, by which their rows are screened and their inputs ranked.

    It takes no part in their forecasts. The bounds of one series do not apply to it.
    """
    floor = "none" if header.options.floor == "none" else None
    options = header.options.model_copy(update={"floor": floor, "cap": None})
    fitted = []
    for outcome in fit_newcomers(totals, Header(options, header.layout), shared):
        if isinstance(outcome, QuorumcastError):
            raise outcome
        fitted.append(outcome)
    return fitted
