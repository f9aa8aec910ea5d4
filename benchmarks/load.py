"""Many clients at once, light, heavy and impatient, while `/healthz` and `control` are timed.

    python benchmarks/load.py [--clients 64] [--seconds 60] [--series 5001] [--postgres]

No reply may be a 5xx, and the 99th percentile of each probe may be at most ten times that on the
idle server. The clients run in a process of their own, at low priority, as if on other machines.
"""

import argparse
import gzip
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context

import httpx
import numpy as np
from support.deployments import Api, Postgres, Quorumcast, monthly, plant

from harness import print_table

MOST_SLOWER = 10
PROBE_PAUSE = 0.01
# Of sixteen clients: how many do what, and the mean pause in seconds between their requests.
CROWD = {
    "one forecast": (5, 0.2),
    "gzipped forecast": (1, 0.2),
    "append": (3, 0.5),
    "100 forecasts": (1, 0.5),
    "every forecast": (1, 1),
    "paths": (1, 1),
    "large upload": (1, 1),
    "packed file": (1, 1),
    "abandoned accuracy": (2, 0.2),
}
CONTROL = {
    "history": {"y": [0.0] * 40, "u": [0.0] * 39 + [None]},
    "setpoint": {"y": 1.0},
    "bounds": {"u": [-2, 2]},
    "move_penalty": {"u": 0.1},
    "horizon": 20,
}


def actions(n_series):
    """For each kind of client, a function from its connection and a series' id to a reply."""
    path = "/v1/models/shop"
    upload = {"name": "spare", "data": monthly(n_series, 120), "horizon": 6, "preset": "fast"}
    upload = json.dumps(upload).encode()
    packed = {"file": gzip.compress(b"y\n" + b"1\n" * (n_series * 60_000))}
    some = [f"s{i}" for i in range(min(n_series, 100))]

    def forecast(api, form="json", **request):
        return api.post(f"{path}/forecast?format={form}", json=request)

    def gzipped(api, one):
        content = gzip.compress(json.dumps({"unique_id": one}).encode())
        return api.post(f"{path}/forecast", content=content, headers={"Content-Encoding": "gzip"})

    def append(api, one):
        row = {"unique_id": [one], "ds": ["2005-07-01"], "y": [random.uniform(50, 150)]}
        return api.post(f"{path}/observations", json={"data": row})

    def upload_and_cancel(api, _):
        reply = api.post("/v1/models", content=upload)
        return api.post(f"/v1/jobs/{reply.json()['id']}/cancel") if reply.is_success else reply

    return {
        "one forecast": lambda api, one: forecast(api, unique_id=one),
        "gzipped forecast": gzipped,
        "append": append,
        "100 forecasts": lambda api, _: forecast(api, unique_id=some),
        "every forecast": lambda api, _: forecast(api, "csv"),
        "paths": lambda api, _: forecast(api, unique_id=some[:20], horizon=50, paths=2000),
        "large upload": upload_and_cancel,
        "packed file": lambda api, _: api.post("/v1/preview", files=packed),
        "abandoned accuracy": lambda api, _: api.get(f"{path}/accuracy", timeout=0.5),
    }


def crowd(url, n_clients, n_series, begin, end):
    """The count of each kind of request by its status."""
    os.nice(10)
    acts = actions(n_series)
    kinds = [kind for kind, (count, _) in CROWD.items() for _ in range(count)]

    def client(number):
        kind, rng, seen = kinds[number % len(kinds)], random.Random(number), Counter()
        with Api(url) as api:
            time.sleep(max(begin - time.time(), 0))
            while time.time() < end:
                try:
                    status = acts[kind](api, f"s{rng.randrange(n_series)}").status_code
                except httpx.TimeoutException:
                    status = "left"
                seen[kind, status] += 1
                time.sleep(rng.expovariate(1 / CROWD[kind][1]))
        return seen

    with ThreadPoolExecutor(n_clients) as pool:
        return sum(pool.map(client, range(n_clients)), Counter())


def probe(api, until, statuses):
    """The milliseconds of each `/healthz` and each `control`."""
    requests = {"/healthz": ("GET", None), "/v1/models/plant/control": ("POST", CONTROL)}
    taken = {path: [] for path in requests}
    while time.time() < until:
        for path, (method, body) in requests.items():
            started = time.perf_counter()
            statuses[path, api.request(method, path, json=body).status_code] += 1
            taken[path].append(1e3 * (time.perf_counter() - started))
            time.sleep(PROBE_PAUSE)
    return taken


def run(args):
    with ExitStack() as stack:
        folder, settings = stack.enter_context(tempfile.TemporaryDirectory()), {}
        if args.postgres:
            settings["database_url"] = stack.enter_context(Postgres()).new_database()
        server = stack.enter_context(Quorumcast("serve", folder, **settings))
        api, statuses = stack.enter_context(server.client()), Counter()
        api.train("shop", monthly(args.series))
        api.append("shop", monthly(args.series, 66))
        api.train("plant", plant(600), preset="default", controls=["u"])
        probe(api, time.time() + 1, Counter())
        idle = probe(api, time.time() + args.seconds / 4, statuses)
        begin = time.time() + 10  # The crowd first makes its bodies.
        end = begin + args.seconds
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            others = pool.submit(crowd, server.url, args.clients, args.series, begin, end)
            time.sleep(begin - time.time())
            loaded = probe(api, end, statuses)
            return idle, loaded, statuses + others.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--series", type=int, default=5001, help="over 5,000 is heavy")
    parser.add_argument("--postgres", action="store_true")
    idle, loaded, statuses = run(parser.parse_args())
    print_table(
        ["Request", "Status", "Count"], [[*key, n] for key, n in sorted(statuses.items(), key=str)]
    )
    rows = []
    for path in idle:
        (median, slow), (busy_median, busy_slow) = (
            np.percentile(taken[path], [50, 99]).tolist() for taken in (idle, loaded)
        )
        rows.append([path, median, slow, busy_median, busy_slow, busy_slow / slow])
    print_table(["Probe, ms", "Idle 50%", "Idle 99%", "Loaded 50%", "Loaded 99%", "Ratio"], rows)
    faults = [f"{kind}: {status}" for kind, status in statuses if str(status).startswith("5")]
    faults += [f"{row[0]} is {row[-1]:.1f} times slower" for row in rows if row[-1] > MOST_SLOWER]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
