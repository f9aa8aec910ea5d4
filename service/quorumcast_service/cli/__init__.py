"""The `quorumcast` command."""

import atexit
import gc
import io
import os
import sys


def main() -> None:
    """Run the command line."""
    # BLAS reads these when numpy is first imported. The matrices are small, so threads only cost.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    # Imports make many objects and little garbage. Looking for it, as they load and again at the
    # end, would take a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from quorumcast_service.cli.app import run

    run()
