"""All of a model but its series, as model files and servers store it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

from quorumcast.notices import Notice
from quorumcast.options import FitOptions
from quorumcast.tables.layout import Layout


@dataclass(frozen=True)
class Header:
    options: FitOptions
    layout: Layout
    notices: tuple[Notice, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "options": self.options.model_dump(mode="json", exclude_none=True),
            "layout": asdict(self.layout),
            "notices": [vars(notice) for notice in self.notices],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Raises ValueError if a part has the wrong type."""
        return cls(
            FitOptions.of(stored["options"]),
            strictly(Layout, stored["layout"]),
            strictly(tuple[Notice, ...], stored["notices"]),
        )


_adapter = cache(TypeAdapter[Any])


def strictly(kind: Any, value: Any) -> Any:
    """`value`, or its JSON, as a `kind` in which every field has its declared type."""
    text = json.dumps(value, default=vars, allow_nan=False)
    return _adapter(kind).validate_json(text, strict=True)
