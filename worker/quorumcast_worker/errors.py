"""What the store refuses or cannot do, each with a stable code."""


class StoreError(Exception):
    """A request that the store cannot meet; the message says why."""

    code: str


class NotFound(StoreError):
    """No such job, model, version or alias."""

    code = "not_found"


class Conflict(StoreError):
    """The present state does not allow the change."""

    code = "conflict"


class Overtaken(Conflict):
    """The model changed between reading it and writing to it."""

    def __init__(self) -> None:
        super().__init__("the model was changed by other requests meanwhile; try again")


class KeyReused(StoreError):
    """An idempotency key that came before with another request."""

    code = "idempotency_key_reused"


class QueueFull(StoreError):
    """Too many jobs are unfinished."""

    code = "queue_full"


class Unavailable(StoreError):
    """The database does not answer. Trying again later may work."""

    code = "unavailable"

    def __init__(self, message: str = "the database does not answer") -> None:
        super().__init__(message)


class DiskFull(Unavailable):
    """The database answers but cannot write."""

    code = "disk_full"

    def __init__(self) -> None:
        super().__init__(
            "the database cannot write: its disk is full or failing. "
            "What was stored before is intact; free some space and try again"
        )
