"""How a table was understood, for a person to check before training."""

from dataclasses import dataclass, field, replace
from typing import Any

from quorumcast.data.columns import Kind, Layout, kind_of
from quorumcast.data.dataset import prepare
from quorumcast.data.labels import Label
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Columns, Data, as_table, as_text
from quorumcast.errors import QuorumcastError
from quorumcast.notices import Notice

_SAMPLE_CELLS = 8
_SAMPLE_SERIES = 20
_SAMPLE_ROWS = 500
_SAMPLE_NOTICES = 50


@dataclass(frozen=True)
class ColumnPreview:
    """A column, its first cells as they were written, and the option that it stands for."""

    name: str
    kind: Kind
    cells: list[str]
    role: str | None = None


@dataclass(frozen=True)
class SeriesPreview:
    """The extent of a series, once regular."""

    unique_id: Label | None
    rows: int
    freq: str | None
    start: Any
    end: Any


@dataclass(frozen=True)
class Preview:
    """What was read, and what would be trained on.

    series: the first few. sample: the newest rows of the first series, as they were understood.
    problem: why the table cannot be used as it is; the fields after `columns` are then empty.
    """

    source: dict[str, str | int]
    n_rows: int
    columns: list[ColumnPreview]
    notices: tuple[Notice, ...]
    problem: str | None = None
    n_series: int = 0
    series: list[SeriesPreview] = field(default_factory=list)
    sample: Columns = field(default_factory=dict)


def preview(data: Data, options: ColumnOptions | None = None) -> Preview:
    """Describe a table. What would stop a fit is reported, not raised."""
    table = as_table(data)
    columns = [
        ColumnPreview(name, kind_of(table, name), as_text(cells[:_SAMPLE_CELLS]).str[:60].tolist())
        for name, cells in table.columns.items()
    ]
    raw = Preview(dict(table.source), len(table), columns, table.notices)
    try:
        dataset = prepare(table, options or ColumnOptions())
    except QuorumcastError as error:
        return replace(raw, problem=str(error))
    roles = _roles(dataset.layout)
    return replace(
        raw,
        columns=[replace(column, role=roles.get(column.name)) for column in columns],
        notices=dataset.notices[:_SAMPLE_NOTICES],
        n_series=len(dataset.series),
        series=[SeriesPreview(**series.extent()) for series in dataset.series[:_SAMPLE_SERIES]],
        sample=dataset.series[0].table(dataset.layout, _SAMPLE_ROWS),
    )


def _roles(layout: Layout) -> dict[str | None, str]:
    options = {
        "target": layout.roles.targets,
        "time_col": layout.time_cols,
        "static_inputs": layout.static_cols,
        "id_col": layout.id_cols,
        "experiment_col": (layout.experiment_col,),
        "inputs": layout.roles.inputs,
        "controls": layout.roles.controls,
        "past_inputs": layout.roles.past_inputs,
    }
    return {name: option for option, names in options.items() for name in names}
