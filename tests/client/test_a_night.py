"""The nightly script of docs/operations.md, as it is printed there."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from deployments import monthly

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def test_the_script_appends_and_publishes_and_stops_at_an_odd_date(
    server, api, name, tmp_path, monkeypatch
):
    script = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    api.train(name, monthly(2, 60))
    monkeypatch.setenv("QUORUMCAST_URL", server.url)
    monkeypatch.setattr(sys, "argv", ["night.py", name, str(file := tmp_path / "sales.csv")])

    def night(*times):
        pd.DataFrame({"unique_id": ["s0", "s1"], "ds": times, "y": 120}).to_csv(file, index=False)
        exec(script, {})

    for month in ("2005-01-01", "2005-02-01", "2005-02-01"):
        night(month, month)
    with pytest.raises(SystemExit, match="2006-03-01"):
        night("2005-03-01", "2006-03-01")
    assert len(api.call("GET", f"/v1/models/{name}/changes")["items"]) == 2
    assert api.call("GET", f"/v1/models/{name}/accuracy")["n_published"] == 1
