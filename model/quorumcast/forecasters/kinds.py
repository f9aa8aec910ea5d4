"""The one list of the forecasters that may join a series' local ensemble."""

from quorumcast.basics.stored import Section, Tree
from quorumcast.forecasters.gaussian_process.forecaster import GaussianProcess
from quorumcast.forecasters.networks.forecaster import SharedNetworks
from quorumcast.forecasters.plain_rules.forecaster import PlainRules
from quorumcast.forecasters.pretrained.forecaster import Pretrained
from quorumcast.forecasters.protocol import Forecaster

KINDS: dict[str, type[Forecaster]] = {
    kind.TAG: kind for kind in (SharedNetworks, GaussianProcess, PlainRules, Pretrained)
}
LEAST_EXPECTED = 0.01  # A prior weight below this is next to none.


def write_forecaster(forecaster: Forecaster) -> Tree:
    """The stored form of a forecaster, with the tag of its kind."""
    return {"tag": forecaster.TAG, **forecaster.to_stored()}


def read_forecaster(stored: Section) -> Forecaster:
    """The forecaster that `write_forecaster` stored."""
    return KINDS[stored.value("tag", str)].from_stored(stored)
