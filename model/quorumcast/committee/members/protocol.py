"""The kinds of member."""

from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.smoothers.smoothers import Smoothers

Members = LagMembers | Smoothers
