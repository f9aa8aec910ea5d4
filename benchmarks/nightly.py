"""Stored daily series through `quorumcast serve`: their first forecast, and the next night's.

    python benchmarks/nightly.py [--peer PYTHON] [--series 10000] [--days 365 1096]

The first forecast is of a tenth of the series, beside `predict` of statsforecast's AutoETS in its
own process. A night is one day appended to every series, and then all their forecasts.
"""

import argparse
import tempfile
from pathlib import Path

from support.deployments import Quorumcast

from catalogue import HORIZON, sales
from harness import print_table, run_peer, times

FORECAST = "/v1/models/m/forecast?format=csv"
PEER = """
import json, sys, time
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS
source, horizon = json.load(sys.stdin)
model = StatsForecast([AutoETS(7)], freq="D").fit(pd.read_parquet(source))
started = time.perf_counter()
model.predict(horizon, level=[80, 95])
print(time.perf_counter() - started)
"""


def measure(n_series, days, preset):
    """The seconds of the fit, of the first forecast, and of a night's append and forecast."""
    history, night = sales(n_series, 0, days), sales(n_series, days, days + 1)
    fields = {"name": "m", "horizon": HORIZON, "preset": preset}
    with (
        tempfile.TemporaryDirectory() as folder,
        Quorumcast("serve", folder, workers=2) as server,
        server.client() as api,
    ):

        def train():
            api.finish(api.call("POST", "/v1/models", data=fields, files=history))

        def forecast():
            assert api.post(FORECAST).content.count(b"\n") == 1 + n_series * HORIZON

        def append():
            api.call("POST", "/v1/models/m/observations", files=night)

        return [times(step, 1)[0] for step in (train, forecast, append, forecast)]


def peer_seconds(python, n_series, days):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "sales")
        source.write_bytes(sales(n_series, 0, days)["file"].getvalue())
        return run_peer(python, PEER, [str(source), HORIZON])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--days", type=int, nargs="+", default=[365, 1096])
    parser.add_argument("--presets", nargs="+", default=["default", "fast"])
    parser.add_argument("--peer")
    args = parser.parse_args()
    if args.peer:
        size = args.series // 10, args.days[0]
        theirs = peer_seconds(args.peer, *size)
        firsts = {preset: measure(*size, preset)[1] for preset in args.presets}
        print_table(
            ["Preset", f"First forecast of {size[0]:,} series, s", "`predict`, s", "Ratio"],
            [[f"`{preset}`", ours, theirs, ours / theirs] for preset, ours in firsts.items()],
        )
    rows = []
    for preset in args.presets:
        for days in args.days:
            fit, _, append, forecast = measure(args.series, days, preset)
            rows.append([f"`{preset}`", days, fit, append, forecast, (append + forecast) / fit])
    print_table(["Preset", "Days", "Fit, s", "Append, s", "Forecast, s", "Night ÷ fit"], rows)


if __name__ == "__main__":
    main()
