"""The one pipeline: from records to a committee, stage by stage."""

from collections.abc import Sequence

import numpy as np

from quorumcast.committee.candidates import Candidates, Members, Trial
from quorumcast.committee.checks import check_records
from quorumcast.committee.combining_network import fit_combining_network
from quorumcast.committee.committee import Committee
from quorumcast.committee.history import Intake
from quorumcast.committee.intervals import calibrate
from quorumcast.committee.lag_members import LagMembers
from quorumcast.committee.nomination import nominate, smoother_warm_up
from quorumcast.committee.panel import Panel
from quorumcast.committee.preparation import begin_study, settle_bounds
from quorumcast.committee.seating import seat
from quorumcast.committee.state_model import RECENT_ROWS
from quorumcast.committee.study import Study
from quorumcast.committee.subcommittees import reliable_horizon
from quorumcast.committee.task import Floats, Ints, Record, Task
from quorumcast.committee.triage import LONG
from quorumcast.progress import Progress

SHORT_ORIGINS = 14  # for smoothers alone on a short series; more overlap too much to tell more


def fit_committee(
    records: Sequence[Record], task: Task, progress: Progress | None = None
) -> Committee:
    """Fit one series, or several experiments on one plant. The task's seed fixes the result.

    `progress` is called often with the share done; an exception from it ends the fit.
    """
    check_records(records, task)
    study = begin_study(records, task, progress)
    candidates = nominate(study)

    trial = _trial(study, candidates)
    forecasts = np.concatenate([trial.held_out(trial.run(some.stand_ins)) for some in candidates])
    seating = seat(trial, forecasts, candidates)
    forecasts, blend, network = forecasts[seating.seated], seating.blend, None
    if study.recipe.combiner == "network":
        network, blend = fit_combining_network(trial, forecasts, blend)
    groups = _seated_groups(candidates, seating.seated)
    panel = Panel(groups=groups, weights=seating.weights, steps=study.steps, network=network)

    reliable_horizon(study, (blend - trial.truth)[None], trial.usable, "reliable_horizon")
    calibration = calibrate(trial, panel, blend, _stand_in(panel.probe, candidates))
    bounds = settle_bounds(study)
    study.advance(1.0)
    return Committee(
        horizon=task.horizon,
        seasons=study.seasons,
        intake=_intake(study, groups),
        panel=panel,
        calibration=calibration,
        bounds=bounds,
        zero_floor=task.floor is None,
        held_out=_bias_and_variance(trial, forecasts),
        decisions=study.decisions,
        notices=tuple(study.notices),
    )


def _trial(study: Study, candidates: list[Candidates]) -> Trial:
    """From the first row that every candidate can forecast."""
    groups = [some.members for some in candidates]
    warm_up = max(g.depth if isinstance(g, LagMembers) else smoother_warm_up(study) for g in groups)
    if len(groups) == 1 and groups[0].kind == "smoother" and len(study.sample) < LONG:
        # Smoothers know how their errors grow, so they need not be run past the horizon.
        steps = max(study.steps, min(study.reach, 6))
        return Trial.of(study, warm_up, steps, SHORT_ORIGINS)
    return Trial.of(study, warm_up, study.reach)


def _seated_groups(candidates: list[Candidates], seated: Ints) -> tuple[Members, ...]:
    groups, first = [], 0
    for some in candidates:
        count = len(some.members.names)
        own = seated[(seated >= first) & (seated < first + count)] - first
        if len(own):
            groups.append(some.members if len(own) == count else some.members.only(own))
        first += count
    return tuple(groups)


def _stand_in(members: LagMembers | None, candidates: list[Candidates]) -> LagMembers | None:
    for some in candidates:
        if (
            members
            and isinstance(some.stand_ins, LagMembers)
            and some.stand_ins.embedding is members.embedding
        ):
            return some.stand_ins
    return None


def _intake(study: Study, groups: tuple[Members, ...]) -> Intake:
    season = max(study.seasons, default=1)
    depth = max((group.depth for group in groups if isinstance(group, LagMembers)), default=0)
    spans = [group.span for group in groups if not isinstance(group, LagMembers)]
    return Intake(
        roles=study.task.roles,
        season=season,
        needed=season + 1 if study.seasons else max(depth, 2 if spans else 1),
        depth=depth,
        memory=max([depth + 2 * season + RECENT_ROWS, *spans]),
        ranges=study.ranges,
    )


def _bias_and_variance(trial: Trial, forecasts: Floats) -> Floats:
    usable = trial.usable[:, : trial.study.steps]
    errors = (forecasts - trial.truth)[:, :, : trial.study.steps] * usable
    count = np.maximum(usable.sum(axis=(0, 1)), 1)
    bias = errors.sum(axis=(1, 2)) / count
    return np.stack([bias, (errors**2).sum(axis=(1, 2)) / count - bias**2], axis=1)
