"""Forecasting a large catalogue on all cores.

The helper loads the series and forks, so its children start with them and need no database.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context

from quorumcast.basics.batches import in_batches
from quorumcast.data.table import MAX_RESULT_VALUES, Data
from quorumcast.errors import QuorumcastError
from quorumcast.forecasting.refusals import report_refusals
from quorumcast.forecasting.table import stack_forecasts
from quorumcast.model import Model
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast
from quorumcast_worker.cores import usable_cores
from quorumcast_worker.orphans import exit_when_orphaned

# A part is about half a second's work. The cuts do not depend on the number of cores, so neither
# do the last digits of a result.
_SERIES_IN_A_PART = 1_000
_MOST_PARTS_WITH_A_FUTURE = 4  # Each part reads the whole of it.

Work = Callable[[Sequence[str]], Forecast]
_work: Work  # in a child: what it does with each part


def forecast_on_all_cores(
    model: Model, options: ForecastOptions, history: "Data | None", future: "Data | None"
) -> Forecast:
    """Like `Model.forecast_with`. Only a helper may call it: the API's process must not fork."""
    n_parts = len(model.series) // _SERIES_IN_A_PART
    n_parts = n_parts if future is None else min(n_parts, _MOST_PARTS_WITH_A_FUTURE)
    if n_parts > 1 and history is None and _has_independent_parts(model, options):
        # A part in which every series is refused raises. Whether the whole does is seen below.
        with suppress(QuorumcastError):
            return _in_parts(model, options, future, n_parts)
    return model.forecast_with(options, history, future)


def _has_independent_parts(model: Model, options: ForecastOptions) -> bool:
    size = options.values_per_series(model.options, len(model.layout.roles.targets))
    together = model.options.hierarchy or options.paths or options.explain
    return not (together or options.unique_id) and size * len(model.series) <= MAX_RESULT_VALUES


def _in_parts(
    model: Model, options: ForecastOptions, future: "Data | None", n_parts: int
) -> Forecast:
    end = model.stored_end and model.stored_end()
    series = {fitted.series.key: fitted for fitted in model.series.values()}
    loaded = replace(model, series=series, stored_end=(lambda: end) if end else None)

    def work(keys: Sequence[str]) -> Forecast:
        return loaded.forecast_with(options.model_copy(update={"unique_id": keys}), None, future)

    parts = list(in_batches(series, -(-len(series) // n_parts)))
    whole = stack_forecasts(_mapped(work, parts), report_refusals(list(model.unserved()), True))
    # What is said of the `future` as a whole has come from every part.
    return replace(whole, notices=tuple(dict.fromkeys(whole.notices)))


def _mapped(work: Work, parts: Sequence[Sequence[str]]) -> list[Forecast]:
    if (count := min(usable_cores(), len(parts))) == 1:
        return list(map(work, parts))
    pool = ProcessPoolExecutor(count, get_context("fork"), _start_child, (work, os.getpid()))
    try:
        return list(pool.map(_do_part, parts))
    except BrokenProcessPool as error:
        raise MemoryError from error  # That is why the kernel ends a process.
    finally:
        pool.shutdown(cancel_futures=True)


def _start_child(work: Work, parent: int) -> None:
    global _work
    _work = work
    exit_when_orphaned(parent)


def _do_part(keys: Sequence[str]) -> Forecast:
    return _work(keys)
