"""A finished training becomes a version, and current unless that would undo a later decision.

Moving `current` by hand overrules every unfinished job. An upload that becomes current overrules
earlier uploads, and every retraining, since those hold the data that it replaces. A retraining
overrules only earlier retrainings: it says nothing about which data is right.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, select

from quorumcast.basics.notices import Notice
from quorumcast.evaluation.monitoring import Challenge, challenger_wins
from quorumcast_worker.job_spec import JobSpec
from quorumcast_worker.store.registry import add_version, current_version, overrule, promote
from quorumcast_worker.store.schema import jobs


def add_trained_version(
    connection: Connection,
    job_id: str,
    spec: JobSpec,
    shared: bytes | None,
    challenges: Sequence[Challenge],
) -> tuple[dict[str, Any], list[Notice]]:
    """Add a job's version under the model's lock. Returns the job's columns and notices."""
    assert spec.model is not None
    job = connection.execute(
        select(jobs.c.number, jobs.c.overruled).where(jobs.c.id == job_id)
    ).one()
    current = current_version(connection, spec.model)
    number = add_version(connection, job_id, spec, shared)
    losses = [(each.current, each.challenger) for each in challenges]
    scores = [fmean(column) for column in zip(*losses, strict=True)]
    promoted, notices = True, list[Notice]()
    if current is not None:
        promoted, notices = _judge(spec, current.id, job.overruled, challenges, scores)
    if promoted:
        notices += promote(connection, spec.model, number)
    if promoted and spec.promote != "never":
        earlier, retraining = jobs.c.number < job.number, jobs.c.lineage != jobs.c.id
        overrule(
            connection, spec.model, earlier & retraining if spec.source else earlier | retraining
        )
    return {"version": number, "promoted": promoted, "scores": scores or None}, notices


def _judge(
    spec: JobSpec,
    current_id: str,
    overruled: bool | None,
    challenges: Sequence[Challenge],
    scores: Sequence[float],
) -> tuple[bool, list[Notice]]:
    """Whether the new version replaces the current one and, unless that was plain, why."""
    if spec.promote == "never" or (spec.promote == "always" and not overruled):
        return spec.promote == "always", []
    both = f" (a loss of {scores[1]:.4g} against {scores[0]:.4g})" if scores else ""
    if overruled:
        reason = "`current` was moved by a later decision or to newer data"
    elif spec.source is None or current_id != spec.source.version_id:
        reason = "the version that it was compared with is not the current one"
    elif not challenges:
        reason = "too few observations were appended to compare it with the current version"
    elif not challenger_wins(challenges):
        reason = f"it did not beat the current version on the newest observations{both}"
    else:
        message = f"the new version beat the current one on the newest observations{both}"
        return True, [Notice("promoted", message)]
    return False, [Notice("not_promoted", f"the new version is stored but not in use: {reason}")]
