"""What the cleaning of a history found, for a notice to name."""

from typing import Literal, NamedTuple

import numpy as np

from quorumcast.committee.cleaning.cleaner import Cleaned


class Finding(NamedTuple):
    """Rows from `first` to `last`, counted back from the history's last row as −1."""

    code: Literal["set_aside", "level_shift", "launch", "ended"]
    first: int
    last: int


def findings(cleaned: Cleaned, skipped: int) -> list[tuple[Finding, ...]]:
    """For each series. `skipped` rows without a target follow those that were read."""
    found: list[tuple[Finding, ...]] = [()] * len(cleaned.odd)
    end, launched = cleaned.rows.end + skipped, cleaned.launch > cleaned.rows.starts
    for series in np.flatnonzero(cleaned.odd.any(axis=1) | launched | (cleaned.step > 0)).tolist():
        edges = (
            np.flatnonzero(np.diff(cleaned.odd[series], prepend=False, append=False)) - end
        ).tolist()
        own = [
            Finding("set_aside", first, stop - 1)
            for first, stop in zip(edges[::2], edges[1::2], strict=True)
        ]
        if cleaned.ended[series]:
            own[-1] = own[-1]._replace(code="ended")
        if launched[series]:
            own.append(
                Finding(
                    "launch",
                    int(cleaned.rows.starts[series]) - end,
                    int(cleaned.launch[series]) - 1 - end,
                )
            )
        if step := int(cleaned.step[series]):
            own.append(Finding("level_shift", step - end, -1))
        found[series] = tuple(own)
    return found
