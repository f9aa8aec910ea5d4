"""A model file gives back the same model, or is refused."""

import io
import pickle
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.basics.records import Record
from quorumcast.errors import InvalidModelFile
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


def leaves(tree, path=()):
    """The path to every array of floats and every count in a stored tree."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from leaves(tree[key], (*path, key))
    elif type(tree) is int or (
        isinstance(tree, np.ndarray) and tree.dtype.kind == "f" and tree.size
    ):
        yield path


# A missing value, a floor of minus infinity, and the record of a fit may hold any number.
MAY_BE_ANYTHING = {"diagnostics", "closers", "limits", "held_out", "format"}


@pytest.mark.parametrize("kind", ["shop", "networks", "plant"])
def test_every_stored_number_is_checked_on_loading(kind):
    rng = np.random.default_rng(0)
    u = rng.normal(size=50).repeat(4)
    table = {"y": 20 + np.convolve(u, 0.6 ** np.arange(9))[:200] + rng.normal(0, 0.1, 200), "u": u}
    options = {
        "shop": {"inputs": ["u"], "holidays": "DE"},
        "networks": {"pruning": "obd", "preset": "fast", "target": "y"},
        "plant": {"controls": ["u"], "preset": "fast"},
    }[kind]
    dates = {"ds": pd.date_range("2024-01-01", periods=200)} if kind == "shop" else {}
    model = quorumcast.fit(table | dates, 3, **options)
    for stored in filter(None, (model.series[""].committee, model.shared)):
        blob = blobs.to_blob("part", stored.to_stored())
        with blobs.open_blob(blob, "part", None) as section:
            paths = [path for path in leaves(section.tree) if not MAY_BE_ANYTHING & set(path)]
        assert len(paths) > 15
        for *way, last in paths:
            with pytest.raises(InvalidModelFile), blobs.open_blob(blob, "part", None) as section:
                parent = reduce(getitem, way, section.tree)
                parent[last] = -7 if type(parent[last]) is int else np.nan * parent[last]
                type(stored).from_stored(section)
                pytest.fail(f"{(*way, last)} is not checked")


def test_saving_and_loading_changes_nothing_that_follows(tmp_path):
    months = pd.date_range("2018-01-01", periods=60, freq="MS")
    y = 100 + 40 * np.sin(np.arange(60) * np.pi / 6)
    rows = pd.DataFrame({"unique_id": "new", "ds": months, "y": y})
    gappy = rows.assign(unique_id="old", y=np.where(np.arange(60) == 9, np.nan, y))
    fitted = quorumcast.fit(gappy, 6, preset="fast")
    model = fitted.append(rows[:2])
    assert fitted.notices and set(fitted.notices) <= set(model.notices)
    model.save(tmp_path / "model")
    kept, loaded = (each.append(rows[2:]) for each in (model, quorumcast.load(tmp_path / "model")))
    assert loaded.forecast().table == kept.forecast().table
    assert np.ptp(loaded.forecast(unique_id="new").table["yhat"]) > 30
