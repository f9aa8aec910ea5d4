"""What a model says about one of its series."""

from copy import deepcopy
from typing import Any

from quorumcast.committee.description import describe_committee
from quorumcast.control.readiness.report import readiness_of
from quorumcast.forecasting.fitted import FittedSeries


def describe_series(fitted: FittedSeries) -> dict[str, Any]:
    """The series' extent, and what its committee decided and why."""
    series = fitted.series
    return series.extent() | {
        "appended_rows": series.length - fitted.trained_length,
        "experiments": len(series.records),
        "committee": describe_committee(fitted.committee),
        "shared_weight": fitted.seat,
        "readiness": deepcopy(readiness_of(fitted)),
    }
