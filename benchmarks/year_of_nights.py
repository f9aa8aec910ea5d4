"""A year of nights through `quorumcast serve`, with no retraining: does a night stay as quick?

    python benchmarks/year_of_nights.py [--series 1000] [--nights 365] [--absent zero]

Each night appends a day to every series, removes the oldest day from every series and one recent
day from a tenth of them, and publishes all forecasts. Times are medians over the ten nights up to
the one named. Live accuracy is asked for on that night alone.
"""

import argparse
import sqlite3
import tempfile
from contextlib import closing

import numpy as np
from support.deployments import Quorumcast

from catalogue import sales
from harness import print_table, times

PATH, DAYS, HORIZON, IDS_IN_A_URL = "/v1/models/m", 365, 14, 100
STORED = """SELECT (SELECT count(*) FROM changes), (SELECT sum(length(content)) FROM changes),
    (SELECT sum(length(content)) FROM forecasts), page_count * page_size
    FROM pragma_page_count, pragma_page_size"""


def date(day):
    return str(np.datetime64("2022-01-01") + day)


def night(api, n_series, number):
    """The seconds of its append, its removals and its forecast."""
    day, rng = DAYS + number, np.random.default_rng(number)
    rows = sales(n_series, day, day + 1)

    def remove(ids, span):
        for first in range(0, len(ids), IDS_IN_A_URL):
            query = {"unique_id": ids[first : first + IDS_IN_A_URL], **span}
            api.call("DELETE", f"{PATH}/observations", params=query)

    def removals():
        remove(list(range(n_series)), {"to": date(number)})
        some = rng.choice(n_series, n_series // 10, replace=False).tolist()
        remove(some, {"from": date(day - 2), "to": date(day - 2)})

    def publish():
        reply = api.post(f"{PATH}/forecast?format=csv", json={"publish": True})
        assert reply.content.count(b"\n") == 1 + n_series * HORIZON

    steps = (lambda: api.call("POST", f"{PATH}/observations", files=rows), removals, publish)
    return [times(step, 1)[0] for step in steps]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--absent", choices=["missing", "zero"], default="missing")
    args = parser.parse_args()
    fields = {"name": "m", "horizon": HORIZON, "preset": "fast", "absent": args.absent}
    seconds, rows = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        Quorumcast("serve", folder) as server,
        server.client() as api,
    ):
        api.finish(api.call("POST", "/v1/models", data=fields, files=sales(args.series, 0, DAYS)))
        for number in range(1, args.nights + 1):
            seconds.append(night(api, args.series, number - 1))
            if number in (10, 30, 90, 180, 270, args.nights):
                medians = np.median([[*own, sum(own)] for own in seconds[-10:]], axis=0)
                (accuracy,) = times(lambda: api.call("GET", f"{PATH}/accuracy"), 1)
                with closing(sqlite3.connect(server.data_dir / "quorumcast.db")) as database:
                    entries, *sizes = database.execute(STORED).fetchone()
                rows.append([number, *medians, accuracy, entries, *(size / 1e6 for size in sizes)])
    steps = ["Append, s", "Remove, s", "Publish, s", "Night, s", "Accuracy, s"]
    print_table(["Night", *steps, "Log entries", "Log, MB", "Forecasts, MB", "Database, MB"], rows)


if __name__ == "__main__":
    main()
