"""What a forecast by Chronos-2 costs, in patches: about a millisecond of one core for each."""

from quorumcast.data.series import Series
from quorumcast.forecasters.pretrained.weights import PATCH
from quorumcast.options.header import Header

ROWS_READ = 4096  # Twice as many rows cost twice as much, and gained next to nothing.


def patches_of(series: Series, header: Header, most_rows: int = ROWS_READ) -> int:
    """At most so many patches make up one forecast of a series."""
    n_variates = 1 + len(header.layout.roles.drivers) + bool(header.options.holidays)
    return n_variates * (3 + (min(series.length, most_rows) + header.options.horizon) // PATCH)
