"""Which series a version holds at a revision, and where. No block is read to know that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from quorumcast.data.changes import Change, follow
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Label
from quorumcast.data.series import Series, key_of
from quorumcast_worker.store.blocks import BlockEntry, Version, list_blocks
from quorumcast_worker.store.changes import Log, load_changes
from quorumcast_worker.store.database import Database

# About the memory of an id in an index, and of a patch's objects beside its numbers.
ID_BYTES, _PATCH_BYTES = 200, 500


@dataclass(frozen=True)
class Catalogue:
    """The index of a version's series: in `blocks` as they were trained, with the `log` since."""

    revision: int
    layout: Layout
    blocks: list[BlockEntry]
    block_of: Mapping[str, BlockEntry]
    log: Log

    @cached_property
    def changes(self) -> list[Change]:
        """The changes, oldest first."""
        return list(self.log.values())

    @cached_property
    def retired(self) -> frozenset[str]:
        """The trained series whose committees no longer count, even if their ids came back."""
        retired = (key for change in self.changes for key in change.retired)
        return frozenset(key for key in retired if key in self.block_of)

    @cached_property
    def newcomers(self) -> dict[str, Series]:
        """The series that came after training, each up to its own last row."""
        keys: dict[str, None] = {}
        for change in self.changes:
            # Unlike `-` between key views, `difference` does not walk all the trained series.
            if untrained := set(change.patches).difference(self.block_of) | self.retired:
                keys |= dict.fromkeys(key for key in change.patches if key in untrained)
        found = ((key, follow(key, None, self.changes, self.layout)) for key in keys)
        return {key: series for key, series in found if series}

    def is_trained(self, key: str) -> bool:
        """Whether the series has a stored committee that still counts."""
        return key in self.block_of and key not in self.retired

    def __len__(self) -> int:
        return len(self.block_of) - len(self.retired) + len(self.newcomers)

    def ids(self) -> Iterator[Label | None]:
        """The ids of the trained series, then those of the newcomers."""
        trained = (unique_id for block in self.blocks for unique_id in block.ids)
        yield from (unique_id for unique_id in trained if key_of(unique_id) not in self.retired)
        yield from (series.id for series in self.newcomers.values())

    def memory(self) -> int:
        """About how many bytes the catalogue takes."""
        changed = sum(8 * own.n_values + _PATCH_BYTES * len(own.patches) for own in self.changes)
        return ID_BYTES * len(self.block_of) + changed


def load_catalogue(
    database: Database, version: Version, revision: int, earlier: Catalogue | None
) -> Catalogue:
    """Read a catalogue that is at least at `revision`, reusing what `earlier` holds."""
    known, layout = earlier.log if earlier else {}, version.header.layout
    log = {} if revision == version.since else load_changes(database, version, known)
    if earlier is not None:
        return Catalogue(revision, layout, earlier.blocks, earlier.block_of, log)
    blocks = list_blocks(database, version)
    block_of = {key_of(unique_id): block for block in blocks for unique_id in block.ids}
    return Catalogue(revision, layout, blocks, block_of, log)
