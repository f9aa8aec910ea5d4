"""Committees of format 1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.stored import Tree, require
from quorumcast.storage.format1 import tables

_SCORES = np.linspace(-5, 5, 41)  # The normal scores of a calibration, which were not stored.
_TYPES = {"f": np.float64, "i": np.int64}


def fitted(old: Tree, arrays: Tree) -> Tree:
    """Convert a fitted blob, which held one series, and its committee in one flat array."""
    reader = _FlatArrays(arrays["committee"])
    committee = reader.read(old["committee"])
    require(reader.used == len(reader.numbers), "a committee's arrays do not match its description")
    return {
        "series": tables.series(old, arrays),
        "trained_lengths": np.array([old["trained_length"]]),
        "committees": [_committee(committee)],
        "seats": np.zeros((1, 2), np.int64),
    }


@dataclass
class _FlatArrays:
    """A reader of the arrays that lie end to end in `numbers`, in the order of the JSON."""

    numbers: Floats
    used: int = 0

    def read(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.read(part) for name, part in value.items()}
        if not isinstance(value, list):
            return value
        if value[0] == "array":
            start, self.used = self.used, self.used + math.prod(value[2:])
            return self.numbers[start : self.used].reshape(value[2:]).astype(_TYPES[value[1]])
        return list(map(self.read, value[1:])) if value[0] == "tuple" else value[1]


def _of_one(old: Tree, *names: str) -> Tree:
    """These arrays, with an axis for their one series."""
    return {name: old[name][None] for name in names}


def _committee(old: Tree) -> Tree:
    history, panel = old["intake"], old["panel"]
    groups = [_GROUPS[group["is"]](group) for group in panel["groups"]]
    return old | {
        "columns": [
            history["roles"][role] for role in ("targets", "inputs", "controls", "past_inputs")
        ],
        "categories": [],
        "history": history | _of_one(history, "ranges") | {"cleaner": None, "reach": None},
        "ensemble": panel | _of_one(panel, "weights") | {"groups": groups},
        "calibration": _calibration(old["calibration"]),
        "bounds": old["bounds"][None],
        "diagnostics": _diagnostics(old),
    }


def _transform(old: Tree) -> Tree:
    return {"name": old["name"], "units": np.array([old["unit"]], dtype=np.float64)}


def _smoothers(old: Tree) -> Tree:
    gains = zip(old["seasons"], old["gains"], strict=True)
    return old | {
        "tag": "smoothers",
        "transform": _transform(old["transform"]),
        "gains": {str(season): own[None] for season, own in gains},
        **_of_one(old, "zeros", "poles", "effects"),
    }


def _lags(old: Tree) -> Tree:
    embedding = old["embedding"] | {"transform": _transform(old["embedding"]["transform"])}
    return old | {"tag": "lags", "embedding": embedding}


_GROUPS = {"Smoothers": _smoothers, "LagMembers": _lags}


def _calibration(old: Tree) -> Tree:
    state = old["state"]
    return {
        "transform": _transform(old["transform"]),
        "scores": _SCORES,
        "shape": old["shape"].T[None],
        "state": state
        and _of_one(state, "spread", "recent", "centre", "deviation", "limits", "slopes"),
        "mean_is_point": np.array([old["rare"]]),
        **_of_one(old, "widths", "growth", "offset", "persistence", "coupling"),
    }


def _diagnostics(old: Tree) -> Tree:
    """Decisions were stored in words, and the error by step only as a mean over the targets."""
    figures = {each["stage"]: each["figures"] for each in old["decisions"]}
    error = np.array(figures["reliable_horizon"]["error"], dtype=np.float64)
    return {
        "members": old["held_out"][None],
        "readiness": None,
        "error": np.tile(error[None, :, None], old["bounds"].shape[1]),
        "decisions": [
            {
                "stage": each["stage"],
                "facts": each["figures"] | {"words": [each["choice"], each["reason"]]},
                "by_series": {},
            }
            for each in old["decisions"]
        ],
        "notices": [[0, notice["code"], notice["message"]] for notice in old["notices"]],
    }
