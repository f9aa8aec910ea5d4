import pytest

from deployments import monthly
from quorumcast.data.dataset import prepare
from quorumcast.header import Header
from quorumcast.options import FitOptions
from quorumcast.storage.series import write_series
from quorumcast_worker.chunking import CHUNK_WORK, cut_into_chunks, split_content
from quorumcast_worker.specs import JobSpec


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_chunks_keep_every_series_in_order_and_share_evenly_between_two_processes(preset):
    options = FitOptions(horizon=2, preset=preset)
    dataset = prepare(monthly(1000, 12), options)
    spec = JobSpec(header=Header(options=options, layout=dataset.layout), model="m")
    chunks = cut_into_chunks(spec, dataset.series)
    placed = [pair for c in chunks for pair in enumerate(split_content(c.content), c.first_series)]
    assert placed == list(enumerate(write_series([series]) for series in dataset.series))
    loads = [0, 0]
    for chunk in chunks:
        assert chunk.work <= CHUNK_WORK
        loads[loads.index(min(loads))] += chunk.work
    assert max(loads) < 1.1 * min(loads)


def test_series_that_train_networks_do_not_hold_a_process_for_long():
    options = FitOptions(horizon=2)
    dataset = prepare(monthly(30, 400), options)
    spec = JobSpec(header=Header(options=options, layout=dataset.layout), model="m")
    assert [chunk.series for chunk in cut_into_chunks(spec, dataset.series)] == [1] * 30
