"""A model's options and columns, as they are stored."""

from collections.abc import Mapping
from typing import Any

from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.data.columns import Layout
from quorumcast.data.options import DateOrder, Decimal, Zone
from quorumcast.data.table import Spelling
from quorumcast.options import FitOptions
from quorumcast.options.header import Header
from quorumcast.storage.blobs import FORMAT, format_of
from quorumcast.storage.format1 import tables as format1
from quorumcast.storage.format2 import tables as format2
from quorumcast.storage.notices import read_notices, write_notices


def write_header(header: Header) -> Tree:
    """A header as JSON, with the options under their public names."""
    layout, roles, spelling = header.layout, header.layout.roles, header.layout.spelling
    return {
        "format": FORMAT,
        "options": header.options.model_dump(mode="json", exclude_none=True),
        "columns": {
            "targets": roles.targets,
            "inputs": roles.inputs,
            "controls": roles.controls,
            "past_inputs": roles.past_inputs,
            "times": layout.time_cols,
            "id": layout.id_col,
            "id_parts": layout.id_parts,
            "experiment": layout.experiment_col,
            "static": layout.static_cols,
            "static_text": layout.static_text,
            "holidays": layout.holidays_col,
            "labels": layout.labels,
            "zone": layout.zone,
            "flags": layout.flags,
            "tag_step": layout.tag_step,
            "excluded": layout.excluded,
        },
        "reading": {
            "absent_is_zero": layout.absent_is_zero,
            "sums_inputs": layout.sums_inputs,
            "row_pause": layout.row_pause,
            "missing_codes": layout.missing_codes,
            "decimal": spelling.usual_decimal,
            "delimiter": spelling.delimiter,
            "date_order": spelling.usual_order,
            "encoding": spelling.encoding,
            "missing": spelling.missing,
        },
        "notices": write_notices(header.notices),
    }


def read_header(tree: Mapping[str, Any]) -> Header:
    """Read a header of any format. Raises ValueError if a part has the wrong type."""
    if (found := format_of(tree)) == 1:
        tree = format1.header(tree)
    stored = Section(tree if found == FORMAT else format2.header(tree))
    columns, names = stored.section("columns"), tuple[str, ...]
    reading = stored.section("reading")
    labels = columns.value("labels", tuple[tuple[str, ...], ...])
    layout = Layout(
        roles=Roles(
            targets=columns.value("targets", names),
            inputs=columns.value("inputs", names),
            controls=columns.value("controls", names),
            past_inputs=columns.value("past_inputs", names),
            categories=tuple(map(len, labels)),
        ),
        time_cols=columns.value("times", names),
        id_col=columns.value("id", str | None),
        experiment_col=columns.value("experiment", str | None),
        id_parts=columns.value("id_parts", names),
        static_cols=columns.value("static", names),
        static_text=columns.value("static_text", names),
        holidays_col=columns.value("holidays", str | None),
        labels=labels,
        zone=columns.value("zone", Zone | None),
        flags=columns.value("flags", names),
        tag_step=columns.value("tag_step", str | None),
        absent_is_zero=reading.value("absent_is_zero", bool),
        excluded=columns.value("excluded", names),
        sums_inputs=reading.value("sums_inputs", bool),
        row_pause=reading.value("row_pause", float | None),
        missing_codes=reading.value("missing_codes", bool),
        spelling=Spelling(
            usual_decimal=reading.value("decimal", Decimal | None),
            delimiter=reading.value("delimiter", str | None),
            usual_order=reading.value("date_order", DateOrder | None),
            encoding=reading.value("encoding", str | None),
            missing=reading.value("missing", names),
        ),
    )
    require((layout.row_pause or 0) >= 0, "the pause between rows is negative")
    require(len(labels) in (0, len(layout.roles.inputs)), "the labels do not fit the inputs")
    return Header(FitOptions.of(stored.value("options", dict)), layout, read_notices(stored))
