"""Whether a log moved each input and control enough to show what it does."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.gaps import columns_of, fill, observed_span

BINS = 10  # A driver's range is cut into so many levels, and a clear change crosses one of them.
MIN_LEVELS, FEWEST_CHANGES = 3, 10  # With fewer of either, a driver is weakly excited.
LAGS = 8  # This is the highest order of excitation that is looked for.
FAINT = 1e-6  # A direction with less than this share of the largest variance adds no order.
# So many lags of the other columns must leave this share of a driver's movement unexplained.
SHARED_LAGS, LEAST_OWN_SHARE = 3, 0.02
ROUNDING = 1e-12  # A standardised variance below this is only rounding.
MOST_ROWS = 5_000  # More rows would hardly change these figures.
# A control was under feedback if its surprises go with a target's by this correlation, and by so
# many standard errors.
FEEDBACK, FEEDBACK_ERRORS = 0.2, 5.0
BUSY = 0.5  # A control under feedback moves in more than this share of the rows.
SPARSE = 0.2  # A control with a larger share of empty cells was stored only now and then.


class LaggedLog(NamedTuple):
    """A plant's training rows, arranged for the tests of excitation.

    values: (n_rows, n_columns), with the gaps filled
    lagged: (n_some_rows, LAGS, n_columns), standardised
    """

    roles: Roles
    values: Floats
    lagged: Floats

    @classmethod
    def of(cls, records: Sequence[Record], roles: Roles) -> "LaggedLog":
        """Arrange the rows of all `records`."""
        parts = [columns_of(record, roles)[observed_span(record)] for record in records]
        typical = np.nanmean(np.concatenate(parts), axis=0)
        values = np.concatenate([fill(part, 1, typical) for part in parts])
        age = np.concatenate([np.arange(len(part)) for part in parts])
        rows = np.flatnonzero(age >= min(LAGS - 1, age.max() - 1))
        rows = rows[:: -(-len(rows) // MOST_ROWS)]
        spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        lagged = values[np.maximum(rows[:, None] - np.arange(LAGS), 0)]
        return cls(roles, values, (lagged - values.mean(axis=0)) / spread)


def excitation(log: LaggedLog, warnings: list[Notice]) -> dict[str, dict[str, Any]]:
    """Measure how much each known driver moved, and add a warning where that was too little.

    The figures of each are:
    levels: the tenths of its range that it visited
    changes: its moves of more than a tenth of that range
    order: of persistent excitation, up to `LAGS`. One sine has 2.
    own_share: of its new movement, what the other drivers and the measurements do not explain
    """
    roles, lagged, report = log.roles, log.lagged, {}
    recent = lagged[:, : SHARED_LAGS + 1].reshape(len(lagged), -1)
    covariance = np.cov(recent.T)
    for column, name in enumerate(roles.known, start=len(roles.forecast)):
        values = log.values[:, column]
        strengths = np.linalg.eigvalsh(np.cov(lagged[:, :, column].T))
        report[name] = {
            "range": (values.min(), values.max()),
            "levels": np.count_nonzero(
                np.histogram((values - values[0]) / (np.ptp(values) or 1), BINS)[0]
            ),
            "changes": _count_changes(values),
            "order": np.count_nonzero(strengths > FAINT * strengths[-1]),
            "own_share": _own_share(covariance, column, log),
        }
        if lacks := list(_shortcomings(report[name], name in roles.controls)):
            warnings.append(Notice("weak_excitation", f"{name!r} {'; it '.join(lacks)}"))
    return report


def _count_changes(values: Floats) -> int:
    """Turns and plateaus count, so that neither a slow sweep nor sensor noise is many changes."""
    least, count, anchor = np.ptp(values) / BINS, 0, values[0]
    heading, moved_at = 0.0, 0
    for row, value in enumerate(values.tolist()):
        if abs(value - anchor) > least:
            direction = np.sign(value - anchor)
            count += direction != heading or row > moved_at + 1
            anchor, heading, moved_at = value, direction, row
    return int(count)


def _own_share(covariance: Floats, column: int, log: LaggedLog) -> float:
    """`covariance` runs over (lag, column)."""
    roles = log.roles
    lags, columns = np.divmod(np.arange(len(covariance)), len(roles.columns))
    own = (columns == column) & (lags > 0)
    # An input acts on the targets of its own row, so those cannot have caused it.
    effects = (
        (lags == 0) & (columns < len(roles.forecast)) & (roles.columns[column] in roles.inputs)
    )
    others = (columns != column) & ~effects

    def unexplained(by: Any) -> float:
        links = covariance[by, column]
        slopes = np.linalg.lstsq(covariance[np.ix_(by, by)], links)[0]
        return max(float(covariance[column, column] - links @ slopes), 0)

    return min(unexplained(own | others) / max(unexplained(own), ROUNDING), 1)


def _shortcomings(figures: dict[str, Any], is_control: bool) -> Iterator[str]:
    """A control may be a switch. If it is not, `control` says so when it plans between levels."""
    if not figures["changes"]:
        yield "never changed"
        return
    if figures["changes"] < FEWEST_CHANGES:
        yield f"has too few clear changes: {figures['changes']}, where {FEWEST_CHANGES} would do"
    if figures["levels"] < MIN_LEVELS and not is_control:
        yield "took only two levels, which shows nothing of what lies between"
    if figures["order"] <= 2:
        yield "holds a single frequency"
    elif figures["own_share"] < LEAST_OWN_SHARE:
        yield "follows the other columns, as under feedback, so its own effect is hard to tell"


def misleading_to_lags(log: LaggedLog, records: Sequence[Record]) -> Iterator[Notice]:
    """Yield a warning for each trait of the log that gives lag networks a wrong gain."""
    roles, past = log.roles, log.lagged[:, 1:].reshape(len(log.lagged), -1)
    surprises = log.lagged[:, 0] - past @ np.linalg.lstsq(past, log.lagged[:, 0])[0]
    signs = np.sign(surprises - np.median(surprises, axis=0))
    links = np.abs(signs.T @ signs[:, : len(roles.targets)]).max(axis=1) / len(signs)
    remedy = "train again, with no season and the default method, for a state-space member"
    for at, name in enumerate(roles.controls):
        own = log.lagged[:, :2, at - len(roles.controls)]
        busy = np.mean(own[:, 0] != own[:, 1]) > BUSY
        if busy and links[at - len(roles.controls)] > max(
            FEEDBACK, FEEDBACK_ERRORS / len(signs) ** 0.5
        ):
            message = f"{name!r} was under feedback, which misleads lag networks: {remedy}"
            yield Notice("logged_under_feedback", message)
        stored = np.hstack([each.x[:, len(roles.inputs) + at] for each in records])
        if np.isnan(stored).mean() > SPARSE:
            message = (
                f"{name!r} was stored only now and then, and may have been interpolated: {remedy}"
            )
            yield Notice("sparse_control", message)
