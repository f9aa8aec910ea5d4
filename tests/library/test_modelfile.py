"""A model file gives back the same model, or is refused."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.errors import InvalidModelFile
from quorumcast.records import Record
from quorumcast.storage import blobs
from quorumcast.storage.modelfile import read_model, write_model


@pytest.fixture(scope="module")
def model(monthly):
    rows = pd.concat([monthly(50, seed, unique_id=seed) for seed in (1, 2)])
    return quorumcast.fit(rows.drop([48, 49]), 3, preset="fast").append(rows)


def content_of(model):
    return b"".join(write_model(model.header, model.series.values()))


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "shops.qcm")
    loaded = quorumcast.load(tmp_path / "shops.qcm")
    assert loaded.forecast(paths=3) == model.forecast(paths=3)
    assert loaded.describe() == model.describe()
    assert loaded.live_report() == model.live_report()
    assert content_of(loaded) == content_of(model)


def test_a_failed_save_keeps_the_old_file(model, tmp_path):
    model.save(path := tmp_path / "shops.qcm")
    with pytest.raises(AttributeError):
        replace(model, series={"1": None}).save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content_of(model), [path])


def test_any_changed_byte_or_lost_end_is_refused(model):
    pieces = list(write_model(model.header, model.series.values()))
    content = b"".join(pieces)
    damaged = [b"".join(pieces[:-1]), content + b"x", pickle.dumps(model.options), b""]
    for place in [*range(40), *range(40, len(content), len(content) // 100)]:
        flipped = bytearray(content)
        flipped[place] ^= 0x40
        damaged += [flipped, content[:place]]
    for each in damaged:
        with pytest.raises(InvalidModelFile):
            read_model(io.BytesIO(each))


def test_a_newer_format_is_refused_by_its_number(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "FORMAT", 99)
        content = content_of(model)
    with pytest.raises(InvalidModelFile, match="format 99"):
        read_model(io.BytesIO(content))


@pytest.mark.parametrize(
    "change",
    [
        lambda series: {"id": ["a"]},
        lambda series: {"start": 0.5},
        lambda series: {"calendar": replace(series.calendar, zone="Nowhere/Land", offset=0)},
        lambda series: {"calendar": replace(series.calendar, origin="x")},
        lambda series: {"records": (Record(np.ones((50, 2)), np.ones((50, 0))),)},
    ],
)
def test_sound_checksums_do_not_excuse_unsound_contents(model, change):
    fitted = model.series["1"]
    odd = fitted.with_series(replace(fitted.series, **change(fitted.series)))
    with pytest.raises(InvalidModelFile):
        read_model(io.BytesIO(content_of(replace(model, series={"1": odd}))))
