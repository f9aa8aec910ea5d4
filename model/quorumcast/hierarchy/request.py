"""A forecast request to a model with a hierarchy. All series take part, whichever are asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.data.future import Future
from quorumcast.data.series import Series, key_of, tagged
from quorumcast.data.table import Columns, check_result_size, listing
from quorumcast.errors import InvalidData, QuorumcastError, UnknownSeries
from quorumcast.explaining.effects import effects_of, explained
from quorumcast.forecasting.refusals import Refusal, report_refusals
from quorumcast.forecasting.structure import Structure, misfit
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns, by_column, key_columns
from quorumcast.header import Header
from quorumcast.hierarchy.joint import Joint, marginals, reconcile, with_paths_to_couple
from quorumcast.hierarchy.timeline import has_ended, run_on, timeline
from quorumcast.notices import Notice
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast

_SMALLER = "ask for fewer series, steps or paths at a time"
_PACKED = 4  # values in an array take the memory of one in a table


def forecast_hierarchy(
    subjects: Sequence[Subject],
    stored: Sequence[Series],
    ahead: Future,
    options: ForecastOptions,
    refused: list[Refusal],
) -> Forecast:
    """`stored` are all the model's series. A total is given only if it lacks none of them."""
    if not subjects:
        report_refusals(refused, False)
    header, drawn = Header(subjects[0].options, subjects[0].layout), with_paths_to_couple(options)
    horizon = options.horizon or header.options.horizon
    for each in subjects:
        if refusal := misfit(each.series, subjects[0].series, header):
            raise refusal
    check_result_size(
        len(subjects) * drawn.values_per_series(header.options, 1) // _PACKED,
        "a hierarchy is forecast whole, so ask for fewer steps, or no paths",
    )
    ready, futures, ended = _line_up(subjects, ahead, horizon, refused)
    if not ready:
        report_refusals(refused, False)
    alone, refusals = marginals(ready, futures, drawn)
    refused += [(ready[place].series.id, why) for place, why in sorted(refusals.items())]
    served = [place for place in range(len(ready)) if place not in refusals]
    ready, futures = [ready[place] for place in served], futures[served]
    joint = reconcile(ready, futures, alone, options, ended)
    lacking = _lacking(stored, [*(each.series for each in ready), *ended], header)
    places, told = _chosen(joint, lacking, options, refused)
    check_result_size(len(places) * options.values_per_series(header.options, 1), _SMALLER)
    series = [joint.subjects[place].series for place in places]
    quantiles = joint.quantiles[places]
    values = [quantiles[:, :1], joint.mean[places, None], quantiles[:, 1:], joint.paths[places]]
    names = ("yhat", "mean", *bound_columns(options.level, options.quantiles)[0])
    columns = by_column(np.concatenate(values, axis=1)[..., None])
    table = key_columns(series, header.layout.roles.targets, horizon)
    table.update(zip(names, columns, strict=False))
    if options.explain:
        table |= _explanation(joint, futures, alone.values[:, 0], places)
    for place in places:
        if place >= len(joint.structure.ids):
            told += tagged(joint.subjects[place].notices, joint.subjects[place].series.id)
    return Forecast(table, (*ahead.notices, *told), columns[len(names) :] or None)


def _line_up(
    subjects: Sequence[Subject], ahead: Future, horizon: int, refused: list[Refusal]
) -> tuple[list[Subject], Floats, list[Series]]:
    """The subjects that go on from the latest target, their futures, and those that ended."""
    line = timeline([each.series for each in subjects], subjects[0].options.horizon)
    ready, futures, ended = [], [], []
    for subject, lag, over in zip(subjects, line.lags, line.ended, strict=True):
        series = run_on(subject.series, lag)
        if over:
            ended.append(series)
            refused.append((series.id, has_ended(series)))
            continue
        try:
            futures.append(_future(ahead, subject.series, series, horizon))
        except QuorumcastError as refusal:
            refused.append((series.id, refusal))
            continue
        message = f"it ends {lag} steps before the latest, and is forecast for the same times"
        late = [Notice("series_late", message)] if lag else []
        ready.append(replace(subject, series=series, notices=[*subject.notices, *late]))
    return ready, np.array(futures), ended


def _future(ahead: Future, given: Series, aligned: Series, horizon: int) -> Floats:
    """The inputs after `aligned`: from the table or, with none, from the plan that ends `given`."""
    if ahead.data is not None:
        return ahead.after(aligned, horizon)
    lag = aligned.length - given.observed().length
    (plan,) = ahead.after_each([given], lag + horizon)
    if isinstance(plan, QuorumcastError):
        raise plan
    return plan[1][lag:]


def _lacking(stored: Sequence[Series], counted: Iterable[Series], header: Header) -> dict[str, str]:
    """For each total that lacks stored series, one of them."""
    keys = {each.key for each in counted}
    if not (absent := [each for each in stored if each.key not in keys]):
        return {}
    structure = Structure.of(absent, header)
    return {
        structure.ids[total]: each.key
        for level in structure.belongs.tolist()
        for total, each in zip(level, absent, strict=True)
    }


def _chosen(
    joint: Joint, lacking: dict[str, str], options: ForecastOptions, refused: list[Refusal]
) -> tuple[list[int], list[Notice]]:
    """The places of what is asked for, and notices of what is left out."""
    places = {
        key: place
        for place, each in enumerate(joint.subjects)
        if (key := each.series.key) not in lacking
    }
    told = []
    if lacking:
        message = (
            f"the totals {listing(lacking, 6)} are not given, since they would lack "
            f"{listing(dict.fromkeys(lacking.values()), 6)}"
        )
        told.append(Notice("totals_incomplete", message))
    if options.unique_id is None:
        return list(places.values()), report_refusals(refused, True) + told
    causes = {key_of(unique_id): why for unique_id, why in refused}
    for total, key in lacking.items():
        why = causes.get(key, "it has no rows in `history`")
        causes[total] = InvalidData(f"the total {total!r} needs the series {key!r}: {why}")
    asked = {key_of(unique_id): unique_id for unique_id in options.unique_id}
    if unknown := [asked[key] for key in asked if key not in places and key not in causes]:
        raise UnknownSeries(f"there is no series or total {unknown[0]!r} to forecast")
    found = [places[key] for key in asked if key in places]
    failed: list[Refusal] = [(asked[key], causes[key]) for key in asked if key not in places]
    return found, report_refusals(failed, bool(found)) + told


def _explanation(joint: Joint, futures: Floats, before: Floats, places: list[int]) -> Columns:
    """A series' effects are those in its median `before` it was moved. A total's are their sum."""
    count, effects = len(joint.structure.ids), {}
    series = joint.subjects[count:]
    for name, own in effects_of(series, futures, before[..., None]).items():
        effects[name] = np.concatenate([joint.structure.sums(own), own])[places]
    return explained(joint.quantiles[places, 0, :, None], effects)
