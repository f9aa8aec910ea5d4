"""Which series a version holds at a revision, and where. No block is read to know that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from quorumcast.data.changes import Change, Retirement
from quorumcast.data.labels import Label
from quorumcast.data.series import Series, key_of
from quorumcast.fitting.updating import follow
from quorumcast_worker.store.blocks import BlockEntry, Version, list_blocks
from quorumcast_worker.store.changes import load_changes
from quorumcast_worker.store.database import Database

# About the memory of an id in the index, and of a changed series' objects beside its rows.
_ID_BYTES, _PATCH_BYTES = 200, 600


@dataclass(frozen=True)
class Catalogue:
    """blocks, block_of: the series as trained. changes: by revision, each with its stored size."""

    revision: int
    blocks: list[BlockEntry]
    block_of: Mapping[str, BlockEntry]
    changes: Mapping[int, tuple[Change, int]]

    @cached_property
    def in_turn(self) -> list[Change]:
        return [change for change, _ in self.changes.values()]

    @cached_property
    def retired(self) -> frozenset[str]:
        """The trained series whose committees no longer count, even if their ids came back."""
        retirements = (change for change in self.in_turn if isinstance(change, Retirement))
        return frozenset(key for each in retirements for key in each.keys if key in self.block_of)

    @cached_property
    def newcomers(self) -> dict[str, Series]:
        """The series that came after training, in the order that they came."""
        found: dict[str, Series] = {}
        for change in self.in_turn:
            for key in [key for key in change.keys if not self.is_trained(key)]:
                if (series := follow(key, found.get(key), [change])) is None:
                    found.pop(key, None)
                else:
                    found[key] = series
        return found

    def is_trained(self, key: str) -> bool:
        return key in self.block_of and key not in self.retired

    def __len__(self) -> int:
        return len(self.block_of) - len(self.retired) + len(self.newcomers)

    def ids(self) -> Iterator[Label | None]:
        trained = (unique_id for block in self.blocks for unique_id in block.ids)
        yield from (unique_id for unique_id in trained if key_of(unique_id) not in self.retired)
        yield from (series.id for series in self.newcomers.values())

    def memory(self) -> int:
        changed = sum(size + _PATCH_BYTES * len(each.keys) for each, size in self.changes.values())
        return _ID_BYTES * len(self.block_of) + changed


def load_catalogue(
    database: Database, version: Version, revision: int, earlier: Catalogue | None
) -> Catalogue:
    """With every change up to `revision`, and perhaps newer ones. Reads what `earlier` lacks."""
    unchanged = revision == version.since
    changes = (
        {} if unchanged else load_changes(database, version, earlier.changes if earlier else {})
    )
    if earlier is not None:
        return Catalogue(revision, earlier.blocks, earlier.block_of, changes)
    blocks = list_blocks(database, version)
    block_of = {key_of(unique_id): block for block in blocks for unique_id in block.ids}
    return Catalogue(revision, blocks, block_of, changes)
