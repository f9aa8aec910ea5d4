"""Committees of format 2."""

import numpy as np

from quorumcast.basics.stored import Tree
from quorumcast.committee.members.state_space.members import StateSpaceMembers
from quorumcast.committee.wording import Verdict
from quorumcast.data.time.almanac import YEAR_DAYS

# A year was counted in whole weeks.
_YEARS = {260: YEAR_DAYS * 5 / 7, 364: YEAR_DAYS, 52: YEAR_DAYS / 7}


def fitted(old: Tree) -> Tree:
    """Convert a fitted blob, which held a shared weight for each series and no `provisional`."""
    quick = np.array([_is_quick(committee["diagnostics"]) for committee in old["committees"]])
    return old | {
        "committees": list(map(_committee, old["committees"])),
        "sharing": old["shared_seats"] > 0,
        "provisional": quick[old["seats"][:, 0]],
    }


def _committee(old: Tree) -> Tree:
    history = old["history"]
    groups = [
        {"sample_every": []} | group if group["tag"] == StateSpaceMembers.TAG else group
        for group in old["ensemble"]["groups"]
    ]
    return old | {
        "ensemble": old["ensemble"] | {"groups": groups},
        # A plant's readiness is judged again, by the trial of today's controller.
        "diagnostics": old["diagnostics"] | {"readiness": None},
        "history": history | {"cleaner": history["cleaner"] and _cleaner(history["cleaner"])},
    }


def _cleaner(old: Tree) -> Tree:
    year = _YEARS.get(old["year"]) or float(old["year"])
    return old | {"year": year, "others": list(map(_cleaner, old["others"]))}


def _is_quick(diagnostics: Tree) -> bool:
    verdicts = [each["by_series"].get("verdict", []) for each in diagnostics["decisions"]]
    few_rows = any(code == "few_rows" for _, code, _ in diagnostics["notices"])
    return few_rows or any(Verdict.NEWCOMER in own for own in verdicts)
