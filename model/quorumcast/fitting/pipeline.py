"""The one pipeline: from records to committees, stage by stage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, as_single
from quorumcast.basics.progress import Progress, share_of
from quorumcast.basics.records import Record
from quorumcast.committee.combiner import CombiningNetwork
from quorumcast.committee.committee import Committee
from quorumcast.committee.diagnostics import Decision, Diagnostics
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import HistorySpec
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.width_model import RECENT_ROWS
from quorumcast.fitting.calibrate.intervals import Served, calibrate
from quorumcast.fitting.candidates.propose import propose
from quorumcast.fitting.candidates.state_space.sampling import without_held_samples
from quorumcast.fitting.cohorts import cohorts
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.combine.horizon import reliable_horizon
from quorumcast.fitting.combine.selection import select
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.paper.combining_network import Combined, fit_combining_network
from quorumcast.fitting.prepare.bounds import settle_bounds
from quorumcast.fitting.spec import FitSpec

MIN_HISTORY = 2  # Any member needs at least so many rows of history, to see a change.
CLEANED_ROWS = 224  # Cleaning reads so many rows to see what is usual, even if members read fewer.
# An input acts up to this many trained ranges away. There, an effect of mere noise is still small.
INPUT_REACH = 2.0


def fit_committees(
    series: Sequence[Sequence[Record]], spec: FitSpec, progress: Progress | None = None
) -> Iterator[tuple[Ints, Committee]]:
    """Fit series that `check_records` accepts. Yields some, by place, with their committees.

    A series' result depends on its records and on `spec`, and not on the other series. `progress`
    is called often with the share done; an exception from it ends the fit.
    """
    series, done = [without_held_samples(records, spec) for records in series], 0
    for places, context in cohorts(series, spec):
        for proposal in propose(context, lambda: share_of(progress, done, len(series))):  # noqa: B023
            committee = _committee(proposal.held_out, proposal.candidates)
            own = places[proposal.series]
            yield (
                own,
                _with_readiness(committee, series[own[0]]) if spec.roles.controls else committee,
            )
            done += len(proposal.series)
            if progress:
                progress(done / len(series))


def _with_readiness(committee: Committee, records: Sequence[Record]) -> Committee:
    """Add a plant's readiness report, so that no call of `control` has to wait for the trial."""
    from quorumcast.control.readiness.report import readiness

    report = readiness(committee, records)
    return replace(committee, diagnostics=replace(committee.diagnostics, readiness=report))


def _committee(held_out: HeldOutSet, candidates: list[Candidates]) -> Committee:
    context = held_out.context
    runs = [held_out.run(some.stand_ins) for some in candidates]
    forecasts = np.concatenate(list(map(held_out.unseen, runs)), axis=1)
    selection = select(held_out, forecasts, candidates)
    selected = _selected(selection.weights, candidates)
    forecasts, combined = forecasts[:, selected], Combined(None, selection.blend, ())
    if context.recipe.combiner == "network":
        reliable = next((some.reliable for some in candidates if some.reliable), None)
        combined = fit_combining_network(held_out, forecasts, selection.blend, reliable)
    served = _serve(held_out, candidates, runs, selected, selection.weights, combined.network)
    calibration, intervals = calibrate(held_out, served, combined.blend)
    bounds, floor = settle_bounds(context.batch, context.spec)
    proposed = (decision for some in candidates for decision in some.decisions)
    before = (*context.decisions, *proposed, selection.decision, *combined.decisions)
    return Committee(
        horizon=context.spec.horizon,
        seasons=context.seasons,
        history_spec=_history_spec(context, served.ensemble.groups),
        ensemble=served.ensemble,
        calibration=calibration,
        bounds=bounds,
        zero_floor=context.spec.floor is None,
        diagnostics=_diagnostics(held_out, forecasts, combined.blend, (*before, intervals, *floor)),
    )


def _selected(weights: Floats, candidates: list[Candidates]) -> Bools:
    """Mark the candidates to keep. A lone group may serve a whole batch, and stays whole."""
    return np.asarray(weights.any(axis=(0, 2, 3)) | (len(candidates) == 1))


def _serve(
    held_out: HeldOutSet,
    candidates: list[Candidates],
    runs: list[Floats],
    selected: Bools,
    weights: Floats,
    network: CombiningNetwork | None,
) -> Served:
    ends = np.cumsum([len(some.members.names) for some in candidates[:-1]], dtype=np.int64)
    kept = [
        (some, some.members.only(np.flatnonzero(own)), run[:, own])
        for some, run, own in zip(candidates, runs, np.split(selected, ends), strict=True)
        if own.any()
    ]
    groups = tuple(group for _, group, _ in kept)
    ensemble = Ensemble(
        groups=groups, weights=weights[:, selected], steps=held_out.context.steps, network=network
    )

    def served_runs() -> list[Floats]:
        return [
            run if some.stand_ins is some.members else held_out.run(group)
            for some, group, run in kept
        ]

    probe = next((some.stand_ins for some, group, _ in kept if group is ensemble.probe), None)
    return Served(ensemble, served_runs, probe)


def _history_spec(context: FitContext, groups: tuple[Members, ...]) -> HistorySpec:
    season, depth = max(context.seasons, default=1), max(group.depth for group in groups)
    least = max(group.depth or MIN_HISTORY for group in groups)
    return HistorySpec(
        roles=context.spec.roles,
        season=season,
        needed=season + 1 if context.seasons else least,
        depth=depth,
        memory=max(
            depth + 2 * season + RECENT_ROWS,
            CLEANED_ROWS if context.cleaner else 0,
            *(group.span for group in groups),
        ),
        ranges=context.batch.ranges,
        cleaner=context.cleaner,
        reach=INPUT_REACH,
    )


def _diagnostics(
    held_out: HeldOutSet, forecasts: Floats, blend: Floats, decisions: tuple[Decision, ...]
) -> Diagnostics:
    errors, steps = forecasts - held_out.truth[:, None], held_out.context.steps
    bias, by_step = held_out.mean(errors, steps), held_out.error_by_step(blend[:, None])
    return Diagnostics(
        members=np.stack([bias, held_out.mean(errors**2, steps) - bias**2], axis=2),
        error=as_single(by_step[:, 0]),
        decisions=(*decisions, reliable_horizon(by_step, "reliable_horizon")),
        notices=held_out.context.notices,
    )
