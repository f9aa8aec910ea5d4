"""The simulated plants and the compiled controller, which the benchmarks share with the tests."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from closing import HISTORY, HORIZON, close_loop, quorumcast_mpc, request
from compiled import Compiled, Flag
from plants import NOISE, PLANTS, REACTOR

__all__ = [
    "HISTORY",
    "HORIZON",
    "NOISE",
    "PLANTS",
    "REACTOR",
    "Compiled",
    "Flag",
    "close_loop",
    "quorumcast_mpc",
    "request",
]
