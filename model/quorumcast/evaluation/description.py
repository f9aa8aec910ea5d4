"""What a model says about its series."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from quorumcast.committee.description import describe_committee
from quorumcast.committee.figures import plain
from quorumcast.control.readiness.report import readiness_of
from quorumcast.evaluation.worth import rank_inputs
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.structure import may_be_total
from quorumcast.options.header import Header


def describe_series(fitted: Sequence[FittedSeries], header: Header) -> list[dict[str, Any]]:
    """Describe each series: its extent, and what its committee decided and why.

    A plant has a report on its readiness for control, and any other a ranking of its inputs.
    """
    with_inputs = [each for each in fitted if header.layout.roles.inputs and not _is_plant(each)]
    ranked = rank_inputs(with_inputs, header) if with_inputs else []
    rankings = {each.series.key: own for each, own in zip(with_inputs, ranked, strict=True)}
    return [_describe(each, header, rankings.get(each.series.key)) for each in fitted]


def _describe(
    fitted: FittedSeries, header: Header, inputs: list[dict[str, Any]] | None
) -> dict[str, Any]:
    series, shared, is_total = fitted.series, fitted.shared, may_be_total(fitted.series.id, header)
    others = {}
    if shared and not is_total:
        others = dict(zip(shared.names[1:], shared.weights_of([series])[0, 1:], strict=True))
    committee = describe_committee(fitted.committee, others)
    return series.extent() | {
        "appended_rows": series.length - fitted.trained_length,
        "experiments": len(series.records),
        "committee": _as_sum(committee) if is_total else committee,
        "shared_weight": plain(float(sum(others.values()))),
        "inputs": inputs,
        "readiness": None if inputs or is_total else deepcopy(readiness_of(fitted)),
    }


def _as_sum(quick_fit: dict[str, Any]) -> dict[str, Any]:
    """A total has no committee. A quick fit to its rows tells its seasons, but never forecasts."""
    member = {"name": "sum of its series", "kind": "sum", "weight": 1.0}
    stage = {
        "stage": "total",
        "choice": "the sum of its series' forecasts",
        "reason": "a total is never trained, so that it always adds up",
        "figures": {},
    }
    return dict.fromkeys(quick_fit) | {
        "horizon": quick_fit["horizon"],
        "seasons": quick_fit["seasons"],
        "weight_by_kind": {"sum": 1.0},
        "members": [member | {"bias": None, "variance": None}],
        "stages": [stage],
    }


def _is_plant(fitted: FittedSeries) -> bool:
    """A series with only `inputs` is a plant unless it has seasons, text or daily rows."""
    roles, calendar = fitted.batch.roles, fitted.series.calendar
    if roles.controls or len(roles.targets) > 1 or len(fitted.series.records) > 1:
        return True
    by_date = calendar and calendar.dated and calendar.frequency.unit != "clock"
    return not (by_date or fitted.batch.seasons or fitted.shared or roles.categories)
