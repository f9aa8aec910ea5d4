"""How the model answers a step in each driver at three operating points, and how sure that is."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats
from quorumcast.basics.notices import Notice
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.control.mpc.prediction import MAX_RESPONSE, dead_time
from quorumcast.control.plant.equilibrium import NEUTRAL
from quorumcast.control.plant.plant import POINTS, operating_levels
from quorumcast.control.plant.replicas import Replicas

STEP = 0.25  # Each driver is stepped by this share of its standard deviation.
FEWEST_STEPS, MOST_STEPS = 30, 200  # These bound a step response, after any dead time.
NEGLIGIBLE = 0.05  # A gain below this, in standard deviations, is as good as none.
AGREED = 0.8  # This share of the members' weight must agree on the sign of a gain.
MAJOR = 0.3  # Only a gain over this share of the largest on its target must be certain.
# The standard error of a gain, as a share of it, at which half or twice is no longer unlikely.
UNCERTAIN = 0.35
RESPONSE_HORIZONS = 3  # A step response runs for so many horizons, within those numbers of steps.
ROUNDING = 1e-9  # Four votes in five must count as `AGREED`, however their sum is rounded.


class _StepTests(NamedTuple):
    """The results of stepping each driver of several maps from an equilibrium.

    outputs, settles, poles: each map's outputs at rest, whether it is stable there, and its largest
        pole
    responses: (n_maps, n_known, n_steps, n_outputs), for each unit of a step in the first row
    """

    outputs: Floats
    settles: Bools
    poles: Floats
    responses: Floats


def operating_points(
    committee: Committee, groups: list[Replicas], warnings: list[Notice]
) -> list[dict[str, Any]]:
    """Describe the step responses at each operating point, and warn of any that are unsure."""
    roles, targets, points = committee.roles, len(committee.roles.targets), []
    depth = max(group.plant.depth for group in groups)
    steps = int(
        np.clip(RESPONSE_HORIZONS * committee.horizon, FEWEST_STEPS + depth, MOST_STEPS + depth)
    )
    shares = np.concatenate([group.shares for group in groups])
    lagged = np.array([isinstance(g.group, LagMembers) for g in groups for _ in g.shares])
    all_levels = operating_levels(groups[0], committee.history_spec.ranges[0])
    for name, levels in zip(POINTS, all_levels, strict=True):
        parts = [_examine(own, own.plant, own.near(levels), levels, steps) for own in groups]
        found = _StepTests(*map(np.concatenate, zip(*parts, strict=True)))
        rivals, votes = found.responses, np.abs(shares) / np.abs(shares).sum(axis=0)
        if (own := groups[0]).rivals is not own.plant and not lagged.any():
            states = np.tile(own.usual, (len(own.rivals.bias), 1))
            rivals = _examine(own, own.rivals, states, levels, steps).responses
            votes = np.full((len(rivals), targets), 1 / len(rivals))
        # A state-space member settles unless the plant does not. A lag network may just fail to.
        if restless := np.count_nonzero(lagged & ~found.settles):
            message = (
                f"at the {name} operating point, {restless} of {len(shares)} lag networks do not "
                "settle; if the plant does, log longer steps there"
            )
            warnings.append(Notice("unstable", message))
        levels[:targets] = (shares * found.outputs[:, :targets]).sum(axis=0)
        response = np.einsum("nt,nkst->kts", shares, found.responses[..., :targets])
        judged = _GainChecks(
            committee, groups[0].scale, name, votes, jackknife=rivals is not found.responses
        )
        largest, stable = found.poles.max(), bool(found.settles.all())
        points.append(
            {
                "name": name,
                "values": dict(zip(roles.columns, levels, strict=True)),
                "stable": None if np.isnan(largest) and stable else stable,
                "largest_pole": largest,
                "responses": list(judged.responses(response, rivals[..., :targets], warnings)),
            }
        )
    warnings += _idle_controls(committee, groups[0].scale, points)
    return points


def _examine(
    group: Replicas, dynamics: Dynamics, states: Floats, levels: Floats, steps: int
) -> _StepTests:
    statics, outputs = group.statics(dynamics), dynamics.outputs
    rest = statics.rest(statics.settled(states, levels), levels)
    poles = rest.largest_poles()
    # A map without a rest, as of a plant that integrates, is stepped from where it usually is.
    states = np.where(rest.found[:, None], rest.state, states)
    sizes = STEP * group.scale[outputs:]
    values = np.tile(levels, (1 + len(sizes), 1 + steps, 1))
    values[1:, 1:, outputs:] += np.diag(sizes)[:, None]
    taps = dynamics.read(values, np.arange(1, 1 + steps)).swapaxes(0, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        runs = dynamics.run(states, taps[:, :, None])[..., dynamics.states :].transpose(2, 1, 0, 3)
        responses = np.nan_to_num((runs[:, 1:] - runs[:, :1]) / sizes[:, None, None]).clip(
            -MAX_RESPONSE, MAX_RESPONSE
        )
    at_rest = np.where(rest.found[:, None], rest.levels[:, :outputs], levels[:outputs])
    return _StepTests(at_rest, rest.found & ~(poles >= 1 - NEUTRAL), poles, responses)


class _GainChecks(NamedTuple):
    """The checks on how far rival models agree on each gain, at one operating point.

    votes: (n_rivals, n_targets), each rival's weight
    jackknife: whether each rival was fitted without one fold
    """

    committee: Committee
    scale: Floats
    point: str
    votes: Floats
    jackknife: bool

    def responses(
        self, response: Floats, rivals: Floats, warnings: list[Notice]
    ) -> Iterator[dict[str, Any]]:
        """Yield each pair's figures, from the model's `response` (n_known, n_targets, n_steps)."""
        roles, ends = self.committee.roles, rivals[:, :, -1]
        units = self.scale[: len(roles.targets)] / self.scale[len(roles.forecast) :, None]
        sizes = np.einsum("nt,nkt->kt", self.votes, np.abs(ends)) / units
        agreed = np.einsum("nt,nkt->kt", self.votes, np.sign(ends) == np.sign(response[..., -1]))
        # The controller works on what happens within its horizon.
        soon = rivals[:, :, : self.committee.horizon + 1].mean(axis=2)
        errors = soon.std(axis=0) * (len(soon) - 1) ** 0.5 / (np.abs(soon.mean(axis=0)) + TINY)
        for (driver, target), size in np.ndenumerate(sizes):
            name, output, own = roles.known[driver], roles.targets[target], response[driver, target]
            matters = size > max(NEGLIGIBLE, MAJOR * sizes[:, target].max())
            if matters and agreed[driver, target] < AGREED - ROUNDING:
                message = (
                    f"at the {self.point} operating point, only {agreed[driver, target]:.0%} of "
                    f"the committee agrees on the direction in which {name!r} moves {output!r}"
                )
                warnings.append(Notice("gain_sign_disputed", message))
            elif (
                matters
                and self.jackknife
                and self.point == "middle"
                and errors[driver, target] > UNCERTAIN
            ):
                message = (
                    f"the log leaves the effect of {name!r} on {output!r} uncertain by "
                    f"{errors[driver, target]:.0%}: log more and larger steps"
                )
                warnings.append(Notice("gain_uncertain", message))
            yield {
                "from": name,
                "to": output,
                "gain": own[-1],
                "dead_time": dead_time(own[int(name in roles.controls) :]),
                "sign_agreement": agreed[driver, target],
                "step_response": own,
            }


def _idle_controls(
    committee: Committee, scale: Floats, points: list[dict[str, Any]]
) -> list[Notice]:
    unit = dict(zip(committee.roles.columns, scale, strict=True))
    felt = {
        own["from"]
        for point in points
        for own in point["responses"]
        if np.abs(own["step_response"]).max() * unit[own["from"]] > NEGLIGIBLE * unit[own["to"]]
    }
    return [
        Notice("no_effect", f"{name!r} hardly moves any target of the model")
        for name in committee.roles.controls
        if name not in felt
    ]
