"""What a fit refuses, found before any work is done."""

from collections.abc import Sequence

import numpy as np

from quorumcast.committee.gaps import observed_span
from quorumcast.errors import InvalidData, InvalidOption, SeriesTooShort
from quorumcast.fitting.spec import FitSpec
from quorumcast.records import LARGEST_VALUE, Record

FEWEST_FOR_SMOOTHERS = 6
FEWEST_FOR_LAGS = 36  # the paper's smallest subset
MOST_FORECAST_COLUMNS, MOST_COLUMNS = 16, 100


def check_records(records: Sequence[Record], spec: FitSpec) -> None:
    """Raise what `fit_committee` would."""
    roles, recipe = spec.roles, spec.recipe
    if len(roles.forecast) > MOST_FORECAST_COLUMNS or len(roles.columns) > MOST_COLUMNS:
        raise InvalidOption(
            f"a model takes at most {MOST_FORECAST_COLUMNS} targets and past inputs, "
            f"and {MOST_COLUMNS} columns in all"
        )
    if recipe.pruning in ("obd", "obs") and recipe.input_noise:
        raise InvalidOption(
            f"pruning {recipe.pruning!r} needs the error's own curvature, which input_noise "
            "changes; with input_noise, choose pruning from none, elimination"
        )
    counts = np.array([(~np.isnan(record.y)).sum(axis=0) for record in records])
    seen = int(counts.sum(axis=0).min())
    smoothers = spec.suits_smoothers(int(counts.any(axis=1).sum()))
    needed = FEWEST_FOR_SMOOTHERS if smoothers else FEWEST_FOR_LAGS + (recipe.lags or 0)
    if seen < needed:
        raise SeriesTooShort(needed=needed, got=seen)
    if not smoothers:
        lags = recipe.lags or 1
        rows = sum(np.count_nonzero(~np.isnan(r.y[observed_span(r)][lags:, 0])) for r in records)
        if rows < FEWEST_FOR_LAGS - 1:
            what = f"observations after the first {lags} rows of each record"
            raise SeriesTooShort(needed=FEWEST_FOR_LAGS - 1, got=int(rows), what=what)
    for index, name in enumerate(roles.drivers):
        if all(np.isnan(record.x[observed_span(record), index]).all() for record in records):
            raise InvalidData(f"column {name!r} has no values beside the target's")
    for record in records:
        if (np.abs(record.y) > LARGEST_VALUE).any() or (np.abs(record.x) > LARGEST_VALUE).any():
            raise InvalidData(f"values must lie within ±{LARGEST_VALUE:g}")
