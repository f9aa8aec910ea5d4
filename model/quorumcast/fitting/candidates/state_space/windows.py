"""A log cut into overlapping windows, so that a network runs through all of it in few steps."""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.fitting.candidates.state_space.polynomials import filtered

SCORED = 4  # A window has this many rows that score for each row that leads up to them.
UNSCORED = 3  # After a record's start and its dead time, this many more rows do not score.

Whitening = list[tuple[Floats, Floats]]  # for each output, a filter's numerator and denominator


@dataclass(frozen=True, kw_only=True)
class OverlappingWindows:
    """A log's rows, arranged as windows side by side.

    Each but a record's first starts with rows of the one before, for derivatives to build up.

    rows: (n_steps, n_windows), of the log. Beyond its record, a window repeats the last row.
    own: where a row is the window's own. scored: (n_steps, n_windows, n_outputs).
    latest: shaped like `scored`, the step of the last measurement
    age: (n_rows,), the earlier rows of the same record
    """

    age: Ints
    rows: Ints
    own: Bools
    scored: Bools
    latest: Ints
    taps: Floats
    outputs: Floats
    whitening: Whitening

    @classmethod
    def of(
        cls, taps: Floats, outputs: Floats, seen: Bools, age: Ints, lead: int, depth: int
    ) -> "OverlappingWindows":
        """Cut a log into windows that overlap by `lead` rows.

        taps, outputs, seen: each with the log's rows first
        depth: the longest lag of a tap
        """
        starts = np.flatnonzero(age == 0)
        ends, longest = np.append(starts[1:], len(age)), int(age.max()) + 1
        lead = min(lead, longest - 1)
        length = -(-(longest - lead) // max(round((longest - lead) / (SCORED * lead)), 1))
        spans = [
            (at, end)
            for start, end in zip(starts, ends, strict=True)
            for at in range(start, max(end - lead, start + 1), length)
        ]
        (first, high), steps = np.array(spans).T, np.arange(lead + length)[:, None]
        rows = np.minimum(first + steps, high - 1)
        own = ((steps >= lead) | (age[first] == 0)) & (first + steps < high)
        settled = own & (age[rows] >= depth + UNSCORED)
        measured = seen[rows] * np.arange(len(rows))[:, None, None]
        return cls(
            age=age,
            rows=rows,
            own=own,
            scored=seen[rows] & settled[..., None],
            latest=np.maximum.accumulate(measured),
            taps=taps[rows],
            outputs=outputs[rows],
            whitening=[],
        )

    def whitened(self, signals: Floats) -> Floats:
        """Whiten errors, or their derivatives, in place.

        signals: (n_steps, n_networks, n_windows, n_outputs, …)
        """
        for output, (numerator, denominator) in enumerate(self.whitening):
            own, latest = signals[:, :, :, output], self.latest[..., output]
            if len(denominator) > 1 or len(numerator) > 1:
                if (np.diff(latest, axis=0) == 0).any():
                    own = own[latest, :, np.arange(latest.shape[1])].swapaxes(1, 2)
                signals[:, :, :, output] = filtered(numerator, denominator, own, axis=0)
            else:
                own *= numerator[0]
        return signals
