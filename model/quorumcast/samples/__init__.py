"""Data to try things on."""

import csv
from pathlib import Path
from typing import Any

SUNSPOTS_CSV = Path(__file__).with_name("sunspots.csv")


def sunspots() -> dict[str, list[Any]]:
    """The yearly sunspot numbers of 1700–2008 (version 1, public domain), as `ds` and `y`."""
    _, *rows = csv.reader(SUNSPOTS_CSV.read_text().splitlines())
    return {"ds": [int(year) for year, _ in rows], "y": [float(count) for _, count in rows]}
