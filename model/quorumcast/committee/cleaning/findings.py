"""What the cleaning of a history found, as a list for each series."""

from typing import Literal, NamedTuple

import numpy as np

from quorumcast.committee.cleaning.cleaner import Cleaned


class Finding(NamedTuple):
    """Something unusual in the rows from `first` to `last`, where the history's last row is −1.

    size: of a level shift, on the cleaner's scale
    """

    code: Literal["set_aside", "level_shift", "launch", "ended"]
    first: int
    last: int
    size: float = 0.0


Findings = list[tuple[Finding, ...]]  # for each series


def findings(cleaned: Cleaned, skipped: int) -> Findings:
    """List each series' findings. `skipped` rows without a target follow those that were read."""
    found: Findings = [()] * len(cleaned.odd)
    lifecycle, starts, end = cleaned.lifecycle, cleaned.rows.starts, cleaned.rows.end + skipped
    for series in np.flatnonzero(cleaned.odd.any(axis=1)).tolist():
        # A closed or missing row in the midst of a stretch does not part it.
        rows = np.flatnonzero(cleaned.odd[series] | cleaned.kept[series])
        edges = np.flatnonzero(np.diff(cleaned.odd[series, rows], prepend=False, append=False))
        firsts, lasts = (rows[edges[::2]] - end).tolist(), (rows[edges[1::2] - 1] - end).tolist()
        own = [Finding("set_aside", *span) for span in zip(firsts, lasts, strict=True)]
        if lifecycle.ended[series]:
            own[-1] = own[-1]._replace(code="ended")
        found[series] = tuple(own)
    launched = lifecycle.out[np.arange(len(starts)), starts] & (lifecycle.launch > starts)
    for series in np.flatnonzero(launched).tolist():
        first, last = int(starts[series]) - end, int(lifecycle.launch[series]) - 1 - end
        found[series] += (Finding("launch", first, last),)
    for series, row, size in cleaned.steps:
        found[series] += (Finding("level_shift", row - end, -1, size),)
    return found
