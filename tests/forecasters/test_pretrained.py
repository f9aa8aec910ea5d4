"""The option `pretrained` where it is refused or cannot run. None of this needs the extra."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import quorumcast
from deployments import monthly, plant
from quorumcast.errors import InvalidModelFile, InvalidOption, PretrainedUnavailable
from quorumcast.fitting.batch import prepare_for_fit
from quorumcast.forecasters.pretrained.forecaster import Pretrained
from quorumcast.options import BacktestOptions, FitOptions
from quorumcast_worker.chunking import cut_into_chunks, least_work
from quorumcast_worker.job_spec import JobSpec


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)


def save_as_trained_elsewhere(path, digest="0" * 64):
    """Write a model in which the pretrained forecaster holds half of the weight."""
    model = quorumcast.fit(monthly(2, 20), 4)
    shared = replace(
        model.shared,
        forecasters=(Pretrained(digest, 512, 4),),
        weights=np.array([0.5, 0.5]),
        series_weights={},
    )
    series = {key: replace(each, shared=shared) for key, each in model.series.items()}
    options = model.options.model_copy(update={"pretrained": True})
    replace(model, options=options, series=series, shared=shared).save(path)
    return path


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"controls": ["u"]}, "does not suit a plant"),
        ({"target": ["y", "u"]}, "does not suit a plant"),
        ({"inputs": ["u"], "dead_time": {"u": 2}}, "does not suit a plant"),
        ({"shared": False}, "needs `shared`"),
        ({"preset": "paper"}, "other than `paper`"),
    ],
)
def test_the_option_is_refused_where_it_cannot_work(options, reason):
    with pytest.raises(InvalidOption, match=reason):
        quorumcast.fit(plant(), 4, pretrained=True, **options)


@pytest.mark.parametrize("work", [quorumcast.fit, quorumcast.backtest])
def test_a_fit_without_the_extra_names_the_command(no_extra, work):
    with pytest.raises(PretrainedUnavailable, match=r"pip install 'quorumcast\[pretrained\]'"):
        work(monthly(), 4, pretrained=True)


def test_without_the_extra_a_model_opens_but_does_not_forecast(no_extra, tmp_path):
    model = quorumcast.load(save_as_trained_elsewhere(tmp_path / "model.qcm"))
    assert len(model.history()["y"]) == 40
    assert model.describe()["shared"]["forecasters"][1]["digest"] == "0" * 64
    with pytest.raises(PretrainedUnavailable, match="pip install"):
        model.forecast()


def test_a_stored_digest_is_checked(tmp_path):
    with pytest.raises(InvalidModelFile):
        quorumcast.load(save_as_trained_elsewhere(tmp_path / "model.qcm", "../weights"))


def test_the_limit_on_work_counts_each_forecast_of_a_backtest():
    header, series = prepare_for_fit(monthly(200), FitOptions(horizon=4, preset="fast"))
    costly = replace(header, options=header.options.model_copy(update={"pretrained": True}))
    plain, three, six = (
        JobSpec(header=own, model=None, backtest=BacktestOptions(n_windows=count, refit=False))
        for own, count in ((header, 3), (costly, 3), (costly, 6))
    )
    work = [least_work(spec, series) for spec in (plain, three, six)]
    assert work[1] > 10 * work[0]
    assert work[2] - work[0] == 2 * (work[1] - work[0])
    workload = cut_into_chunks(six, series)
    assert workload.work >= work[2]
    assert max(chunk.series for chunk in workload.chunks) < 50


def test_a_server_without_the_weights_refuses_only_what_needs_them(launch, tmp_path):
    file = save_as_trained_elsewhere(tmp_path / "model.qcm").read_bytes()
    with launch(pretrained=tmp_path / "absent", workers=1).client() as api:
        api.call("POST", "/v1/models/m/file", content=file)
        jobs = api.call("GET", "/v1/jobs")["items"]
        for path, request in {
            "/v1/models": {"name": "n", "data": monthly(), "horizon": 4, "pretrained": True},
            "/v1/backtests": {"data": monthly(), "horizon": 4, "pretrained": True},
            "/v1/models/m/retrain": {},
            "/v1/models/m/backtest": {},
            "/v1/models/m/forecast": {},
        }.items():
            reply = api.post(path, json=request)
            assert (reply.status_code, reply.json()["code"]) == (422, "pretrained_unavailable")
            assert str(tmp_path) not in reply.text
        assert api.call("GET", "/v1/jobs")["items"] == jobs
        named = {"name": "n", "data": monthly(), "horizon": 4, "pretrained": "amazon/chronos-2"}
        assert api.post("/v1/models", json=named).json()["code"] == "invalid_option"

        assert api.call("GET", "/v1/models/m")["options"]["pretrained"] is True
        api.append("m", {"unique_id": ["s0"], "ds": ["2001-09-01"], "y": [110]})
        assert len(api.call("GET", "/v1/models/m/history")["history"]["y"]) == 41
        api.finish(api.call("POST", "/v1/models/m/retrain", {"pretrained": False}))
        assert len(api.forecast("m")["forecast"]["yhat"]) == 8
