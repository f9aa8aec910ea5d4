"""Bringing a controller's memory up to the newest row of a `history`, with or without a state."""

import math

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.gaps import columns_of, fill
from quorumcast.control.free_run import FreeRun
from quorumcast.control.memory import Memory
from quorumcast.control.monitor.monitor import HOLD_CHOSEN, FaultPolicy
from quorumcast.control.monitor.sensors import OVERDUE_SAMPLES, Fault
from quorumcast.control.mpc.design import ControllerDesign
from quorumcast.data.table import listing
from quorumcast.errors import InvalidData, SeriesTooShort
from quorumcast.forecasting.subjects import Subject

FAULT_ROWS = 400  # Without a state, this many more rows are read to see how a fault began.
MAX_NEW_ROWS = 10_000  # With a state, a call catches up on at most this many rows.


def catch_up(
    subject: Subject, controller: ControllerDesign, policy: FaultPolicy, state: str | None
) -> tuple[Memory, Floats]:
    """Follow the subject's history. Returns the memory, and the last rows without gaps."""
    roles, record, plant = controller.plant.roles, subject.record, controller.plant
    controls = record.x[:, len(roles.inputs) : len(roles.known)]
    if (given := ~np.isnan(controls[-1])).any():
        raise InvalidData(
            f"the last row of `history` must have null for "
            f"{listing(np.array(roles.controls)[given].tolist())}: it is the newest measurement, "
            "and its controls are the first move"
        )
    rows, tick = columns_of(record, roles), _last_tick(subject)
    if state is None:
        memory, values = _begin(subject, controller, policy, rows)
    else:
        rows[:, -len(roles.controls) :] = controls
        memory = Memory.blank(controller, FreeRun.blank(plant), np.zeros(len(roles.controls)))
        memory.load(state)
        values = _resume(memory, policy, rows, tick)
    memory.tick = tick
    return memory, values


def _last_tick(subject: Subject) -> float:
    series = subject.series
    timed = series.calendar is not None and series.calendar == subject.fitted.series.calendar
    return series.start + len(subject.record.y) - 1 if timed else math.nan


def _begin(
    subject: Subject, controller: ControllerDesign, policy: FaultPolicy, rows: Floats
) -> tuple[Memory, Floats]:
    """Follow the history from as far back as matters. A short one repeats its first cycle."""
    plant, spec = controller.plant, subject.fitted.committee.history_spec
    if (never := np.isnan(rows[-1, plant.controls])).any():
        unknown = np.array(plant.roles.controls)[never].tolist()
        raise InvalidData(f"`history` needs an earlier row with the {listing(unknown)} applied")
    if len(rows) < controller.min_rows:
        raise SeriesTooShort(needed=controller.min_rows, got=len(rows), what="rows of history")
    free_run = FreeRun.blank(plant)
    earlier = np.arange(len(rows) - max(free_run.depth, plant.dynamics.depth + 1), 0) % spec.season
    rows = np.vstack([rows[earlier], rows[-max(controller.rows + FAULT_ROWS, spec.memory) :]])
    read = rows[_first_row(controller, policy, rows) :]
    memory = Memory.blank(controller, free_run, read[0, plant.controls])
    _observe(memory, policy, read)
    _hold_if_never_sound(memory, read)
    kept = rows[-len(memory.rows) :]
    memory.rows[-len(kept) :] = kept
    return memory, _follow_members(memory, policy, rows[-max(spec.memory, len(kept)) :], None)


def _first_row(controller: ControllerDesign, policy: FaultPolicy, rows: Floats) -> int:
    """Find the row from which a call without a state runs the observer.

    The observer needs `controller.rows` before the end, or before a recent stretch that may be a
    fault. In such a stretch a target gave no new value, or a control stood still up to the end, as
    it does when its valve is suspected.
    """
    plant, end = controller.plant, len(rows)
    for target in range(len(plant.noise)):
        valid = np.flatnonzero(_is_valid(rows, policy)[:, target])
        fresh = np.concatenate([[0], valid[1:][np.diff(rows[valid, target]) != 0], [len(rows)]])
        stalled = np.diff(fresh) > OVERDUE_SAMPLES * plant.periods[target]
        end = fresh[:-1][stalled & (fresh[1:] > len(rows) - controller.rows)].min(initial=end)
    for column in rows.T[plant.controls]:
        if (moved := np.flatnonzero(column != column[-1])).size:
            end = min(end, moved[-1] + OVERDUE_SAMPLES)
    return max(int(end) - controller.rows, len(rows) - controller.rows - FAULT_ROWS, 0)


