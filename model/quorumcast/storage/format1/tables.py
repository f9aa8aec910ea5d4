"""Headers, series and backtests of format 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quorumcast.basics.stored import Tree


def header(old: Mapping[str, Any]) -> Tree:
    """Convert a header. What format 1 did not know gets its default."""
    layout = old["layout"]
    named = {"times": "time_cols", "id": "id_col", "experiment": "experiment_col"}
    columns = layout["roles"] | {new: layout[name] for new, name in named.items()}
    columns |= dict.fromkeys(("id_parts", "static", "static_text", "labels", "flags"), ())
    return {
        "options": old["options"],
        "columns": columns | {"holidays": None, "zone": None, "tag_step": None},
        "reading": {"absent_is_zero": False, "missing_codes": True, "missing": []}
        | dict.fromkeys(("decimal", "delimiter", "date_order", "encoding", "row_pause")),
        "notices": notices(old),
    }


def notices(old: Mapping[str, Any]) -> list[list[Any]]:
    """Convert notices, which were objects and are now lists."""
    return [[each["code"], each["message"], each["unique_id"]] for each in old["notices"]]


def series(old: Tree, arrays: Tree) -> Tree:
    """Convert a blob of series, which held only one."""
    calendar = old["calendar"]
    return {
        "ids": [old["id"]],
        "calendars": [calendar and calendar | calendar["frequency"] | {"slots": []}],
        "calendar": np.zeros(1, np.int64),
        "starts": np.array([old["start"]]),
        "experiments": [old["experiment"]],
        "static": [[]],
        "new_labels": {},
        "records": np.array([len(old["lengths"])]),
        "lengths": np.array(old["lengths"]),
        "y": arrays["y"],
        "x": arrays["x"],
    }


def backtest(old: Tree, arrays: Tree) -> Tree:
    """Convert a backtest's blob, which held one series, with no WAPE, bias or naive forecast.

    The rows give the model's WAPE and bias. Those of naive stay unknown.
    """
    table, (own, naive) = old["table"], np.split(arrays["tally"], 2, axis=1)
    y, yhat = (np.array(table[name], float).reshape(-1, own.shape[-1]) for name in ("y", "yhat"))
    added = np.nansum([[np.abs(yhat - y), yhat - y], [np.abs(y)] * 2], axis=2)
    return old | {
        "table": table | {"naive": [None] * y.size},
        "tallies": np.concatenate([own, added, naive, np.zeros_like(added)], axis=1)[None],
        "notices": notices(old),
    }
