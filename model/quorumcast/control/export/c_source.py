"""The controller as one C file: the sources in c/, with a design's numbers.

The C does what `control` does with a `state`, step for step, so that their moves agree. Only its
quadratic programmes are solved differently, by an interior-point method: that needs little memory,
and its work has a bound.
"""

import json
import re
import textwrap
from importlib.resources import files
from string import Template
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from quorumcast.committee.committee import Committee
from quorumcast.control.monitor import monitor, sensors, valves
from quorumcast.control.monitor.monitor import FaultPolicy
from quorumcast.control.mpc import design as designs
from quorumcast.control.mpc import fail_safe, levels, sqp
from quorumcast.control.mpc.design import ControllerDesign, design
from quorumcast.control.mpc.posing import LIMIT_PENALTY
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.options import ExportOptions
from quorumcast.errors import InvalidOption

PARTS = (
    "interface",
    "model",
    "sensors",
    "valves",
    "monitor",
    "problem",
    "solver",
    "levels",
    "plan",
)
# Every constant of these modules that the C names is defined for it, so each is written once.
SHARED_CONSTANTS: tuple[ModuleType, ...] = (
    sensors,
    valves,
    monitor,
    designs,
    fail_safe,
    levels,
    sqp,
)
UNUSED_TABLES = ("valve_low", "valve_high")  # The C reads these from its settings.
CHECK_DOUBLES = 17  # The checks on one sensor or one valve take up at most so many doubles.
OWN_CONSTANTS = {
    "MAX_COUNT": 30_000,  # Counts of rows stop here, which a 16-bit int can hold.
    "BARRIER_ITERATIONS": 60,  # The most for one quadratic programme; about 15 are usual.
    "BARRIER_SHARE": 0.99,  # A step goes at most this share of the way to a slack or force of zero.
    "BARRIER_GAP": 1e-13,  # It ends when slack times force is this share of the largest force.
    "LEAST_AIM": 0.01,  # Each step aims at a share of that product between these two.
    "MOST_AIM": 0.3,
    "HARD_SOFTNESS": 1e-11,  # Hard constraints give this much, so that a pinned move has room.
}


def c_controller(committee: Committee, options: ExportOptions, warnings: list[str]) -> bytes:
    """Write the controller as the bytes of a C file.

    Setpoints are given when it runs, so those in `options` only say which targets are tracked.
    """
    if options.offset_window == 0:
        raise InvalidOption("offset_window: the C controller needs its observer, so it cannot be 0")
    if not options.setpoint and not (options.control_cost and options.output_limits):
        options = options.model_copy(update={"setpoint": dict.fromkeys(committee.roles.targets, 0)})
    controller, problem, policy = design(committee, options, "export")
    sizes, previews = _sizes(controller, problem), _previews(problem)
    source = "".join((files(__package__) / "c" / f"{own}.c").read_text("utf-8") for own in PARTS)
    scalars = _constants(source) | {"COST_SCALE": problem.cost_scale}
    scalars["FAIL_SAFE_AFTER"] = policy.patience
    tables = _model(controller) | _checks(controller, policy) | _moves(problem)
    tables |= {f"default_{k}": own for k, own in _settings(controller, problem, policy).items()}
    tables |= {f"default_{name}": own for name, own in previews.items() if own is not None}
    constants = [f"#define QC_{name} {own!r}" for name, own in scalars.items()]
    tables = {name: own for name, own in tables.items() if name not in UNUSED_TABLES}
    constants += [_array(name, own) for name, own in tables.items()]
    code = Template(source).safe_substitute(
        sizes="\n".join(f"#define QC_{name} {size}" for name, size in sizes.items()),
        constants="\n".join(constants),
        previews="\n".join(
            f"    c->settings.{name} = {0 if own is None else f'qc_default_{name}'};"
            for name, own in previews.items()
        ),
    )
    prefix = options.prefix
    code = re.sub(r"\bQC_", f"{prefix.upper()}_", re.sub(r"\bqc_", f"{prefix}_", code))
    lines = _head(controller, problem, policy, sizes, sum(map(np.size, tables.values())))
    lines += [f"NOT READY FOR CONTROL: {json.dumps(warning)}" for warning in warnings]
    head = "\n".join(f" * {_inert(line)}".rstrip() for line in lines)
    return Template(code).substitute(head=head).encode()


