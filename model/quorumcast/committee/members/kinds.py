"""The one list of the kinds of member."""

from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.members.smoothers.smoothers import Smoothers
from quorumcast.committee.members.state_space.members import StateSpaceMembers

KINDS: tuple[type[Members], ...] = (Smoothers, LagMembers, StateSpaceMembers)


def write_members(members: Members) -> Tree:
    """The stored form of some members, with the tag of their kind."""
    return {"tag": members.TAG, **members.to_stored()}


def read_members(stored: Section, n_series: int, roles: Roles) -> Members:
    """The members that `write_members` stored."""
    kind = {kind.TAG: kind for kind in KINDS}[stored.value("tag", str)]
    return kind.from_stored(stored, n_series, roles)
