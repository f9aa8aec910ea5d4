"""Headers of format 2."""

from collections.abc import Mapping
from typing import Any

from quorumcast.basics.stored import Tree
from quorumcast.data.partial_steps import UNKNOWN_PAUSE


def header(old: Mapping[str, Any]) -> Tree:
    """Convert a header.

    `resample="sum"` summed the numeric inputs too, and the committees learned from those sums. A
    pause of None may come from format 1, which did not measure it.
    """
    columns, reading, resample = old["columns"], old["reading"], old["options"].get("resample")
    n_labelled = sum(map(bool, columns["labels"]))
    n_drivers = sum(len(columns[role]) for role in ("inputs", "controls", "past_inputs"))
    unknown = resample in ("sum", "mean") and reading["row_pause"] is None
    reading = reading | {
        "sums_inputs": resample == "sum" and n_drivers > n_labelled,
        "row_pause": UNKNOWN_PAUSE if unknown else reading["row_pause"],
    }
    return {**old, "columns": columns | {"excluded": []}, "reading": reading}