def _head(
    controller: ControllerDesign,
    problem: ControlProblem,
    policy: FaultPolicy,
    sizes: dict[str, int],
    numbers: int,
) -> list[str]:
    """The lines that say what this controller is, and what it needs of a device."""
    roles = controller.plant.roles
    arrays = {"measured": roles.forecast, "setpoints": roles.targets}
    arrays |= {"inputs, future": roles.inputs, "controls": roles.controls}
    lines = [f"    {array}: {json.dumps(names)}" for array, names in arrays.items()]
    tuning = {k: own for k, own in controller.describe(policy).items() if k != "history_rows"}
    solves = sqp.MAX_ITERATIONS * (2 if problem.levels else 1)
    lines += [
        "",
        f"Tuning: {json.dumps(tuning)}",
        f"Memory: at most {_struct_bytes(sizes)} bytes for each controller, and {8 * numbers} "
        "bytes of constant tables.",
        f"Work for one plan: at most {solves} iterations, each with a quadratic programme of at "
        f"most {OWN_CONSTANTS['BARRIER_ITERATIONS']}",
        f"    iterations in {sizes['KNOTS'] * sizes['CONTROLS']} unknowns. "
        + ("A few are usual." if sizes["LAYERS"] else "This model is linear, so one is usual."),
    ]
    if problem.levels:
        lines.append(f"    Then at most {levels.MAX_CHANGES} iterations of the search for levels.")
    lines.append("    The plan in which it first fails safe may take as many again.")
    return lines


def _struct_bytes(sizes: dict[str, int]) -> int:
    """An upper bound on the size of a `qc_controller`, with eight bytes to a double."""
    targets, outputs, controls = sizes["TARGETS"], sizes["OUTPUTS"], sizes["CONTROLS"]
    steps, states, moves = sizes["HORIZON"], sizes["STATES"], sizes["KNOTS"] * controls
    readings, joint = outputs + sizes["INPUTS"], states + outputs
    # Each count is of doubles, and follows the fields of that struct in c/interface.c.
    checks = CHECK_DOUBLES * (readings + controls) + 2 * targets * (1 + controls)
    settings = 8 * targets + 14 * controls + outputs + 16
    rows = (sizes["DEPTH"] + 1) * (readings + controls) + steps * sizes["INPUTS"]
    plans = steps * (2 * targets + (2 + sizes["SWITCHED"]) * controls)
    observer = joint * (1 + 2 * targets + controls + states + sizes["TAPS"]) + states**2
    work = max(joint * (joint + states), 2 * joint * moves, 4 * (2 * moves + steps * targets))
    doubles = checks + settings + rows + plans + observer + work + moves * (moves + 3)
    return 8 * doubles + 4 * steps * targets * moves


