"""A bounded cache for what the API reads from the store. A key's value never goes stale."""

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache


class Cache:
    """A cache that drops its least recently used entries past so many bytes. Thread-safe."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries = LRUCache[Hashable, tuple[Any, int]](capacity, lambda entry: entry[1])
        self._lock = threading.Lock()

    @property
    def size(self) -> float:
        """The estimated bytes of all entries."""
        return self._entries.currsize

    def get(self, key: Hashable) -> Any:
        """The value, or None if it is not cached."""
        with self._lock:
            entry = self._entries.get(key)
        return entry and entry[0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        """Keep a value of about `size` bytes, unless it alone would overfill the cache."""
        if size <= self.capacity:
            with self._lock:
                self._entries[key] = (value, size)
