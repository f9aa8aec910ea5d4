"""The `quorumcast` command."""

import os


def main() -> None:
    """Run the command line."""
    # BLAS reads these when numpy is first imported. The matrices are small, so threads only cost.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"

    from quorumcast_service.cli.app import run

    run()
