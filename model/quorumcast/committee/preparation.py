"""The first and last things settled about a series: its seasons, its gaps and its bounds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.committee.recipe import Recipe
from quorumcast.committee.sample import gather
from quorumcast.committee.seasons import find_seasons, fits
from quorumcast.committee.study import Study
from quorumcast.committee.task import Floats, Record, Task
from quorumcast.notices import Notice
from quorumcast.progress import Progress

# For constant targets: one smoother or one linear model, whatever the preset.
NOTHING_TO_LEARN = Recipe(lags=1, finalists=0, combiner="mean")


def begin_study(records: Sequence[Record], task: Task, progress: Progress | None) -> Study:
    study = Study(sample=gather(records, task.roles), task=task, progress=progress)
    study.seasons = _settle_seasons(study)
    missing = np.count_nonzero(~study.sample.observed)
    if missing:
        study.sample = gather(records, task.roles, max(study.seasons, default=1))
        message = f"{missing} missing values were interpolated, and are not used as targets"
        study.notices.append(Notice("missing_values", message))
    values = study.sample.values
    for index in np.flatnonzero(study.ranges[0] == study.ranges[1]):
        name, target = task.roles.columns[index], index < study.n_targets
        outcome = "and is forecast to stay so" if target else "so it has no effect"
        message = f"{name!r} is always {values[0, index]:g}, {outcome}"
        study.notices.append(Notice("constant_series" if target else "constant_input", message))
    if (study.ranges[0] == study.ranges[1])[: study.n_targets].all():
        study.task = replace(task, recipe=NOTHING_TO_LEARN)
    return study


def _settle_seasons(study: Study) -> tuple[int, ...]:
    task, rows = study.task, study.longest_record
    if task.seasons is not None:
        given = sorted({season for season in task.seasons if season > 1})
        seasons, reason = tuple(m for m in given if fits(m, rows)), "as given"
        for season in given[len(seasons) :]:
            message = f"season {season} was dropped: have {rows} rows, need {2 * season + 1}"
            study.notices.append(Notice("season_dropped", message))
    elif task.recipe.lags is not None:
        seasons, reason = (), "this preset reads fixed lags"
    else:
        seasons = find_seasons(study.sample, task.season_hints)
        reason = "by F tests on one mean for each phase, beside a short autoregression"
    study.decide("seasons", ", ".join(map(str, seasons)) or "none", reason)
    return seasons


def settle_bounds(study: Study) -> Floats:
    """The floor and the cap of each target: (2, n_targets)."""
    task = study.task
    lowest = study.ranges[0, : study.n_targets]
    cap = np.full_like(lowest, np.inf if task.cap is None else task.cap)
    if task.floor is not None:
        return np.array([np.full_like(lowest, task.floor), cap])
    floored = (lowest >= 0) & (cap >= 0) & (not task.roles.controls)
    if floored.any():
        reason = 'the target was never negative; the option floor="none" lifts this'
        study.decide("floor", "0", reason)
    return np.array([np.where(floored, 0, -np.inf), cap])
