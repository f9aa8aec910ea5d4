"""Compression of what the store holds most of. Counts of sales shrink to about a tenth."""

import struct

import pyarrow as pa

# No blob starts like this, so those that were stored as they are need no mark.
_MARK = b"\x89QCzstd\n"
_HEAD = struct.Struct("<8sQ")


def pack(blob: bytes) -> bytes:
    """Compress a blob with zstd, behind a mark and its size."""
    packed: bytes = pa.compress(blob, "zstd", asbytes=True)
    return _HEAD.pack(_MARK, len(blob)) + packed


def unpack(stored: bytes) -> bytes:
    """The blob that `pack` was given, or one that was stored as it is."""
    if not stored.startswith(_MARK):
        return stored
    packed, size = memoryview(stored)[_HEAD.size :], _HEAD.unpack_from(stored)[1]
    blob: bytes = pa.decompress(packed, size, "zstd", asbytes=True)
    return blob
