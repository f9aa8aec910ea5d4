"""Opens tests/support to the benchmarks, which share its servers, plants and systems."""

import sys
from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "tests" / "support")]
sys.path += __path__  # Its modules import each other by their own names.
