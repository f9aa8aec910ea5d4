import quorumcast
from deployments import monthly
from quorumcast.fitting.batch import prepare_for_fit
from quorumcast.options import FitOptions
from quorumcast.storage.fitted import read_fitted
from quorumcast_worker.chunking import cut_into_blocks, cut_into_chunks, read_chunk
from quorumcast_worker.job_spec import JobSpec
from quorumcast_worker.packing import unpack


def test_chunks_keep_every_series_in_order(monkeypatch):
    monkeypatch.setattr("quorumcast.fitting.batch.PART_ROWS", 10_000)
    header, series = prepare_for_fit(monthly(250, 12), FitOptions(horizon=2, preset="fast"))
    spec = JobSpec(header=header, model="m")
    chunks = cut_into_chunks(spec, series).chunks
    assert len(chunks) == 3
    placed = [
        (place, each.id)
        for chunk in chunks
        for place, each in enumerate(read_chunk(spec, chunk.content, {})[0], chunk.first_series)
    ]
    assert placed == [(place, f"s{place}") for place in range(250)]


def test_series_that_train_networks_do_not_hold_a_process_for_long():
    header, series = prepare_for_fit(monthly(30, 400), FitOptions(horizon=2, shared=False))
    chunks = cut_into_chunks(JobSpec(header=header, model="m"), series).chunks
    assert [chunk.series for chunk in chunks] == [1] * 30


def test_blocks_hold_every_series_in_order_and_stay_small():
    fitted = list(quorumcast.fit(monthly(700, 24), 2, preset="fast").series.values())
    blocks = list(cut_into_blocks(fitted, 1000))
    assert len(blocks) == 2
    assert all(len(block.content) < block.size for block in blocks)
    for block in blocks:
        expected = [f"s{block.position - 1000 + i}" for i in range(len(block.ids))]
        assert (
            block.ids == [each.series.id for each in read_fitted(unpack(block.content))] == expected
        )
    assert sum(len(block.ids) for block in blocks) == 700
