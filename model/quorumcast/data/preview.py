"""How a table was understood, for a person to check before training."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import median_high
from typing import Any

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Kind, Layout, kind_of
from quorumcast.data.dataset import Dataset, prepare
from quorumcast.data.labels import Label
from quorumcast.data.layouts.arranging import arrange
from quorumcast.data.layouts.historian import Tags, find_tags
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import MAX_COLUMNS, Columns, Data, Table, as_table
from quorumcast.data.text import cells_of
from quorumcast.errors import QuorumcastError

# A preview shows only so much of each thing, so that it stays small for any table.
_SAMPLE_CELLS, _CELL_CHARACTERS = 8, 60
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

    sheets: those of a workbook.
    median_rows: the length of a typical series.
    series: the first few. sample: the newest rows of the first series, as they were understood.
    problem: why the table cannot be used as it is; the fields after it are then empty.
    """

    source: dict[str, str | int]
    n_rows: int
    columns: list[ColumnPreview]
    notices: tuple[Notice, ...]
    sheets: list[str] = field(default_factory=list)
    problem: str | None = None
    n_series: int = 0
    median_rows: int = 0
    series: list[SeriesPreview] = field(default_factory=list)
    sample: Columns = field(default_factory=dict)


def preview(
    data: Data,
    options: ColumnOptions | None = None,
    read: Callable[[Table, ColumnOptions], Dataset] = prepare,
) -> Preview:
    """Describe a table. What would stop `read` is reported, not raised."""
    options, table = options or ColumnOptions(), as_table(data)
    tags = find_tags(table, ()) if options.id_col is None else None
    try:
        table = arrange(table, options)
        dataset = read(table, options)
    except QuorumcastError as error:
        return replace(_raw(table, tags, {}), problem=str(error))
    return replace(
        _raw(table, tags, _roles(dataset.layout)),
        notices=dataset.notices[:_SAMPLE_NOTICES],
        n_series=len(dataset.series),
        median_rows=median_high(series.n_rows for series in dataset.series),
        series=[SeriesPreview(**series.extent()) for series in dataset.series[:_SAMPLE_SERIES]],
        sample=dataset.series[0].table(dataset.layout, _SAMPLE_ROWS),
    )


def _raw(table: Table, tags: Tags | None, roles: dict[str | None, str]) -> Preview:
    """Preview the columns alone. A historian's tags stand for them, as they do in the options."""
    names = tags.names[:MAX_COLUMNS] if tags and len(tags.names) > 1 else table.columns
    columns = [
        ColumnPreview(name, kind_of(table, name), _first_cells(table, name), roles.get(name))
        if name in table.columns
        else ColumnPreview(name, "number", [])
        for name in names
    ]
    return Preview(dict(table.source), len(table), columns, table.notices, list(table.sheets))


def _first_cells(table: Table, name: str) -> list[str]:
    return [cell[:_CELL_CHARACTERS] for cell in cells_of(table.columns[name], 0, _SAMPLE_CELLS)]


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
