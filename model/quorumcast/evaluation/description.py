"""What a model says about its series."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from quorumcast.committee.description import describe_committee
from quorumcast.committee.figures import plain
from quorumcast.control.readiness.report import readiness_of
from quorumcast.evaluation.worth import rank_inputs
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.options.header import Header


def describe_series(fitted: Sequence[FittedSeries], header: Header) -> list[dict[str, Any]]:
    """Each series' extent, and what its committee decided and why.

    A plant has a report on its readiness for control, and any other a ranking of its inputs.
    """
    shops = [each for each in fitted if header.layout.roles.inputs and not _is_plant(each)]
    ranked = rank_inputs(shops, header) if shops else []
    rankings = {each.series.key: own for each, own in zip(shops, ranked, strict=True)}
    return [_describe(each, rankings.get(each.series.key)) for each in fitted]


def _describe(fitted: FittedSeries, inputs: list[dict[str, Any]] | None) -> dict[str, Any]:
    series, shared = fitted.series, fitted.shared
    others = (
        dict(zip(shared.names[1:], shared.weights_of([series])[0, 1:], strict=True))
        if shared
        else {}
    )
    return series.extent() | {
        "appended_rows": series.length - fitted.trained_length,
        "experiments": len(series.records),
        "committee": describe_committee(fitted.committee, others),
        "shared_weight": plain(float(sum(others.values()))),
        "inputs": inputs,
        "readiness": None if inputs else deepcopy(readiness_of(fitted)),
    }


def _is_plant(fitted: FittedSeries) -> bool:
    """With `inputs` alone, it is one unless it has seasons, text, or rows of a day or more."""
    roles, calendar = fitted.batch.roles, fitted.series.calendar
    if roles.controls or len(roles.targets) > 1 or len(fitted.series.records) > 1:
        return True
    by_date = calendar and calendar.dated and calendar.frequency.unit != "clock"
    return not (by_date or fitted.batch.seasons or fitted.shared or roles.categories)
