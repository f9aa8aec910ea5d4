"""What all series of a model have in common: its options and its columns."""

from dataclasses import asdict, dataclass
from typing import Any

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.options import FitOptions


@dataclass(frozen=True)
class Header:
    """What all series of a model have in common: options, columns, and notices of the fit."""

    options: FitOptions
    layout: Layout
    notices: tuple[Notice, ...] = ()

    def describe(self) -> dict[str, Any]:
        """The options and the columns as JSON."""
        options = self.options.model_dump(mode="json", exclude_none=True)
        return {"options": options, "layout": asdict(self.layout)}
