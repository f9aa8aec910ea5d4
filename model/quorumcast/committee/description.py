"""A committee as JSON, for a model's description."""

from collections.abc import Iterator, Mapping
from typing import Any

from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import plain
from quorumcast.committee.wording import worded


def describe_committee(committee: Committee, others: Mapping[str, float] = {}) -> dict[str, Any]:
    """Describe who holds the weight in one series' committee, and what each stage decided.

    others: by name, the weights of the forecasters beside its local ensemble
    """
    targets = committee.roles.targets
    floor, cap = (dict(zip(targets, ends, strict=True)) for ends in plain(committee.bounds[0]))
    members = [
        {
            "name": name.replace("_", " "),
            "kind": name,
            "weight": plain(weight),
            "bias": None,
            "variance": None,
        }
        for name, weight in others.items()
    ]
    members += _members(committee, 1 - sum(others.values()))
    members.sort(key=lambda member: -member["weight"])
    by_kind: dict[str, float] = {}
    for member in members:
        by_kind[member["kind"]] = by_kind.get(member["kind"], 0) + member["weight"]
    return {
        "horizon": committee.horizon,
        "seasons": list(committee.seasons),
        "history_needed": committee.history_spec.needed,
        "floor": floor,
        "cap": cap,
        "weight_by_kind": plain(by_kind),
        "members": members,
        "stages": list(map(worded, committee.diagnostics.decisions)),
    }


def _members(committee: Committee, share: float) -> Iterator[dict[str, Any]]:
    """Describe the members of the local ensemble, which has this `share` of the weight."""
    ensemble, errors = committee.ensemble, committee.diagnostics.members[0]
    members = [(group, index) for group in ensemble.groups for index in range(len(group.names))]
    weights, shown = ensemble.weights[0].mean(axis=(1, 2)), set()
    for place in (-weights).argsort(kind="stable"):
        group, index = members[place]
        if ensemble.weights[0, place].any():
            yield plain(
                {
                    "name": group.names[index],
                    "kind": group.kind,
                    "weight": share * weights[place],
                    "bias": errors[place, 0, 0],
                    "variance": errors[place, 1, 0],
                    **group.settings(index, committee.roles, group.kind not in shown),
                }
            )
            shown.add(group.kind)
