"""Explanations, totals and sums from a real server and from the command line."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import quorumcast

FIT = {"horizon": 3, "hierarchy": [[], ["region"]], "inputs": ["promo"], "preset": "fast"}
PLAN = {"promo": [0, 1, 0]}


@pytest.fixture(scope="module")
def shops():
    """Enough daily rows for shared networks, so that a job runs in stages."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=200)
    promo = (rng.random(200) < 0.3) * 1
    return pd.concat(
        pd.DataFrame(
            {"unique_id": f"s{n}", "region": "ns"[n % 2], "ds": days, "promo": promo}
        ).assign(y=rng.poisson(50 + 5 * days.day_of_week + 20 * promo))
        for n in range(9)
    )


def test_a_server_gives_what_the_library_gives(server, name, shops):
    past = (shops.index < 198) & (shops.unique_id != "s8")
    asked = {"future": PLAN, "explain": True, "paths": 2}
    with quorumcast.Client(server.url) as client:
        models = [client.fit(shops[past], name=name, **FIT), quorumcast.fit(shops[past], **FIT)]
        assert models[1].shared
        remote, local = (each.append(shops[~past]).retire("s0") for each in models)
        for ids in (None, "total", "s8"):
            got, expected = (each.forecast(unique_id=ids, **asked) for each in (remote, local))
            # The networks work in single precision, and an effect is a difference of forecasts.
            pd.testing.assert_frame_equal(got.to_pandas(), expected.to_pandas(), atol=1e-4)
            np.testing.assert_allclose(got.paths, expected.paths, rtol=1e-4)
        got, expected = (each.forecast(future=PLAN, sum_over="M") for each in (remote, local))
        pd.testing.assert_frame_equal(got.to_pandas(), expected.to_pandas())
        assert remote.history("region=n") == local.history("region=n")
        assert remote.describe()["totals"] == ["total", "region=n", "region=s"]
        assert remote.describe("total")["series"][0]["inputs"][0]["worth"] > 0.3

        remote.retrain()
        current = client.model(name)
        means = current.forecast(future=PLAN).to_pandas().groupby("unique_id")["mean"].sum()
        assert means["total"] == pytest.approx(means.filter(regex=r"^s\d").sum())
        rows = current.backtest(n_windows=2).to_pandas()
    expected = quorumcast.backtest(shops[shops.unique_id != "s0"], n_windows=2, **FIT)
    pd.testing.assert_frame_equal(rows, expected.to_pandas())


def test_the_flags(shops, tmp_path):
    shops.assign(y=shops.y.mask(shops.index >= 197)).to_csv(tmp_path / "shops.csv", index=False)
    flags = (
        "--horizon 3 --inputs promo --hierarchy total,region --explain --preset fast --workers 1"
    )
    command = [sys.executable, "-m", "quorumcast_service", "forecast", "shops.csv", *flags.split()]
    command += ["--sum-over", "3"]
    table = pd.read_csv(io.BytesIO(subprocess.check_output(command, cwd=tmp_path)))
    assert (table.steps == 3).all()
    assert list(table.unique_id[:3]) == ["total", "region=n", "region=s"]
    np.testing.assert_allclose(table.filter(regex="baseline|effect").sum(axis=1), table.yhat)
