"""A client for a Quorumcast server. Its names match the local library's."""

from quorumcast.client.connection import JobFailed, ServerError, Unreachable
from quorumcast.client.jobs import Job
from quorumcast.client.models import RemoteModel
from quorumcast.client.server import Client

__all__ = ["Client", "Job", "JobFailed", "RemoteModel", "ServerError", "Unreachable"]
