"""A preview that shows what a fit would refuse, such as a series that is too short."""

from quorumcast.data.dataset import Dataset
from quorumcast.data.options import ColumnOptions
from quorumcast.data.preview import Preview, preview
from quorumcast.data.table import Data, Table
from quorumcast.fitting.batch import prepare_for_fit
from quorumcast.options import FitOptions


def preview_fit(data: Data, options: ColumnOptions) -> Preview:
    """How a table is understood by a fit with the default options."""
    return preview(data, options, _read)


def _read(table: Table, options: ColumnOptions) -> Dataset:
    header, series = prepare_for_fit(table, FitOptions.of({"horizon": 1} | dict(options)))
    return Dataset(header.layout, tuple(series), header.notices)
