"""`simulate`: the model's free run under given inputs and controls."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.committee import Committee
from quorumcast.committee.history import Start
from quorumcast.committee.members.protocol import Cells
from quorumcast.control.plant.response import Response, run_batch
from quorumcast.control.results import Jacobian, Simulation
from quorumcast.data.series import tagged
from quorumcast.data.table import Data, TooLarge, listing
from quorumcast.errors import InvalidData, InvalidOption, Unsupported
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import by_target, key_columns

MAX_STEPS = 200_000  # This limits the steps of all candidates together.
MAX_CANDIDATES = 1_000
MAX_UNMEASURED = 100  # A history may end with at most so many rows without a target.
MAX_JACOBIAN = 4_000_000  # So many entries hold 2,000 steps of one input and one output.


def simulate(
    subject: Subject, future: "Data | None", candidates: "Sequence[Data] | None", jacobian: bool
) -> Simulation:
    """Run for as many steps as `future`, or each of the `candidates`, has rows."""
    committee, series = subject.fitted.committee, subject.series
    roles = committee.roles
    if not roles.known:
        raise Unsupported("the model has no `inputs` or `controls` to simulate: use `forecast`")
    futures = _futures(subject, future, candidates)
    count, steps, _ = futures.shape
    if jacobian:
        _check_jacobian_size(count, steps, roles)
    notices = list(subject.notices)
    start = _start(committee, subject.record, futures, notices)
    values = np.repeat(start.rows.values, count, axis=0)
    values = np.concatenate([values[:, :-2], np.repeat(values[:, -1:], steps, axis=1)], axis=1)
    values[:, -steps:, -len(roles.known) :] = futures
    points = run_batch(committee.ensemble, values, start.rows.end)[:, start.skipped :]
    notices += forecast_out_of_range(committee, points.reshape(-1, len(roles.targets)))

    keys = key_columns([series], roles.targets, steps)
    table = {name: cells * count for name, cells in keys.items()}
    table["yhat"] = [value for run in by_target(points) for value in run]
    if candidates is not None:
        table = {"candidate": np.arange(count).repeat(points[0].size).tolist()} | table
    blocks = None
    if jacobian:
        blocks = _jacobian(committee, values, start, 0 if candidates is None else slice(None))
    return Simulation(table, tuple(tagged(dict.fromkeys(notices), series.id)), jacobian=blocks)


def _futures(
    subject: Subject, future: "Data | None", candidates: "Sequence[Data] | None"
) -> Floats:
    """Read the known drivers of each candidate: (n_candidates, n_steps, n_known)."""
    if candidates is None:
        futures = [subject.future(future)]
        _check_steps(len(futures[0]))
        return np.array(futures)
    if future is not None:
        raise InvalidOption("give `future` or `candidates`, not both")
    if not 1 <= len(candidates) <= MAX_CANDIDATES:
        raise InvalidOption(f"candidates: give 1 to {MAX_CANDIDATES:,}, not {len(candidates):,}")
    futures = []
    for index, table in enumerate(candidates):
        try:
            futures.append(subject.future(table))
        except InvalidData as error:
            raise InvalidData(f"candidate {index}: {error}") from None
        if len(futures[-1]) != len(futures[0]):
            raise InvalidData(
                f"candidate {index} has {len(futures[-1])} rows and candidate 0 has "
                f"{len(futures[0])}: they must be equally long"
            )
        _check_steps(len(candidates) * len(futures[0]))
    return np.array(futures)


def _check_steps(steps: int) -> None:
    if steps > MAX_STEPS:
        raise TooLarge(f"the simulation has {steps:,} steps in all; the limit is {MAX_STEPS:,}")


def _check_jacobian_size(count: int, steps: int, roles: Roles) -> None:
    per_step = count * len(roles.forecast) * len(roles.known)
    if per_step * steps**2 > MAX_JACOBIAN:
        raise TooLarge(
            f"the Jacobian of {steps:,} steps has {per_step * steps**2:,} entries and the limit is "
            f"{MAX_JACOBIAN:,}: ask for at most {int((MAX_JACOBIAN / per_step) ** 0.5):,} steps"
        )


def _start(committee: Committee, history: Record, futures: Floats, notices: list[Notice]) -> Start:
    """The history and two rows ahead, which hold the extremes of all the `futures`."""
    _check_unmeasured(history)
    controls = slice(len(committee.roles.inputs), len(committee.roles.known))
    if held := list(compress(committee.roles.controls, np.isnan(history.x[-1, controls]))):
        message = (
            f"the last row of history has no {listing(held)}, which acts on step 1: "
            "the value before it was held"
        )
        notices.append(Notice("control_held", message))
    extremes = np.array([futures.min(axis=(0, 1)), futures.max(axis=(0, 1))])
    start = committee.history_spec.start_one(history, extremes)
    notices += start.notices[0]
    return start


def _check_unmeasured(history: Record) -> None:
    """Refuse a history whose measurements ended long ago. Shorter gaps are run through."""
    if len(history.y) > MAX_UNMEASURED and np.isnan(history.y[-MAX_UNMEASURED - 1 :]).all():
        raise InvalidData(f"over {MAX_UNMEASURED} rows at the end of the history have no target")


def forecast_out_of_range(committee: Committee, point: Floats) -> list[Notice]:
    """Return a notice for each target that the forecast (n_steps, n_targets) takes out of range."""
    extremes = committee.history_spec.ranges[0].copy()
    extremes[:, : point.shape[1]] = point.min(axis=0), point.max(axis=0)
    return [
        Notice(notice.code, f"the forecast of {notice.message}")
        for notice in committee.history_spec.out_of_range(extremes[None])[0]
    ]


def _jacobian(committee: Committee, values: Floats, start: Start, keep: int | slice) -> Jacobian:
    roles = committee.roles
    steps = values.shape[1] - start.rows.end - start.skipped
    cells = Cells(np.arange(len(roles.forecast), len(roles.columns)), start.skipped, steps)
    runs = (Response(committee.ensemble, own, start.rows.end) for own in values)
    slopes = np.array([run.jacobian(cells)[start.skipped :] for run in runs])
    if not np.isfinite(slopes).all():
        raise Unsupported(
            "the model is unstable along this run, and its Jacobian overflows: ask for fewer steps"
        )
    return {
        target: {name: slopes[keep, :, row, :, column] for column, name in enumerate(roles.known)}
        for row, target in enumerate(roles.targets)
    }
