"""The worker that `quorumcast serve` starts, given the id of its parent process."""

import sys

from quorumcast_worker.orphans import exit_when_orphaned

if __name__ == "__main__":
    exit_when_orphaned(int(sys.argv[1]))

    from quorumcast_worker.process import run_worker
    from quorumcast_worker.settings import Settings

    run_worker(Settings.load())
