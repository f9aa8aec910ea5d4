"""The seated members as JSON, for a model's description."""

from typing import Any

from quorumcast.arrays import Floats
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.figures import plain
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.records import Roles


def describe_members(ensemble: Ensemble, held_out: Floats, roles: Roles) -> list[dict[str, Any]]:
    """From the heaviest down. The heaviest network comes with its weights, for drawing."""
    seats = [(group, index) for group in ensemble.groups for index in range(len(group.names))]
    weights = ensemble.weights.mean(axis=(1, 2))
    members, drawn = [], False
    for seat in (-weights).argsort(kind="stable"):
        group, index = seats[seat]
        draw = group.kind == "network" and not drawn
        drawn |= draw
        members.append(
            {
                "name": group.names[index],
                "kind": group.kind,
                "weight": weights[seat],
                "bias": held_out[seat, 0, 0],
                "variance": held_out[seat, 1, 0],
                **_settings(group, index, roles, draw),
            }
        )
    return [plain(member) for member in members]


def _settings(group: Members, index: int, roles: Roles, draw: bool) -> dict[str, Any]:
    if isinstance(group, Smoothers):
        return {
            "transform": group.transform.name if group.scales[index] else "none",
            "level_smoothing": 1 - group.poles[index, 0],
            "input_effects": dict(zip(roles.known, group.effects[index], strict=True)),
        }
    settings: dict[str, Any] = {
        "transform": group.embedding.transform.name,
        "topology": str(group.topology),
        "replicas": group.weights.shape[1],
    }
    if draw:
        matrices, _, skip = group.topology.split(group.weights[index, :1])
        settings["layers"] = [matrix[0] for matrix in matrices]
        settings["skip"] = None if skip is None else skip[0]
    return settings
