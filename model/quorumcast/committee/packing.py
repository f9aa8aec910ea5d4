"""A committee as JSON and one flat array, and back. Only the listed classes can be rebuilt."""

from dataclasses import dataclass, fields
from math import prod
from typing import Any

import numpy as np

from quorumcast.committee.combining_network import CombiningNetwork
from quorumcast.committee.committee import Committee
from quorumcast.committee.embedding import Embedding
from quorumcast.committee.history import Intake
from quorumcast.committee.intervals import Calibration
from quorumcast.committee.lag_members import LagMembers
from quorumcast.committee.network import Topology
from quorumcast.committee.panel import Panel
from quorumcast.committee.smoothers import Smoothers
from quorumcast.committee.state_model import StateModel
from quorumcast.committee.task import Floats, Roles
from quorumcast.committee.transforms import Transform
from quorumcast.errors import InvalidModelFile
from quorumcast.notices import Notice

# These names and their fields are the stored format: a change needs a new format version.
CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Calibration,
        CombiningNetwork,
        Committee,
        Embedding,
        Intake,
        LagMembers,
        Notice,
        Panel,
        Roles,
        Smoothers,
        StateModel,
        Topology,
        Transform,
    )
}
FIELDS = {kind: [field.name for field in fields(kind)] for kind in CLASSES.values()}
TYPES = {"f": np.float64, "i": np.int64}


def pack(committee: Committee) -> tuple[dict[str, Any], Floats]:
    """Arrays go to the flat array in the order that the JSON names them."""
    arrays: list[Floats] = []
    return _encode(committee, arrays), np.concatenate(arrays, dtype=np.float64)


def _encode(value: Any, arrays: list[Floats]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value.ravel())
        return ["array", value.dtype.kind, *value.shape]
    if isinstance(value, tuple):
        return ["tuple", *(_encode(item, arrays) for item in value)]
    if isinstance(value, list):
        return ["json", value]
    if names := FIELDS.get(type(value)):
        own = {name: _encode(getattr(value, name), arrays) for name in names}
        return {"is": type(value).__name__} | own
    return value


def unpack(tree: dict[str, Any], numbers: Floats) -> Committee:
    decoder = _Decoder(numbers)
    try:
        committee = decoder.decode(tree)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise InvalidModelFile(f"a committee is damaged: {error!r}") from error
    if not isinstance(committee, Committee) or decoder.used != len(numbers):
        raise InvalidModelFile("a committee is damaged: its arrays do not match its description")
    return committee


@dataclass
class _Decoder:
    numbers: Floats
    used: int = 0

    def decode(self, value: Any) -> Any:
        if isinstance(value, dict):
            kind = CLASSES[value["is"]]
            return kind(**{name: self.decode(value[name]) for name in FIELDS[kind]})
        if not isinstance(value, list):
            return value
        if value[0] == "array":
            start, self.used = self.used, self.used + prod(value[2:])
            return self.numbers[start : self.used].reshape(value[2:]).astype(TYPES[value[1]])
        return tuple(map(self.decode, value[1:])) if value[0] == "tuple" else value[1]
