"""Writes a database with every kind of change, and its histories. It ran once, under format 2."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from in_process import InProcess
from quorumcast.storage.blobs import FORMAT
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.migrate import open_database


def rows(ids, first, end, freq="D", start="2024-01-01"):
    times = pd.date_range(start, periods=end, freq=freq)[first:].strftime("%F").tolist()
    cells = [(key, time, 5 + step % 3) for key in ids for step, time in enumerate(times)]
    return dict(zip(("unique_id", "ds", "y"), zip(*cells, strict=True), strict=True))


def change_often(api, name, absent):
    def remove(ids, **span):
        query = {"unique_id": list(ids)} | {key.rstrip("_"): time for key, time in span.items()}
        api.call("DELETE", f"/v1/models/{name}/observations", params=query)

    api.train(name, rows("abcd", 0, 60), absent=absent)
    for day in range(60, 70):
        api.append(name, rows("ab" if day % 2 else "a", day, day + 1))
    api.append(name, rows("n", 50, 68))
    remove("an", from_="2024-03-02", to="2024-03-03")
    remove("c", to="2024-01-05")
    api.call("DELETE", f"/v1/models/{name}/series", params={"unique_id": "d"})
    api.wait(api.call("POST", f"/v1/models/{name}/retrain", {}))
    api.append(name, rows("a", 72, 73))
    remove("b", from_="2024-02-10", to="2024-02-11")


def change_the_weekday(api, name):
    for start in ("2024-01-01", "2024-01-07"):
        api.train(name, rows("ab", 0, 20, "7D", start))
        api.append(name, rows("a", 20, 22, "7D", start))
    api.call("POST", f"/v1/models/{name}/rollback")


if __name__ == "__main__":
    assert FORMAT == 2, "a later format cannot write what format 2 stored"
    with tempfile.TemporaryDirectory() as folder:
        url = Settings(data_dir=folder).database()
        with closing(open_database(url)) as database, InProcess(database) as api:
            change_often(api, "sales", "zero")
            change_often(api, "plain", "missing")
            change_the_weekday(api, "weeks")
            names = ("sales", "plain", "weeks")
            paths = [f"/v1/models/{name}/history?version={n}" for name in names for n in (1, 2)]
            histories = {path: api.call("GET", path) for path in paths}
        with closing(sqlite3.connect(url.database)) as source:
            source.execute(f"VACUUM INTO '{folder}/copy.db'")
        packed = gzip.compress(Path(folder, "copy.db").read_bytes())
    Path(__file__).with_name("quorumcast.db.gz").write_bytes(packed)
    Path(__file__).with_name("histories.json").write_text(json.dumps(histories) + "\n")
