"""A committee as JSON and one flat array, and back. Only the listed classes can be rebuilt."""

from dataclasses import dataclass, fields
from math import prod
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.calibration import Calibration
from quorumcast.committee.combiner import CombiningNetwork
from quorumcast.committee.committee import Committee
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import HistorySpec
from quorumcast.committee.members.lags.embedding import Embedding
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Topology
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.committee.transforms import Transform
from quorumcast.committee.width_model import WidthModel
from quorumcast.errors import InvalidModelFile
from quorumcast.notices import Notice
from quorumcast.records import Roles

_STORED = {
    "HistorySpec": "Intake",
    "Ensemble": "Panel",
    "WidthModel": "StateModel",
    "history_spec": "intake",
    "ensemble": "panel",
}
# These names and their fields are the stored format: a change needs a new format version.
CLASSES: dict[str, Any] = {
    _STORED.get(kind.__name__, kind.__name__): kind
    for kind in (
        Calibration,
        CombiningNetwork,
        Committee,
        Embedding,
        HistorySpec,
        LagMembers,
        Notice,
        Ensemble,
        Roles,
        Smoothers,
        WidthModel,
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
        own = {_STORED.get(name, name): _encode(getattr(value, name), arrays) for name in names}
        return {"is": _STORED.get(type(value).__name__, type(value).__name__)} | own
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
            return kind(
                **{
                    name: self.decode(value[_STORED.get(name, name)])
                    for name in FIELDS[kind]
                    if name != "categories" or name in value
                }
            )
        if not isinstance(value, list):
            return value
        if value[0] == "array":
            start, self.used = self.used, self.used + prod(value[2:])
            return self.numbers[start : self.used].reshape(value[2:]).astype(TYPES[value[1]])
        return tuple(map(self.decode, value[1:])) if value[0] == "tuple" else value[1]
