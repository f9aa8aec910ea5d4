"""The API on a real database within the calling process, for tests of the order of events."""

import asyncio

import httpx
from sqlalchemy import select, update

from deployments import Api
from quorumcast_service.app import create_app
from quorumcast_service.backend import Backend
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.queue.task import Worker, run_chunk
from quorumcast_worker.store.leases import ChunkState, Ticket, expire_leases
from quorumcast_worker.store.schema import chunks

_APP = create_app()


class _Transport(httpx.BaseTransport):
    def __init__(self):
        self._runner, self._app = asyncio.Runner(), httpx.ASGITransport(_APP)

    def handle_request(self, request):
        async def ask():
            reply = await self._app.handle_async_request(request)
            return httpx.Response(
                reply.status_code, headers=reply.headers, content=await reply.aread()
            )

        request.read()
        return self._runner.run(ask())

    def close(self):
        self._runner.close()


class InProcess(Api):
    """A job runs only while it is waited for, in the waiting thread."""

    def __init__(self, database, **settings):
        super().__init__("http://localhost", transport=_Transport())
        self.database = database
        self.backend = _APP.state.backend = Backend(ApiSettings(**settings), database)
        self.backend.capacity = Weight.HEAVY

    def wait(self, job):
        while self.step(job):
            pass
        return self.call("GET", f"/v1/jobs/{job['id']}")

    def step(self, job):
        """Run the job's next chunk. False if it has none."""
        own = chunks.c.job_id == job["id"]
        with self.database.writing() as connection:
            pending = select(chunks.c.position, chunks.c.attempt).where(
                own, chunks.c.state == ChunkState.PENDING
            )
            if (row := connection.execute(pending.order_by(chunks.c.position)).first()) is None:
                return False
            offer = update(chunks).where(own, chunks.c.position == row.position)
            connection.execute(offer.values(state=ChunkState.OFFERED))
        run_chunk(Worker("here", self.database, 60), Ticket(job["id"], *row))
        return True

    def time_out_leases(self):
        for _ in range(2):
            with self.database.writing() as connection:
                connection.execute(update(chunks).values(expires_at=0))
            expire_leases(self.database, 60)