def _inert(text: str) -> str:
    """JSON text that can neither end a comment nor spell a trigraph."""
    return re.sub(r"[*?]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _sizes(controller: ControllerDesign, problem: ControlProblem) -> dict[str, int]:
    roles, dynamics = controller.plant.roles, controller.horizon.dynamics
    return {
        "TARGETS": len(roles.targets),
        "OUTPUTS": dynamics.outputs,
        "INPUTS": len(roles.inputs),
        "CONTROLS": len(roles.controls),
        "HORIZON": problem.steps,
        "KNOTS": len(problem.weights.knots),
        "SWITCHED": int(bool(problem.levels)),
        "STATES": dynamics.states,
        "TAPS": len(dynamics.taps),
        "DEPTH": dynamics.depth,
        "LAYERS": len(dynamics.layers),
        "UNITS": max((len(layer.bias) for layer in dynamics.layers), default=1),
        "MIN_ROWS": max(controller.min_rows, dynamics.depth + 1),
    }


def _constants(source: str) -> dict[str, float]:
    named = set(re.findall(r"\bQC_(\w+)", source))
    shared = {name: own for module in SHARED_CONSTANTS for name, own in vars(module).items()}
    return {name: own for name, own in (shared | OWN_CONSTANTS).items() if name in named}


def _model(controller: ControllerDesign) -> dict[str, ArrayLike]:
    own, plant = controller.observer.filter, controller.plant
    dynamics, layers = own.dynamics, own.dynamics.layers
    return {
        "tap_column": dynamics.taps[:, 0],
        "tap_lag": dynamics.taps[:, 1],
        "width": [dynamics.linear.shape[1], *(len(layer.bias) for layer in layers)],
        "linear": dynamics.linear,
        "bias": dynamics.bias,
        "matrices": np.concatenate([[], *(layer.matrix for layer in layers)], axis=None),
        "biases": np.concatenate([[], *(layer.bias for layer in layers)]),
        "exit": dynamics.exit,
        "noise": own.noise,
        "guess": own.guess,
        "guess_covariance": own.guess_covariance,
        "usual": plant.points[0].levels,
        "scale": plant.scale,
        "integrates": [int(target in plant.integrating) for target in range(len(plant.noise))],
        "least": plant.ranges[0],
        "most": plant.ranges[1],
    }


def _checks(controller: ControllerDesign, policy: FaultPolicy) -> dict[str, ArrayLike]:
    thresholds = controller.thresholds
    tables: dict[str, ArrayLike] = {
        "fading": thresholds.fading,
        "load_readout": thresholds.load_readout.T,
        "drift_noise": thresholds.drift_noise,
        "drift_effect": thresholds.drift_effect,
        "slight_excess": thresholds.slight_excess,
    }
    for kind, specs in (("sensor", thresholds.sensors), ("valve", policy.valves)):
        for name, values in zip(specs[0]._fields, zip(*specs, strict=True), strict=True):
            tables[f"{kind}_{name}"] = values
    return tables


def _moves(problem: ControlProblem) -> dict[str, ArrayLike]:
    """Where the free moves lie, and the levels of each control, one after the other."""
    weights, steps = problem.weights, np.arange(problem.steps)
    before = np.searchsorted(weights.free, steps, side="right") - 1
    own = [problem.levels.get(index, np.empty(0)) for index in range(len(problem.last))]
    tables: dict[str, ArrayLike] = {
        "knot": np.append(weights.free, problem.steps),
        "interval": weights.intervals.astype(np.int64),
        "knot_before": before,
        "knot_share": 1 - weights.interpolation[steps, before],
        "levels": np.concatenate(own),
        "first_level": np.cumsum([0, *(each.size for each in own)]),
    }
    return tables


def _settings(
    controller: ControllerDesign, problem: ControlProblem, policy: FaultPolicy
) -> dict[str, ArrayLike]:
    """A target without limits gets the usual penalty, in case it is given some while running."""
    weights, limited = problem.weights, np.asarray(np.isfinite(problem.limits).any(axis=(0, 1)))
    usual = LIMIT_PENALTY * problem.cost_scale / controller.plant.scale[: len(limited)] ** 2
    single: dict[str, ArrayLike] = {name: own[0] for name, own in _schedules(problem).items()}
    return single | {
        "weight": weights.weight,
        "limit_penalty": np.where(limited, problem.limit_penalty, usual),
        "max_move": problem.max_move,
        "move_penalty": weights.move_penalty,
        "control_target": problem.control_target,
        "control_weight": weights.control_weight,
        "fail_safe": problem.fail_safe,
        "valid_low": policy.low,
        "valid_high": policy.high,
    }


def _schedules(problem: ControlProblem) -> dict[str, np.ndarray]:
    return {
        "lower_limit": problem.limits[0],
        "upper_limit": problem.limits[1],
        "lower_bound": problem.bounds[0],
        "upper_bound": problem.bounds[1],
        "control_cost": problem.price,
    }


def _previews(problem: ControlProblem) -> dict[str, np.ndarray | None]:
    """What was given by step is the first preview. There is none of the setpoints."""
    given = {
        name: own if (own != own[0]).any() else None for name, own in _schedules(problem).items()
    }
    return {f"{name}_ahead": own for name, own in ({"setpoints": None} | given).items()}


def _array(name: str, values: ArrayLike) -> str:
    """C has no empty arrays, so one without values gets a zero."""
    flat = np.ravel(values)
    kind = "int" if flat.dtype.kind == "i" else "double"
    cells = ", ".join(map(repr, flat.tolist() or [0]))
    cells = cells.replace("inf", "INFINITY").replace("nan", "NAN")
    line = f"static const {kind} qc_{name}[] = {{{cells}}};"
    return textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)
