"""Calibrating the distribution of the error on held-out forecasts.

Each part is the held-out evidence, drawn towards a prior as far as that evidence is thin.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.committee.calibration import Calibration
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.distribution import SCORES
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.transforms import RAW, Transform
from quorumcast.committee.width_model import ForecastState, recent_errors
from quorumcast.fitting.calibrate.noise import correlations, fit_noise
from quorumcast.fitting.calibrate.width_model import fit_width_model
from quorumcast.fitting.calibrate.widths import fit_widths, growth_of
from quorumcast.fitting.combine.held_out import HeldOutSet

FEWEST_FOR_STATE = 12  # independent forecasts


class Served(NamedTuple):
    """The ensemble as it will be served, and how it fares at the held-out origins.

    runs: gives its groups' forecasts there. probe: the stand-in for its own probe.
    """

    ensemble: Ensemble
    runs: Callable[[], list[Floats]]
    probe: Members | None


def calibrate(held_out: HeldOutSet, served: Served, blend: Floats) -> tuple[Calibration, Decision]:
    """Fit the widths and the shape of a local ensemble's errors.

    `blend` holds forecasts that neither the members nor the combiner were fitted to.
    """
    context, usable, steps = held_out.context, held_out.usable, held_out.context.steps
    transform, count = context.curved[0] if context.curved else RAW, held_out.independent(steps)
    errors = (transform.apply(held_out.truth) - transform.apply(blend)) * usable
    widths = fit_widths(held_out, served.ensemble, errors)
    scaled = errors / (widths[:, None, : held_out.steps] + TINY)
    model, by_state = None, (count >= FEWEST_FOR_STATE) & widths.all(axis=(1, 2))
    if by_state.any():
        state = _state(held_out, served, transform)
        model = fit_width_model(state, scaled, held_out, by_state)
        scaled /= model.factor(state)
    persistence, coupling = correlations(scaled)
    offset, shape = fit_noise(scaled[:, :, :steps], usable[:, :, :steps], count)
    calibration = Calibration(
        transform=transform,
        widths=widths,
        growth=growth_of(widths),
        offset=offset * (not context.spec.roles.known),  # else the median is the simulation
        scores=SCORES,
        shape=shape,
        state=model,
        persistence=persistence,
        coupling=coupling,
        mean_is_point=np.zeros(len(widths), dtype=bool),
    )
    facts = {"scale": transform.name, "steps": held_out.steps}
    figures = {"by_state": by_state, "origins": held_out.real.sum(axis=1)}
    return calibration, Decision("intervals", facts, figures)


def _state(held_out: HeldOutSet, served: Served, transform: Transform) -> ForecastState:
    context, ensemble = held_out.context, served.ensemble
    blend = ensemble.blend(served.runs(), context.usual)
    recent = recent_errors(
        served.probe, transform, context.batch.rows, held_out.origins, context.folds
    )
    return ForecastState.of(
        transform, blend.point, ensemble.spread(blend), recent[..., : context.n_targets]
    )
