"""`python -m quorumcast_service` is the `quorumcast` command."""

from quorumcast_service.cli import main

if __name__ == "__main__":
    main()
