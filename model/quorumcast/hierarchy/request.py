"""A forecast request to a model with a hierarchy: which series take part, and what is given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.data.future import Future
from quorumcast.data.labels import Label
from quorumcast.data.series import Series, key_of
from quorumcast.data.table import check_result_size, listing
from quorumcast.errors import InvalidData, QuorumcastError, UnknownSeries
from quorumcast.forecasting.refusals import Refusal, report_refusals
from quorumcast.forecasting.structure import Structure, misfit
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import tabulated
from quorumcast.hierarchy.adding_up import add_up
from quorumcast.hierarchy.timeline import extended_by, has_ended, timeline
from quorumcast.options import ForecastOptions
from quorumcast.options.header import Header
from quorumcast.results import Forecast

_INCOMPLETE = "totals_incomplete"
_MAX_NAMED = 6  # A notice names so many series or totals.


def forecast_hierarchy(
    subjects: Sequence[Subject],
    stored: Sequence[Series],
    untrained: Sequence[Label | None],
    ahead: Future,
    options: ForecastOptions,
    refused: list[Refusal],
) -> Forecast:
    """Forecast the totals and series that are asked for, from only the series that they need.

    stored: all the model's series. A total is given only if it lacks none that goes on.
    untrained: the series that were skipped at training, of which no total is known
    """
    if not subjects:
        report_refusals(refused, False)
    header = Header(subjects[0].options, subjects[0].layout)
    for each in subjects:
        if refusal := misfit(each.series, subjects[0].series, header):
            raise refusal
    ready, futures, ended = _line_up(subjects, ahead, options.n_steps(header.options), refused)
    if not ready:
        report_refusals(refused, False)
    structure = Structure.of([each.series for each in ready], header)
    keys = [*structure.ids, *(each.series.key for each in ready)]
    asked = {key_of(each): each for each in options.unique_id or keys}
    wanted = np.array([key in asked for key in keys])
    check_result_size(
        int(wanted.sum()) * options.values_per_series(header.options, 1),
        "ask for fewer series, totals, steps or paths at a time",
    )
    parts, refusals = add_up(ready, futures, structure, wanted, options)
    refused += [(ready[place].series.id, why) for place, why in sorted(refusals.items())]
    counted = {each.series.key for place, each in enumerate(ready) if place not in refusals}
    counted.update(each.key for each in ended)
    lacking = _by_total([each for each in stored if each.key not in counted], header)
    given = {keys[place] for places, _ in parts for place in places.tolist()} - set(lacking)
    notices = _left_out(asked, given, lacking, refused, named=options.unique_id is not None)
    rows = [*_totals(ready, structure, _by_total(ended, header), untrained), *ready]
    order = {key: place for place, key in enumerate(key for key in asked if key in given)}
    places, chosen = np.array([order.get(key, -1) for key in keys]), []
    for own, figures in parts:
        if (kept := places[own] >= 0).any():
            chosen.append((places[own][kept], figures.take(kept)))
    by_key = dict(zip(keys, rows, strict=True))
    forecast = tabulated([by_key[key] for key in order], chosen, options)
    return replace(forecast, notices=(*ahead.notices, *notices, *forecast.notices))


def _line_up(
    subjects: Sequence[Subject], ahead: Future, horizon: int, refused: list[Refusal]
) -> tuple[list[Subject], Floats, list[Series]]:
    """Bring the subjects to one end. Returns them, their futures, and those that ended."""
    line = timeline([each.series for each in subjects], subjects[0].options.horizon)
    ready, futures, ended = [], [], []
    for subject, behind, has_stopped in zip(subjects, line.steps_behind, line.ended, strict=True):
        series = extended_by(subject.series, behind)
        if has_stopped:
            ended.append(series)
            refused.append((series.id, has_ended(series)))
            continue
        try:
            futures.append(_future(ahead, subject.series, series, horizon))
        except QuorumcastError as refusal:
            refused.append((series.id, refusal))
            continue
        message = f"it ends {behind} steps before the latest, and is forecast for the same times"
        late = [Notice("series_late", message)] if behind else []
        ready.append(replace(subject, series=series, notices=[*subject.notices, *late]))
    return ready, np.array(futures), ended


def _future(ahead: Future, given: Series, aligned: Series, horizon: int) -> Floats:
    """The inputs after `aligned`: from the table or, with none, from the plan that ends `given`."""
    if ahead.data is not None:
        return ahead.after(aligned, horizon)
    behind = aligned.length - given.observed().length
    (plan,) = ahead.after_each([given], behind + horizon)
    if isinstance(plan, QuorumcastError):
        raise plan
    return plan[1][behind:]


def _by_total(series: Sequence[Series], header: Header) -> dict[str, list[str]]:
    """The keys of these series, under each total that they belong to."""
    members: dict[str, list[str]] = {}
    if series:
        structure = Structure.of(series, header)
        for level in structure.belongs.tolist():
            for total, each in zip(level, series, strict=True):
                members.setdefault(structure.ids[total], []).append(each.key)
    return members


def _totals(
    ready: Sequence[Subject],
    structure: Structure,
    ended: dict[str, list[str]],
    untrained: Sequence[Label | None],
) -> list[Subject]:
    """A stand-in for each total, with its id, its times and notices of the series that it lacks."""
    unknown = []
    if untrained:
        names = listing(map(key_of, untrained), _MAX_NAMED)
        message = f"the series {names} could not be trained, and count in no total"
        unknown = [Notice(_INCOMPLETE, message)]
    totals = []
    for name in structure.ids:
        notices = list(unknown)
        if name in ended:
            message = (
                f"the total {name!r} lacks {listing(ended[name], _MAX_NAMED)}, whose rows ended"
            )
            notices.append(Notice(_INCOMPLETE, f"{message} early and which count as zero"))
        totals.append(replace(ready[0], series=replace(ready[0].series, id=name), notices=notices))
    return totals


def _left_out(
    asked: dict[str, Label],
    given: set[str],
    lacking: dict[str, list[str]],
    refused: list[Refusal],
    named: bool,
) -> list[Notice]:
    """Notices of what is not given. Raises the cause if nothing is, or if an id is unknown."""
    notices = []
    if lacking:
        absent = dict.fromkeys(key for keys in lacking.values() for key in keys)
        message = (
            f"the totals {listing(lacking, _MAX_NAMED)} are not given, since they would lack "
            f"{listing(absent, _MAX_NAMED)}"
        )
        notices.append(Notice(_INCOMPLETE, message))
    if not named:
        return report_refusals(refused, bool(given)) + notices
    causes = {key_of(unique_id): why for unique_id, why in refused}
    for total, (key, *_) in lacking.items():
        why = causes.get(key, "it has no rows in `history`")
        causes[total] = InvalidData(f"the total {total!r} needs the series {key!r}: {why}")
    if unknown := [asked[key] for key in asked if key not in given and key not in causes]:
        raise UnknownSeries(f"there is no series or total {unknown[0]!r} to forecast")
    failed: list[Refusal] = [(asked[key], causes[key]) for key in asked if key not in given]
    return report_refusals(failed, bool(given)) + notices