def _hold_if_never_sound(memory: Memory, rows: Floats) -> None:
    """A sensor that never changed gives no good row to go back to.

    The controls then fall back on where they rested longest. Otherwise the moves that showed the
    fault would be kept each time that they leave the history, and would add up.
    """
    monitor = memory.monitor
    for target, fallback in enumerate(monitor.fallbacks):
        sensor = monitor.sensors[target]
        doubted = sensor.fault & Fault.FROZEN or monitor.is_probed(target)
        if doubted and sensor.resolution == math.inf:
            controls = rows[:, len(monitor.sensors) :]
            moved = (controls[1:] != controls[:-1]).any(axis=1)
            ends = np.concatenate([[-1], np.flatnonzero(moved), [len(moved)]])
            longest = ends[:0:-1][np.diff(ends)[::-1].argmax()]
            monitor.safe[:, target] = controls[longest]
            fallback.failed = HOLD_CHOSEN if sensor.fault else 0


def _resume(memory: Memory, policy: FaultPolicy, rows: Floats, tick: float) -> Floats:
    """Follow the rows since the memory's. Controls that are not given were applied as planned."""
    kept, controls = len(memory.rows), slice(len(memory.monitor.sensors), None)
    new = _count_new(memory, rows, tick)
    joined = np.vstack([memory.rows, np.full((new, rows.shape[1]), np.nan)])
    sent = min(new, len(rows))
    joined[len(joined) - sent :] = rows[len(rows) - sent :]
    if new:
        told = rows[-new - 1, controls] if new < len(rows) else np.nan
        joined[kept - 1, controls] = np.where(np.isnan(told), memory.moves[0], told)
        for before, row in zip(joined[kept - 1 :, controls], joined[kept:, controls], strict=False):
            np.copyto(row, before, where=np.isnan(row))
        memory.monitor.apply(joined[kept - 1, controls])
        _observe(memory, policy, joined[kept:])
    memory.rows, memory.moves = joined[-kept:], memory.moves[min(new, len(memory.moves) - 1) :]
    return _follow_members(memory, policy, joined, new)


def _count_new(memory: Memory, rows: Floats, tick: float) -> int:
    """The rows since the memory's newest: by their times, or else by recognising that row."""
    new = tick - memory.tick
    if new != new:
        new = len(rows) - _count_repeated(memory, rows)
    if new < 0:
        raise InvalidData(f"`history` ends {-new:.0f} rows before the row that `state` was made at")
    if new > MAX_NEW_ROWS:
        raise InvalidData(
            f"`history` ends {new:,.0f} rows after `state` was made, and the limit is "
            f"{MAX_NEW_ROWS:,}: leave `state` out to begin again"
        )
    return int(new)


def _count_repeated(memory: Memory, rows: Floats) -> int:
    """The most rows, short of the last, with which the history repeats the memory's newest."""
    readings = len(memory.monitor.sensors)
    for count in range(len(rows) - 1, 0, -1):
        sent = rows[max(count - len(memory.rows), 0) : count]
        known = memory.rows[-len(sent) :]
        # A missing control means that it stayed, and the newest row's were not yet known.
        same = (sent == known) | np.isnan(known) & np.isnan(sent)
        same[:, readings:] |= np.isnan(sent[:, readings:])
        same[-1, readings:] = True
        if same.all():
            return count
    return 0


def _observe(memory: Memory, policy: FaultPolicy, rows: Floats) -> None:
    monitor, readings = memory.monitor, len(memory.monitor.sensors)
    for row in rows.tolist():
        monitor.observe(row[:readings], policy)
        monitor.apply(row[readings:])


def _follow_members(memory: Memory, policy: FaultPolicy, rows: Floats, new: int | None) -> Floats:
    """Bring the committee's own state up to date. Returns the rows without their gaps."""
    plant, values = memory.free_run.plant, rows.copy()
    valid, outputs = _is_valid(rows, policy), plant.dynamics.outputs
    measured = values[:, :outputs]
    if np.count_nonzero(valid) < valid.size:
        values[:, : valid.shape[1]][~valid] = np.nan
        pending = np.cumsum(valid[::-1, :outputs], axis=0)[::-1] == 0
        values[-1, outputs:] = memory.monitor.recent[-1, outputs:]
        values = fill(values, 1, memory.monitor.recent[-1])
        measured = np.where(pending, np.nan, values[:, :outputs])
    memory.free_run.follow(values, measured, new)
    return values


def _is_valid(rows: Floats, policy: FaultPolicy) -> np.ndarray:
    readings = rows[:, : len(policy.low)]
    return np.asarray((readings >= policy.low) & (readings <= policy.high))
