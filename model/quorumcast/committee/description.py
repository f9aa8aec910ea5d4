"""A committee as JSON, for a model's description."""

from collections.abc import Iterator
from typing import Any

from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import plain
from quorumcast.committee.wording import worded


def describe_committee(committee: Committee) -> dict[str, Any]:
    """Who holds the weight in one series' committee, and what each stage decided and why."""
    targets = committee.roles.targets
    floor, cap = (dict(zip(targets, ends, strict=True)) for ends in plain(committee.bounds[0]))
    members = list(_members(committee))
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


def _members(committee: Committee) -> Iterator[dict[str, Any]]:
    """Those with a seat, from the heaviest down."""
    ensemble, errors = committee.ensemble, committee.diagnostics.members[0]
    seats = [(group, index) for group in ensemble.groups for index in range(len(group.names))]
    weights, shown = ensemble.weights[0].mean(axis=(1, 2)), set()
    for seat in (-weights).argsort(kind="stable"):
        group, index = seats[seat]
        if ensemble.weights[0, seat].any():
            yield plain(
                {
                    "name": group.names[index],
                    "kind": group.kind,
                    "weight": weights[seat],
                    "bias": errors[seat, 0, 0],
                    "variance": errors[seat, 1, 0],
                    **group.settings(index, committee.roles, group.kind not in shown),
                }
            )
            shown.add(group.kind)
