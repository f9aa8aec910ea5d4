"""What a worker assumes of Redis and of its environment."""

import subprocess
from contextlib import closing

import pytest
from redis import Redis as RedisClient

from deployments import Redis, free_port, monthly, wait_until


def test_a_worker_keeps_to_its_own_broker_and_outlasts_a_failover(launch, redis, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", redis.url.replace("/0", "/5"))
    server = launch(broker_url=redis.url.replace("/0", "/4"), workers=1, lease_seconds=2)
    with server.client() as api, closing(RedisClient.from_url(redis.url)) as client:

        def unblock():
            waiting = [each for each in client.client_list() if each["db"] == "4"]
            return sum(client.client_unblock(each["id"], error=True) for each in waiting)

        wait_until(unblock, "the worker to wait on its own broker")
        api.train("m", monthly())
    assert len(server.events("worker ready")) == 1


@pytest.mark.skipif(not Redis.is_installed(), reason="Redis is not installed")
def test_rediss_takes_only_a_trusted_certificate_of_its_host(tmp_path):
    from kombu import Connection
    from kombu.exceptions import OperationalError

    from quorumcast_worker.queue.redis_broker import RedisTransport, verifying

    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)

    def connect(host, query=""):
        url = verifying(f"rediss://{host}:{port}/0{query}")
        with Connection(url, transport=RedisTransport) as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    with Redis(tmp_path, *tls, "--tls-auth-clients", "no"):
        assert connect("localhost", f"?ssl_ca_certs={certificate}")
        assert connect("localhost", "?ssl_cert_reqs=none")
        for untrusted in [("localhost",), ("127.0.0.1", f"?ssl_ca_certs={certificate}")]:
            with pytest.raises(OperationalError, match="certificate verify failed"):
                connect(*untrusted)
