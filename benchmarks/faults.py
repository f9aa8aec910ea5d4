"""Kill and freeze parts of the service at random while it trains, and check that nothing is lost.

    python benchmarks/faults.py [--jobs 200] [--faults 200] [--deployment serve|split]

Every accepted job must end with exactly one version, whose model file equals, byte for byte,
that of the same job run undisturbed. `split` needs Redis and PostgreSQL to be installed.
"""

import argparse
import sys

from support.killing import DEPLOYMENTS, run


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deployment", choices=DEPLOYMENTS, help="default: both")
    args = parser.parse_args()
    if not 0 < args.faults <= args.jobs:
        parser.error("--faults must be between 1 and --jobs")
    print("| Deployment | Jobs | Faults | Chunks run again | Jobs lost or changed | Seconds |")
    print("|---|---:|---|---:|---:|---:|")
    faults = []
    for name in [args.deployment] if args.deployment else DEPLOYMENTS:
        report = run(name, args.jobs, args.faults, args.seed)
        kills = ", ".join(f"{victim} {count}" for victim, count in sorted(report.kills.items()))
        cells = name, report.jobs, kills, report.repeated_chunks, len(report.faults)
        print("|", *(f"{cell} |" for cell in cells), f"{report.seconds:.0f} |", flush=True)
        faults += report.faults
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
