"""Series in a table of plain rows that are totals of the others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.data.labels import ID_SEPARATOR, plain_id, read_ids
from quorumcast.data.layouts.summaries import named_totals
from quorumcast.data.layouts.totals import TOTAL_WORD
from quorumcast.data.numbers import read_numbers
from quorumcast.data.table import Table, listing
from quorumcast.data.times import read_times

# A series is compared with the sum of the others at this many of the newest times.
_TIMES_COMPARED = 60


def without_total_series(table: Table, layout: Layout) -> Table:
    """The table without series that are named as totals and are near the sum of others.

    The totals of a hierarchy would count them twice.
    """
    ids, codes = read_ids(table, layout.id_cols)
    names = pd.Series(list(map(str, ids)), dtype="str")
    if not names.str.contains(TOTAL_WORD).any():
        return table
    times = read_times(table, layout.time_cols, [])[0].values
    newest = np.unique(times)[-_TIMES_COMPARED:]
    rows = np.flatnonzero(times >= newest[0])
    values = np.full((len(ids), len(newest)), np.nan)
    target = read_numbers(table, layout.roles.targets[0], [])
    values[codes[rows], newest.searchsorted(times[rows])] = target[rows]
    parts = names.str.split(ID_SEPARATOR, expand=True).fillna("")
    totals = named_totals(values, [parts[column] for column in parts])
    if not totals.any():
        return table
    skipped = tuple(map(plain_id, names[totals]))
    message = f"skipped as a total of other series: {listing(skipped, 5)}"
    rest = table.take(~totals[codes], Notice("totals_skipped", message))
    return replace(rest, excluded=(*table.excluded, *skipped))
