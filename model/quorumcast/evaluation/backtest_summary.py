"""A backtest's result, from the parts that its batches of series gave."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.data.labels import Label
from quorumcast.data.series import key_of
from quorumcast.data.table import Columns, listing
from quorumcast.errors import UnknownSeries
from quorumcast.evaluation.scoring import means, pooled, series_table
from quorumcast.forecasting.table import stack_tables
from quorumcast.results import Backtest, BacktestPart


def summarise_backtest(
    parts: Iterable[BacktestPart],
    notices: Iterable[Notice] = (),
    only: Sequence[Label] | None = None,
) -> Backtest:
    """Pool the results of all series, or of `only` some."""
    keys = None if only is None else {key_of(unique_id) for unique_id in only}
    results = list(parts if keys is None else _of_series(parts, keys))
    if not results:
        raise UnknownSeries(f"the backtest has no series {listing(sorted(keys or ()))}")
    levels = results[0].levels
    metrics, by_step = means(pooled((part.tallies.sum(axis=0) for part in results), levels), levels)
    ids = [unique_id for part in results for unique_id in _ids(part)]
    totals = np.concatenate([part.tallies.sum(axis=-1) for part in results])
    by_series = series_table({"unique_id": ids}, totals, levels)
    relevant = tuple(
        notice
        for notice in dict.fromkeys(chain(notices, *(part.notices for part in results)))
        if keys is None or notice.unique_id is None or key_of(notice.unique_id) in keys
    )
    table = stack_tables(part.table for part in results)
    return Backtest(table, metrics, by_step, by_series, _windows(table), relevant)


def _of_series(parts: Iterable[BacktestPart], keys: set[str]) -> Iterator[BacktestPart]:
    for part in parts:
        kept = np.array([key_of(unique_id) in keys for unique_id in _ids(part)])
        if kept.any():
            rows = np.repeat(kept, len(part.table["y"]) // len(kept)).tolist()
            table = {name: list(compress(cells, rows)) for name, cells in part.table.items()}
            yield BacktestPart(table, part.levels, part.tallies[kept], part.notices)


def _ids(part: BacktestPart) -> list[Label | None]:
    """The ids of a part's series, each of which has the same number of rows."""
    if "unique_id" not in part.table:
        return [None]
    return part.table["unique_id"][:: len(part.table["y"]) // len(part.tallies)]


def _windows(rows: Columns) -> Columns:
    horizon, targets = max(rows["step"]), len(set(rows.get("target", [None])))
    stride = horizon * targets
    spans = rows["cutoff"][::stride], rows["ds"][::stride], rows["ds"][horizon - 1 :: stride]
    counts = Counter(zip(*spans, strict=True))
    listed = sorted((*span, count) for span, count in counts.items())
    columns = map(list, zip(*listed, strict=True))
    return dict(zip(("cutoff", "start", "end", "n_series"), columns, strict=True))
