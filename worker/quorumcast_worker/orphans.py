"""No process outlives the one that started it, even if that one was killed."""

import os
import threading
import time

_CHECK_SECONDS = 0.25


def exit_when_orphaned(parent: int) -> None:
    """End this process soon after `parent` does. Leases recover any work in hand."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, name="orphan-watch", daemon=True).start()
