"""Whether a log moved each input and control enough to show what it does."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.fitting.prepare.training_set import TrainingSet
from quorumcast.notices import Notice

BINS, FEWEST_LEVELS, FEWEST_CHANGES = 10, 3, 10
LAGS = 8  # the highest order of excitation that is looked for
FAINT = 1e-6  # of the strongest direction's variance
SHARED_LAGS, LEAST_OWN_SHARE = 3, 0.02
MOST_ROWS = 5_000


def excitation(training: TrainingSet, warnings: list[Notice]) -> dict[str, dict[str, Any]]:
    """For each known driver:

    levels: the tenths of its range that it visited
    changes: its moves of more than a tenth of that range
    order: of persistent excitation, up to `LAGS`. One sine has 2.
    own_share: of its new movement, what the other drivers and the measurements do not explain
    """
    roles, report = training.roles, {}
    spread = np.where(np.ptp(training.values, axis=0) > 0, training.values.std(axis=0), np.inf)
    standard = (training.values - training.values.mean(axis=0)) / spread
    rows = training.origins(min(LAGS - 1, int(training.age.max())), MOST_ROWS)
    lagged = standard[rows[:, None] - np.arange(LAGS)]
    recent = lagged[:, : SHARED_LAGS + 1].reshape(len(rows), -1)
    covariance = np.cov(recent.T)
    for column, name in enumerate(roles.known, start=len(roles.forecast)):
        values = training.values[:, column]
        strengths = np.linalg.eigvalsh(np.cov(lagged[:, :, column].T))
        report[name] = {
            "range": (values.min(), values.max()),
            "levels": np.count_nonzero(np.histogram(standard[:, column], BINS)[0]),
            "changes": _count_changes(values),
            "order": np.count_nonzero(strengths > FAINT * strengths[-1]),
            "own_share": _own_share(covariance, column, training),
        }
        if lacks := list(_shortcomings(report[name])):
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


def _own_share(covariance: Floats, column: int, training: TrainingSet) -> float:
    """`covariance` runs over (lag, column)."""
    roles = training.roles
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

    return min(unexplained(own | others) / max(unexplained(own), 1e-12), 1)


def _shortcomings(figures: dict[str, Any]) -> Iterator[str]:
    if not figures["changes"]:
        yield "never changed"
        return
    if figures["changes"] < FEWEST_CHANGES:
        yield f"has too few clear changes: {figures['changes']}, where {FEWEST_CHANGES} would do"
    if figures["levels"] < FEWEST_LEVELS:
        yield "took only two levels, which shows nothing of what lies between"
    if figures["order"] <= 2:
        yield "holds a single frequency"
    elif figures["own_share"] < LEAST_OWN_SHARE:
        yield "follows the other columns, as under feedback, so its own effect is hard to tell"
