"""The report on a model's fitness for control, which a fit with `controls` stores."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record
from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import LEVEL_DIGITS, plain
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.control.mpc.trial import trial
from quorumcast.control.options import TrialOptions
from quorumcast.control.plant.plant import plant_of
from quorumcast.control.plant.replicas import obstacle, replicas_of
from quorumcast.control.readiness.excitation import LaggedLog, excitation, misleading_to_lags
from quorumcast.control.readiness.responses import operating_points
from quorumcast.control.results import Trial
from quorumcast.data.table import TooLarge, listing
from quorumcast.forecasting.fitted import FittedSeries

POOR_ERROR = 0.5  # A free run is poor from this share of its target's standard deviation on.
TOLERATED = (0.5, 2.0)  # The loop must be stable between these factors on the plant's gain.
SHOWN_ROWS = 120  # The report keeps at most so many rows of each trajectory.
# A horizon must outlast the dead time by this share of it, for the first move to show in it.
BEYOND_DEAD_TIME = 0.2

Report = dict[str, Any]


def readiness_of(fitted: FittedSeries) -> Report | None:
    """Return the series' stored readiness report, or else make one now."""
    committee = fitted.committee
    if committee.diagnostics.readiness is not None:
        return committee.diagnostics.readiness
    controlled = committee.roles.controls and not obstacle(committee)
    kept = plant_of(committee, "describe").reports if controlled else []
    if not kept:
        kept.append(readiness(committee, fitted.series.until(fitted.trained_length).records))
    return kept[0]


def readiness(committee: Committee, records: Sequence[Record]) -> Report | None:
    """Make the report on a committee and its training `records`; None if nothing drives it."""
    if not committee.roles.known:
        return None
    if reason := obstacle(committee):
        message = f"the model is no state-space map: {reason}"
        return {"ready": False, "warnings": [{"code": "no_state_space", "message": message}]}
    groups, log = replicas_of(committee, "describe"), LaggedLog.of(records, committee.roles)
    warnings: list[Notice] = []
    points = operating_points(committee, groups, warnings)
    report: Report = {
        "free_run_error": _free_run_error(committee, points[1]["largest_pole"], warnings),
        "operating_points": points,
        "excitation": excitation(log, warnings),
    }
    if committee.roles.controls:
        if isinstance(groups[0].group, LagMembers):
            warnings += misleading_to_lags(log, records)
        report["trial"] = _trial(committee, points[1], warnings)
    listed = [{"code": warning.code, "message": warning.message} for warning in warnings]
    return {"ready": not warnings, "warnings": listed, **plain(report, LEVEL_DIGITS)}


def _free_run_error(committee: Committee, pole: float, warnings: list[Notice]) -> Report:
    """From the fit's held-out forecasts: the committee's by step, and its members' overall."""
    targets, squared = committee.roles.targets, committee.diagnostics.error[0]
    # Any error grows without end in the free run of an unstable plant: it is judged until doubled.
    steps = (
        np.clip(np.log(2) / np.log(pole), 1, committee.horizon) if pole > 1 else committee.horizon
    )
    for name, worst in zip(targets, np.sqrt(squared[: int(steps)].max(axis=0)), strict=True):
        if not worst < POOR_ERROR:
            message = (
                f"the held-out error of {name!r} reaches {worst:.0%} of its standard deviation "
                "within the horizon: log more or larger steps, or name what else moves it"
            )
            warnings.append(Notice("poor_free_run", message))
    bias, variance = committee.diagnostics.members[0].swapaxes(0, 1)
    weights = np.abs(committee.ensemble.weights[0, :, 0])
    rmse = np.average(np.sqrt(np.abs(bias**2 + variance)), axis=0, weights=weights)
    return {
        "relative": np.sqrt(squared.mean(axis=1)),
        "by_target": dict(zip(targets, np.sqrt(squared).T, strict=True)),
        "rmse": dict(zip(targets, rmse, strict=True)),
    }


def _trial(committee: Committee, middle: Report, warnings: list[Notice]) -> Report | None:
    """The trial of the controller that `control` and `export` give by default."""
    try:
        result = trial(committee, TrialOptions.model_construct())
    except TooLarge as error:
        warnings.append(Notice("too_large", str(error)))
        return None
    warnings += list(_short_horizon(committee, middle)) or _faults(result)
    stride = -(-2 * result.load_step // SHOWN_ROWS)
    report: Report = asdict(result) | {"stride": stride}
    for case in report["cases"]:
        case["trajectory"] = {name: own[::stride] for name, own in case["trajectory"].items()}
    return report


def _short_horizon(committee: Committee, middle: Report) -> Iterator[Notice]:
    for name in committee.roles.controls:
        rows = min(own["dead_time"] for own in middle["responses"] if own["from"] == name)
        if committee.horizon <= (1 + BEYOND_DEAD_TIME) * rows:
            message = (
                f"{name!r} takes {rows} rows to act, and the horizon is {committee.horizon}: "
                "train with a horizon that covers the dead time and the settling time"
            )
            yield Notice("horizon_too_short", message)


def _faults(result: Trial) -> list[Notice]:
    low, high = result.margins["gain"]
    if low == high:
        message = (
            "no tuning holds even the model itself, as when the horizon ends within an inverse "
            "response or the controls cannot move every target: train with a longer horizon"
        )
        return [Notice("horizon_too_short", message)]
    if low > TOLERATED[0] or high < TOLERATED[1]:
        message = (
            f"the best tuning is stable only from {low:.2g} to {high:.2g} times the model's gain, "
            "short of half to twice"
        )
        return [Notice("small_margin", message)]
    failed = [case for case in result.cases if not case["settles"]]
    targets = {
        name for case in failed for name, own in case["targets"].items() if not own["settles"]
    }
    names = listing([case["name"] for case in failed])
    message = f"in the trial, {listing(sorted(targets))} did not settle with {names}"
    return [Notice("trial_failed", message)] if failed else []
