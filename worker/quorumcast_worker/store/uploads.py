"""A model file becomes a version, through a job that is over as soon as it is stored."""

from quorumcast.model import Model
from quorumcast.storage.fitted import write_fitted
from quorumcast_worker.specs import JobSpec, Promotion, SeriesResult
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.jobs import (
    Job,
    Status,
    Submission,
    end_job,
    insert_job,
    read_job,
    repeated_job,
)
from quorumcast_worker.store.registry import add_version, current_version_id, promote
from quorumcast_worker.store.schema import jobs
from quorumcast_worker.store.series import insert_committees


def store_model(
    database: Database, name: str, model: Model, promotion: Promotion, submission: Submission
) -> Job:
    """Add `model` as the next version of `name`. Safe to repeat with a key."""
    spec = JobSpec(header=model.header, model=name)
    results = [
        SeriesResult.of(position, fitted.series, write_fitted([fitted]))
        for position, fitted in enumerate(model.series.values())
    ]
    with database.writing() as connection:
        job = insert_job(connection, spec, len(results), submission)
        if job is None:
            return repeated_job(connection, submission)
        insert_committees(connection, job.id, results)
        number = add_version(connection, job.id, spec, len(results))
        promoted = promotion == "always" or current_version_id(connection, name) is None
        if promoted:
            promote(connection, name, number)
        made = {"version": number, "promoted": promoted, "started_at": jobs.c.created_at}
        end_job(connection, job.id, Status.SUCCEEDED, kind="upload", **made)
        return read_job(connection, job.id)
