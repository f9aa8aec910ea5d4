"""What a controller carries from one call of `control` to the next, and its form as text.

The text is base64 of a format number, the plant's fingerprint, the numbers and a checksum. The
checksum shows damage, not who wrote it, so the numbers are checked as well.
"""

import base64
import binascii
import hashlib
import math
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.control.free_run import FreeRun
from quorumcast.control.monitor.monitor import RETURN_ROWS, Fallback, PlantMonitor
from quorumcast.control.monitor.sensors import Sensor
from quorumcast.control.monitor.valves import Valve
from quorumcast.control.mpc.design import ControllerDesign
from quorumcast.errors import InvalidOption

FORMAT = b"\x01"
CHECKSUM_BYTES = 8
MATCHED_ROWS = 8  # At least this many rows are kept, to recognise them if they are sent again.
MAX_COUNT = 2.0**53  # No count of rows comes near this.
MAX_SIZE = 1e150  # A number beyond this could overflow when it is squared.


@dataclass(kw_only=True)
class Memory:
    """All that a controller remembers after some row. A reply's `state` holds it as text.

    rows: (n_kept, n_columns), the newest rows as they were sent, and NaN before the first
    tick: the newest row's place on the model's calendar, or NaN if it had no time
    moves: (n_steps, n_controls), the plan that was made at that row
    """

    monitor: PlantMonitor
    free_run: FreeRun
    rows: Floats
    tick: float
    moves: Floats

    @classmethod
    def blank(cls, controller: ControllerDesign, free_run: FreeRun, controls: Floats) -> "Memory":
        """Make the memory before the first row, with the `controls` as they stand."""
        kept = max(free_run.depth + 1, controller.min_rows, MATCHED_ROWS)
        return cls(
            monitor=PlantMonitor.start(controller.thresholds, controls),
            free_run=free_run,
            rows=np.full((kept, len(controller.plant.scale)), np.nan),
            tick=math.nan,
            moves=controls[None],
        )

    def to_text(self) -> str:
        """Encode the memory as the `state` of a reply."""
        scalars = [self.tick, self.monitor.rows]
        for part in self._records():
            scalars += _READERS[type(part)](part)
        numbers = np.concatenate([scalars, self.rows, *self._arrays(), self.moves], axis=None)
        fingerprint = self.monitor.thresholds.observer.plant.fingerprint
        content = FORMAT + fingerprint + numbers.astype("<f8").tobytes()
        return base64.urlsafe_b64encode(content + _checksum(content)).decode()

    def load(self, text: str) -> None:
        """Fill a blank memory from the `state` of a reply. Refuses one that is not this plant's."""
        numbers = _numbers(text, self.monitor.thresholds.observer.plant.fingerprint)
        try:
            with np.errstate(all="raise", under="ignore"):
                self._fill(numbers)
        except (ValueError, ArithmeticError, StopIteration):
            raise _damaged() from None

    def _fill(self, numbers: Floats) -> None:
        monitor, records = self.monitor, self._records()
        at = 2 + sum(len(_FIELDS[type(part)]) for part in records)
        scalars = iter(numbers[:at].tolist())
        self.tick, monitor.rows = next(scalars), _count(next(scalars))
        for part in records:
            for name, is_count in _FIELDS[type(part)]:
                setattr(part, name, _count(next(scalars)) if is_count else next(scalars))
        estimates = numbers[at + self.rows.size :]
        for array in (self.rows, *self._arrays()):
            array[:] = numbers[at : at + array.size].reshape(array.shape)
            at += array.size
        self.moves = numbers[at:].reshape(-1, len(monitor.valves))
        whole = len(self.moves) and monitor.rows == len(monitor.recent)
        timely = all(own.returning_rows <= RETURN_ROWS for own in monitor.fallbacks)
        if not (whole and timely and np.abs(estimates).max() < MAX_SIZE):
            raise ValueError("the numbers do not fit each other")

    def _records(self) -> list[Any]:
        return [*self.monitor.sensors, *self.monitor.fallbacks, *self.monitor.valves]

    def _arrays(self) -> list[Floats]:
        own = self.monitor
        arrays = [own.recent, own.states, own.covariance, own.safe, own.outputs]
        return arrays + [array for belief in self.free_run.beliefs.values() for array in belief]


def _numbers(text: str, fingerprint: bytes) -> Floats:
    try:
        blob = base64.b64decode(text, altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise _damaged() from None
    content, head = blob[:-CHECKSUM_BYTES], FORMAT + fingerprint
    if _checksum(content) != blob[-CHECKSUM_BYTES:] or (len(content) - len(head)) % 8:
        raise _damaged()
    if not content.startswith(head):
        raise InvalidOption(
            "state: it comes from another model, version or series; leave it out, and send a whole "
            "`history` to begin again"
        )
    return np.frombuffer(content, "<f8", offset=len(head))


def _damaged() -> InvalidOption:
    return InvalidOption(
        "state: it is damaged; send it exactly as the last reply gave it, or leave it out and send "
        "a whole `history`"
    )


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=CHECKSUM_BYTES).digest()


def _count(value: float) -> int:
    if not 0 <= value < MAX_COUNT:
        raise ValueError("not a count")
    return int(value)


# The fields of each record of numbers, each with whether it is a count.
_FIELDS = {
    kind: [(own.name, own.type is int) for own in fields(kind)]
    for kind in (Sensor, Fallback, Valve)
}
_READERS = {kind: attrgetter(*(name for name, _ in own)) for kind, own in _FIELDS.items()}
