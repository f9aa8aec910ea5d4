"""No process outlives the one that started it, even if that one was killed."""

import os
import threading
import time


def exit_when_orphaned(parent: int) -> None:
    """End this process soon after `parent` does. Leases see to any work in hand."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, name="orphan-watch", daemon=True).start()
