"""The `quorumcast` command."""

import io
import os
import sys


def main() -> None:
    """Run the command line."""
    # BLAS reads these when numpy is first imported. The matrices are small, so threads only cost.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from quorumcast_service.cli.app import run

    run()
