"""The one pipeline: from records to a committee, stage by stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.committee import Committee
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import HistorySpec
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.width_model import RECENT_ROWS
from quorumcast.fitting.calibrate.widths import calibrate
from quorumcast.fitting.candidates.lags.subcommittees import reliable_horizon
from quorumcast.fitting.candidates.propose import propose, smoother_warm_up
from quorumcast.fitting.candidates.triage import LONG
from quorumcast.fitting.checks import check_records
from quorumcast.fitting.combine.held_out import Candidates, HeldOutSet
from quorumcast.fitting.combine.network import fit_combining_network
from quorumcast.fitting.combine.selection import seat
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.seasons import find_seasons, fits
from quorumcast.fitting.prepare.training_set import gather
from quorumcast.fitting.recipe import Recipe
from quorumcast.fitting.spec import FitSpec
from quorumcast.notices import Notice
from quorumcast.progress import Progress
from quorumcast.records import Record

SHORT_ORIGINS = 14  # for smoothers alone on a short series; more overlap too much to tell more


def fit_committee(
    records: Sequence[Record], spec: FitSpec, progress: Progress | None = None
) -> Committee:
    """Fit one series, or several experiments on one plant. The task's seed fixes the result.

    `progress` is called often with the share done; an exception from it ends the fit.
    """
    check_records(records, spec)
    context = begin_context(records, spec, progress)
    candidates = propose(context)

    held_out = _held_out_set(context, candidates)
    forecasts = np.concatenate(
        [held_out.unseen(held_out.run(some.stand_ins)) for some in candidates]
    )
    selection = seat(held_out, forecasts, candidates)
    forecasts, blend, network = forecasts[selection.seated], selection.blend, None
    if context.recipe.combiner == "network":
        network, blend = fit_combining_network(held_out, forecasts, blend)
    groups = _seated_groups(candidates, selection.seated)
    ensemble = Ensemble(
        groups=groups, weights=selection.weights, steps=context.steps, network=network
    )

    reliable_horizon(context, (blend - held_out.truth)[None], held_out.usable, "reliable_horizon")
    calibration = calibrate(held_out, ensemble, blend, _stand_in(ensemble.probe, candidates))
    bounds = settle_bounds(context)
    context.advance(1.0)
    return Committee(
        horizon=spec.horizon,
        seasons=context.seasons,
        history_spec=_intake(context, groups),
        ensemble=ensemble,
        calibration=calibration,
        bounds=bounds,
        zero_floor=spec.floor is None,
        held_out=_bias_and_variance(held_out, forecasts),
        decisions=context.decisions,
        notices=tuple(context.notices),
    )


def _held_out_set(context: FitContext, candidates: list[Candidates]) -> HeldOutSet:
    """From the first row that every candidate can forecast."""
    groups = [some.members for some in candidates]
    warm_up = max(
        g.depth if isinstance(g, LagMembers) else smoother_warm_up(context) for g in groups
    )
    if len(groups) == 1 and groups[0].kind == "smoother" and len(context.training) < LONG:
        # Smoothers know how their errors grow, so they need not be run past the horizon.
        steps = max(context.steps, min(context.reach, 6))
        return HeldOutSet.of(context, warm_up, steps, SHORT_ORIGINS)
    return HeldOutSet.of(context, warm_up, context.reach)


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


def _intake(context: FitContext, groups: tuple[Members, ...]) -> HistorySpec:
    season = max(context.seasons, default=1)
    depth = max((group.depth for group in groups if isinstance(group, LagMembers)), default=0)
    spans = [group.span for group in groups if not isinstance(group, LagMembers)]
    return HistorySpec(
        roles=context.spec.roles,
        season=season,
        needed=season + 1 if context.seasons else max(depth, 2 if spans else 1),
        depth=depth,
        memory=max([depth + 2 * season + RECENT_ROWS, *spans]),
        ranges=context.ranges,
    )


def _bias_and_variance(held_out: HeldOutSet, forecasts: Floats) -> Floats:
    usable = held_out.usable[:, : held_out.context.steps]
    errors = (forecasts - held_out.truth)[:, :, : held_out.context.steps] * usable
    count = np.maximum(usable.sum(axis=(0, 1)), 1)
    bias = errors.sum(axis=(1, 2)) / count
    return np.stack([bias, (errors**2).sum(axis=(1, 2)) / count - bias**2], axis=1)


# For constant targets: one smoother or one linear model, whatever the preset.
NOTHING_TO_LEARN = Recipe(lags=1, finalists=0, combiner="mean")


def begin_context(
    records: Sequence[Record], spec: FitSpec, progress: Progress | None
) -> FitContext:
    context = FitContext(training=gather(records, spec.roles), spec=spec, progress=progress)
    context.seasons = _settle_seasons(context)
    missing = np.count_nonzero(~context.training.observed)
    if missing:
        context.training = gather(records, spec.roles, max(context.seasons, default=1))
        message = f"{missing} missing values were interpolated, and are not used as targets"
        context.notices.append(Notice("missing_values", message))
    values = context.training.values
    for index in np.flatnonzero(context.ranges[0] == context.ranges[1]):
        name, target = spec.roles.columns[index], index < context.n_targets
        outcome = "and is forecast to stay so" if target else "so it has no effect"
        message = f"{name!r} is always {values[0, index]:g}, {outcome}"
        context.notices.append(Notice("constant_series" if target else "constant_input", message))
    if (context.ranges[0] == context.ranges[1])[: context.n_targets].all():
        context.spec = replace(spec, recipe=NOTHING_TO_LEARN)
    return context


def _settle_seasons(context: FitContext) -> tuple[int, ...]:
    spec, rows = context.spec, context.longest_record
    if spec.seasons is not None:
        given = sorted({season for season in spec.seasons if season > 1})
        seasons, reason = tuple(m for m in given if fits(m, rows)), "as given"
        for season in given[len(seasons) :]:
            message = f"season {season} was dropped: have {rows} rows, need {2 * season + 1}"
            context.notices.append(Notice("season_dropped", message))
    elif spec.recipe.lags is not None:
        seasons, reason = (), "this preset reads fixed lags"
    else:
        seasons = find_seasons(context.training, spec.season_hints)
        reason = "by F tests on one mean for each phase, beside a short autoregression"
    context.decide("seasons", ", ".join(map(str, seasons)) or "none", reason)
    return seasons


def settle_bounds(context: FitContext) -> Floats:
    """The floor and the cap of each target: (2, n_targets)."""
    spec = context.spec
    lowest = context.ranges[0, : context.n_targets]
    cap = np.full_like(lowest, np.inf if spec.cap is None else spec.cap)
    if spec.floor is not None:
        return np.array([np.full_like(lowest, spec.floor), cap])
    floored = (lowest >= 0) & (cap >= 0) & (not spec.roles.controls)
    if floored.any():
        reason = 'the target was never negative; the option floor="none" lifts this'
        context.decide("floor", "0", reason)
    return np.array([np.where(floored, 0, -np.inf), cap])
