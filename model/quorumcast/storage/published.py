"""A published forecast, as it is stored."""

import json
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from pydantic_core import to_json

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.data.labels import Label
from quorumcast.data.series import key_of
from quorumcast.results import Forecast, Publication, ScorableForecast
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.calendars import steps_from, steps_tree
from quorumcast.storage.notices import read_notices, write_notices

Cell = str | int | float | None


def publication_blob(publication: Publication) -> bytes:
    """A published forecast as a blob. A column that is also scored is stored only once."""
    forecast, scorable = publication.forecast, publication.scorable
    future = to_json(publication.future, inf_nan_mode="null", fallback=str)
    tree = {
        "columns": {name: _column_tree(cells) for name, cells in forecast.table.items()},
        "notices": write_notices(forecast.notices),
        "paths": np.array(forecast.paths, float) if forecast.paths else None,
        "future": np.frombuffer(future, np.uint8),
        "id_parts": {name: list(by_id.items()) for name, by_id in publication.id_parts.items()},
        "claims": scorable and _scorable_tree(scorable, forecast.table.keys()),
    }
    return to_blob("published", tree)


def _column_tree(cells: list[Any]) -> Tree:
    if set(map(type, cells)) == {float}:
        return {"cells": None, "numbers": np.array(cells)}
    places: dict[Any, int] = {}
    codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int32)
    return {"cells": [None if cell != cell else cell for cell in places], "codes": codes}


def _scorable_tree(scorable: ScorableForecast, in_reply: Container[str]) -> Tree:
    return {
        "keys": scorable.keys,
        "starts": steps_tree(scorable.starts),
        "places": scorable.places,
        "said": {
            name: None if name in in_reply else own for name, own in scorable.predicted.items()
        },
        "naive": scorable.naive,
        "scale": scorable.scale,
    }


def _opened(blob: bytes) -> AbstractContextManager[Section]:
    return open_blob(blob, "published", lambda tree, _: tree)


def scorable_from_blob(blob: bytes) -> ScorableForecast | None:
    """Read only what a published forecast is scored on, without making a table of it."""
    with _opened(blob) as stored:
        if (scorable := stored.optional("claims")) is None:
            return None
        keys, predicted = scorable.value("keys", list[str]), scorable.section("said")
        starts = list(filter(None, steps_from(scorable.section("starts"))))
        naive, places = (
            scorable.floats("naive", len(keys), None, None, None),
            scorable.ints("places", len(keys)),
        )
        columns = {
            name: predicted.floats(name, None) if predicted.has(name) else _numbers(stored, name)
            for name in predicted.tree
        }
        n_rows = (places.max() + 1) * naive[0, 0].size
        whole = all(
            len(own) >= n_rows and len(own) % naive[0, 0].size == 0 for own in columns.values()
        )
        require(len(starts) == len(keys) and places.min() >= 0 and whole, "a claim has no rows")
        scale = scorable.floats("scale", len(keys), naive.shape[3])
        return ScorableForecast(keys, starts, places, columns, naive, scale)


def _numbers(stored: Section, name: str) -> Floats:
    column = stored.section("columns").section(name)
    return (
        np.array(_cells(column), float) if column.has("cells") else column.floats("numbers", None)
    )


def _cells(column: Section, rows: Ints | slice = slice(None)) -> list[Any]:
    if not column.has("cells"):
        return list(column.floats("numbers", None)[rows].tolist())
    cells = np.array(column.value("cells", list[Cell]), object)
    return list(cells[column.array("codes", np.int32, (None,))[rows]].tolist())


def publication_from_blob(blob: bytes, ids: Sequence[Label] | None = None) -> Publication:
    """Read a published forecast, or its rows of some series. `scorable` is left out."""
    with _opened(blob) as stored:
        columns, notices = stored.section("columns"), read_notices(stored)
        rows: Ints | slice = slice(None)
        if ids is not None and "unique_id" in columns.tree:
            wanted = {key_of(unique_id) for unique_id in (*ids, None)}
            own = _cells(columns.section("unique_id"))
            rows = np.flatnonzero([key_of(unique_id) in wanted for unique_id in own])
            notices = tuple(each for each in notices if key_of(each.unique_id) in wanted)
        table = {name: _cells(columns.section(name), rows) for name in columns.tree}
        paths = (
            stored.floats("paths", None, None)[:, rows].tolist() if stored.has("paths") else None
        )
        future = json.loads(stored.array("future", np.uint8, (None,)).tobytes())
        parts = stored.value("id_parts", dict[str, list[tuple[Label | None, Cell]]])
    id_parts = {name: dict(pairs) for name, pairs in parts.items()}
    return Publication(Forecast(table, notices, paths), future, id_parts, None)
