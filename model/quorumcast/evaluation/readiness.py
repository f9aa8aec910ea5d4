"""Whether a model is fit to control its plant: a report for the model's description."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import plain
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.control.plant.equilibrium import find_equilibrium
from quorumcast.control.plant.state_space import network_shares, obstacle, plant_groups
from quorumcast.evaluation.excitation import excitation
from quorumcast.fitting.prepare.training_set import gather
from quorumcast.notices import Notice
from quorumcast.records import Record

POINTS = {"low": 0.2, "middle": 0.5, "high": 0.8}  # the drivers' quantiles in training
STEP = 0.25  # of a driver's standard deviation
FEWEST_STEPS, MOST_STEPS = 30, 200
NEGLIGIBLE = 0.05  # a gain in standard deviations, which is as good as none
AGREED = 0.8  # of the networks' weight
POOR_ERROR = 0.5  # of the targets' standard deviation


def readiness(committee: Committee, records: Sequence[Record]) -> dict[str, Any] | None:
    """The report on a committee and its training `records`; None if nothing drives it."""
    roles = committee.roles
    if not roles.known:
        return None
    if reason := obstacle(committee):
        warning = {
            "code": "no_state_space",
            "message": f"the model is no state-space map: {reason}",
        }
        return {"ready": False, "warnings": [warning]}
    training, warnings = gather(records, roles), list[Notice]()
    levels = np.quantile(training.values, list(POINTS.values()), axis=0)
    levels[:, : len(roles.forecast)] = np.median(training.values[:, : len(roles.forecast)], axis=0)
    error = _free_run_error(committee, warnings)
    points = list(_operating_points(committee, levels, warnings))
    report = {
        "free_run_error": error,
        "operating_points": points,
        "excitation": excitation(training, warnings),
    }
    warnings += _idle_controls(committee, points)
    listed = [{"code": warning.code, "message": warning.message} for warning in warnings]
    return {"ready": not warnings, "warnings": listed, **plain(report)}


def _free_run_error(committee: Committee, warnings: list[Notice]) -> dict[str, Any]:
    """From the fit's held-out forecasts: the committee's by step, and its members' by target."""
    relative = np.sqrt(committee.diagnostics.error[0].mean(axis=1))
    worst = relative[: committee.horizon].max()
    if not worst < POOR_ERROR:
        message = (
            f"the held-out error reaches {worst:.0%} of the targets' standard deviation within "
            "the horizon: log more, or name what else moves the plant"
        )
        warnings.append(Notice("poor_free_run", message))
    bias, variance = committee.diagnostics.members[0].swapaxes(0, 1)
    weights = np.abs(committee.ensemble.weights[0, :, 0])
    rmse = np.average(np.sqrt(np.abs(bias**2 + variance)), axis=0, weights=weights)
    return {"relative": relative, "rmse": dict(zip(committee.roles.targets, rmse, strict=True))}


def _idle_controls(committee: Committee, points: list[dict[str, Any]]) -> list[Notice]:
    roles = committee.roles
    scale = plant_groups(committee, "describe")[0].embedding.scale
    unit = dict(zip(roles.columns, scale, strict=True))
    felt = {
        own["from"]
        for point in points
        for own in point["responses"]
        if np.abs(own["step_response"]).max() * unit[own["from"]] > NEGLIGIBLE * unit[own["to"]]
    }
    return [
        Notice("no_effect", f"{name!r} hardly moves any target of the model")
        for name in roles.controls
        if name not in felt
    ]


def _operating_points(
    committee: Committee, levels: Floats, warnings: list[Notice]
) -> Iterator[dict[str, Any]]:
    roles, groups = committee.roles, plant_groups(committee, "describe")
    shares, targets = network_shares(committee), len(roles.targets)
    rests = [find_equilibrium(group, levels) for group in groups]
    found = np.concatenate([rest.found for rest in rests])
    outputs = np.concatenate([rest.outputs for rest in rests])
    radii = np.concatenate([rest.pole_radii() for rest in rests])
    # A network without a rest, as of an integrating plant, is stepped from the usual values.
    outputs = np.where(found[:, :, None], outputs, levels[:, : outputs.shape[2]])
    levels = levels.copy()
    levels[:, : outputs.shape[2]] = np.median(outputs, axis=0)
    levels[:, :targets] = np.einsum("nt,npt->pt", shares, outputs[..., :targets])
    for index, (name, level) in enumerate(zip(POINTS, levels, strict=True)):
        largest = radii[:, index].max()
        if restless := np.count_nonzero(~found[:, index] | (radii[:, index] >= 1)):
            message = (
                f"at the {name} operating point, {restless} of {len(found)} networks do not "
                "settle; if the plant does, log longer steps there"
            )
            warnings.append(Notice("unstable", message))
        yield {
            "name": name,
            "values": dict(zip(roles.columns, level, strict=True)),
            "stable": None if np.isnan(largest) and not restless else not restless,
            "largest_pole": largest,
            "responses": list(_responses(committee, groups, level, name, warnings)),
        }


def _responses(
    committee: Committee,
    groups: list[LagMembers],
    level: Floats,
    point: str,
    warnings: list[Notice],
) -> Iterator[dict[str, Any]]:
    """Each target's answer to a step in each driver, and how far the networks agree on it."""
    roles, shares, scale = committee.roles, network_shares(committee), groups[0].embedding.scale
    steps = int(np.clip(3 * committee.horizon, FEWEST_STEPS, MOST_STEPS))
    each = np.concatenate([_step_responses(group, level, steps) for group in groups])
    for driver, name in enumerate(roles.known):
        for target, output in enumerate(roles.targets):
            own, weights = each[:, driver, :, target], shares[:, target]
            response = weights @ own
            votes = np.abs(weights) / np.abs(weights).sum()
            agreement = votes @ (np.sign(own[:, -1]) == np.sign(response[-1]))
            size = votes @ np.abs(own[:, -1]) * scale[len(roles.forecast) + driver] / scale[target]
            if agreement < AGREED and size > NEGLIGIBLE:
                message = (
                    f"at the {point} operating point, only {agreement:.0%} of the committee agrees "
                    f"on the direction in which {name!r} moves {output!r}"
                )
                warnings.append(Notice("gain_sign_disputed", message))
            yield {
                "from": name,
                "to": output,
                "gain": response[-1],
                "sign_agreement": agreement,
                "step_response": response,
            }


def _step_responses(group: LagMembers, level: Floats, steps: int) -> Floats:
    """(n_networks, n_known, n_steps, n_outputs), for each unit of a step in the first row."""
    outputs, depth = group.embedding.fed_back, group.depth
    sizes = STEP * group.embedding.scale[outputs:]
    values = np.tile(level, (1 + len(sizes), depth + steps, 1))
    values[1:, depth:, outputs:] += np.diag(sizes)[:, None]
    origins = depth + (depth + steps) * np.arange(len(values))
    runs = group.run(values.reshape(-1, len(level)), origins, steps)
    runs = runs.reshape(-1, *runs.shape[2:])
    return (runs[:, 1:] - runs[:, :1]) / sizes[:, None, None]
