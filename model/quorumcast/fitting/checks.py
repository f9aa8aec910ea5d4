"""What a fit refuses, found before any work is done."""

from collections.abc import Sequence

import numpy as np

from quorumcast.basics.records import Record
from quorumcast.committee.gaps import observed_span
from quorumcast.errors import InvalidData, InvalidOption, SeriesTooShort
from quorumcast.fitting.candidates.state_space.sampling import without_held_samples
from quorumcast.fitting.spec import FitSpec
from quorumcast.forecasters.pretrained.weights import find_weights
from quorumcast.options.header import Header

FEWEST_FOR_SMOOTHERS = 6
FEWEST_FOR_LAGS = 36  # the paper's smallest subset
MOST_FORECAST_COLUMNS, MOST_COLUMNS = 16, 100


def check_records(records: Sequence[Record], spec: FitSpec) -> None:
    """Refuse a series that `fit_committees` cannot fit."""
    _check_spec(spec)
    records = without_held_samples(records, spec)
    counts = [np.add.reduce(record.y == record.y).tolist() for record in records]
    seen, recipe = min(map(sum, zip(*counts, strict=True))), spec.recipe
    smoothers = spec.suits_smoothers(sum(map(any, counts)))
    needed = FEWEST_FOR_SMOOTHERS if smoothers else FEWEST_FOR_LAGS + (recipe.lags or 0)
    if seen < needed:
        raise SeriesTooShort(needed=needed, got=seen)
    if not smoothers:
        lags = recipe.lags or 1
        rows = sum(np.count_nonzero(~np.isnan(r.y[observed_span(r)][lags:, 0])) for r in records)
        if rows < FEWEST_FOR_LAGS - 1:
            what = f"observations after the first {lags} rows of each record"
            raise SeriesTooShort(needed=FEWEST_FOR_LAGS - 1, got=int(rows), what=what)
    longest = max(len(record.y) for record in records)
    for name, late in spec.dead_time:
        if 2 * late + FEWEST_FOR_LAGS > longest:
            what = f"rows in one record, for a dead time of {late} in {name!r}"
            raise SeriesTooShort(needed=2 * late + FEWEST_FOR_LAGS, got=longest, what=what)
    if spec.roles.drivers:
        empty = np.isnan(
            np.concatenate([record.x[observed_span(record)] for record in records])
        ).all(axis=0)
        if empty.any():
            raise InvalidData(
                f"column {spec.roles.drivers[empty.argmax()]!r} has no values beside the target's"
            )


def check_pretrained(header: Header) -> None:
    """Refuse the option `pretrained` where it cannot work. Its weights are fetched if need be."""
    options, roles = header.options, header.layout.roles
    if not options.pretrained:
        return
    if (
        roles.controls
        or len(roles.targets) > 1
        or header.layout.experiment_col
        or (options.dead_time or options.integrating or options.sample_every)
    ):
        raise InvalidOption(
            "`pretrained` does not suit a plant, which `controls`, several targets, experiments "
            "or dead times describe: its committee must be one smooth map that can be simulated, "
            "linearised and exported, and the pretrained model is none"
        )
    if not options.shared or options.preset == "paper":
        raise InvalidOption(
            "`pretrained` is weighed over all series, so it needs `shared` and a preset other "
            "than `paper`"
        )
    find_weights()


def _check_spec(spec: FitSpec) -> None:
    roles, recipe = spec.roles, spec.recipe
    if len(roles.forecast) > MOST_FORECAST_COLUMNS or len(roles.columns) > MOST_COLUMNS:
        raise InvalidOption(
            f"a model takes at most {MOST_FORECAST_COLUMNS} targets and past inputs, "
            f"and {MOST_COLUMNS} columns in all"
        )
    if strangers := [name for name, _ in spec.dead_time if name not in roles.drivers]:
        raise InvalidOption(f"dead_time: {strangers[0]!r} is not among the inputs or controls")
    if strangers := [name for name in spec.integrating or () if name not in roles.targets]:
        raise InvalidOption(f"integrating: {strangers[0]!r} is not among the targets")
    if strangers := [name for name, _ in spec.sample_every if name not in roles.targets]:
        raise InvalidOption(f"sample_every: {strangers[0]!r} is not among the targets")
    if never := [name for name, rows in spec.sample_every if rows < 1]:
        raise InvalidOption(f"sample_every: the period of {never[0]!r} must be at least 1 row")
    if (spec.dead_time or spec.integrating or spec.sample_every) and (
        recipe.asks_for_lags or spec.seasons or not roles.known
    ):
        raise InvalidOption(
            "`dead_time`, `integrating` and `sample_every` describe a plant: they need `inputs` "
            "or `controls`, no season, and neither the preset `paper` nor an option of the lag "
            "networks"
        )
    if recipe.pruning in ("obd", "obs") and recipe.input_noise:
        raise InvalidOption(
            f"pruning {recipe.pruning!r} needs the error's own curvature, which input_noise "
            "changes; with input_noise, choose pruning from none, elimination"
        )
