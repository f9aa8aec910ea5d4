"""Metrics. The queue's come from SQL at each scrape, so every API process gives the same."""

from collections.abc import Iterable, Iterator

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from quorumcast_service.backend import Backend
from quorumcast_worker.errors import Unavailable
from quorumcast_worker.store.census import Census, take_census
from quorumcast_worker.store.jobs import UNFINISHED, Status
from quorumcast_worker.store.leases import ChunkState


def render_metrics(backend: Backend) -> bytes:
    """This process's metrics and the database's, in Prometheus's text format."""
    return generate_latest(REGISTRY) + generate_latest(_BackendCollector(backend))


class _BackendCollector(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        cached = self._backend.cache.size
        yield GaugeMetricFamily("quorumcast_cache_bytes", "Estimated size of the cache.", cached)
        try:
            census = take_census(self._backend.database)
        except Unavailable:
            census = None
        up = census is not None
        yield GaugeMetricFamily("quorumcast_database_up", "Whether the database answers.", up)
        if census is not None:
            yield from _queue_metrics(census)


def _queue_metrics(census: Census) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("quorumcast_queue_jobs", "Unfinished jobs.", labels=["status"])
    yield _filled(jobs, UNFINISHED, census.jobs)
    chunks = GaugeMetricFamily("quorumcast_queue_chunks", "Their chunks.", labels=["state"])
    yield _filled(chunks, ChunkState, census.chunks)
    ended = CounterMetricFamily("quorumcast_jobs", "Jobs that have ended.", labels=["status"])
    yield _filled(ended, [status for status in Status if status not in UNFINISHED], census.outcomes)
    yield GaugeMetricFamily(
        "quorumcast_queue_wait_seconds", "The age of the oldest pending job.", census.longest_wait
    )


def _filled(
    family: GaugeMetricFamily | CounterMetricFamily, labels: Iterable[str], counts: dict[str, int]
) -> Metric:
    for label in labels:
        family.add_metric([str(label)], counts.get(label, 0))
    return family
