"""The observer and the controller as one C99 file: the sources in c/, with a design's numbers.

The C does what `control` does, step for step, so that their moves agree.
"""

import json
import re
import textwrap
from importlib.resources import files
from string import Template

import numpy as np
from numpy.typing import ArrayLike

from quorumcast.committee.committee import Committee
from quorumcast.control.mpc import sensors, sqp
from quorumcast.control.mpc.design import TRIED_LEVELS, Design, design
from quorumcast.control.mpc.problem import Problem
from quorumcast.control.options import ControllerOptions
from quorumcast.errors import InvalidOption

PARTS = ("interface.c", "observer.c", "solver.c")


def c_controller(committee: Committee, options: ControllerOptions, warnings: list[str]) -> bytes:
    """The file's bytes. Setpoints are given when it runs: those in `options` only name targets."""
    if options.offset_window == 0:
        raise InvalidOption("offset_window: the C controller needs its observer, so it cannot be 0")
    if not options.setpoint:
        options = options.model_copy(update={"setpoint": dict.fromkeys(committee.roles.targets, 0)})
    controller, problem = design(committee, options, "export")
    roles, sizes = committee.roles, _sizes(controller, problem, committee.history_spec.needed)
    arrays = {"measured": roles.forecast, "setpoints": roles.targets}
    arrays |= {"inputs, future": roles.inputs, "controls": roles.controls}
    lines = [f"    {array}: {json.dumps(names)}" for array, names in arrays.items()]
    lines += ["", f"Tuning: {json.dumps(controller.describe())}"]
    lines += [f"NOT READY FOR CONTROL: {json.dumps(warning)}" for warning in warnings]
    constants = [f"#define QC_{name} {own!r}" for name, own in _settings(problem).items()]
    constants += [
        _array(*pair) for pair in (_model(controller) | _cost(controller, problem)).items()
    ]
    source = "".join((files(__package__) / "c" / part).read_text("utf-8") for part in PARTS)
    return (
        Template(source)
        .substitute(
            columns="\n".join(f" * {_inert(line)}".rstrip() for line in lines),
            sizes="\n".join(f"#define QC_{name} {size}" for name, size in sizes.items()),
            constants="\n".join(constants),
        )
        .encode()
    )


def _inert(text: str) -> str:
    """JSON text that can neither end a comment nor spell a trigraph."""
    return re.sub(r"[*?]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _sizes(controller: Design, problem: Problem, needed: int) -> dict[str, int]:
    roles, dynamics = controller.plant.roles, controller.horizon.dynamics
    return {
        "TARGETS": len(roles.targets),
        "OUTPUTS": dynamics.outputs,
        "INPUTS": len(roles.inputs),
        "CONTROLS": len(roles.controls),
        "HORIZON": problem.steps,
        "FREE": problem.weights.free,
        "LIMITED": int(np.count_nonzero(problem.limit_penalty)),
        "STATES": dynamics.states,
        "TAPS": len(dynamics.taps),
        "DEPTH": dynamics.depth,
        "LAYERS": len(dynamics.layers),
        "UNITS": max((len(layer.bias) for layer in dynamics.layers), default=1),
        "ROWS": max(controller.sensors.rows, needed),
        "OBSERVED": controller.observer.rows,
        "FEWEST_ROWS": max(needed, dynamics.depth + 1),
    }


def _settings(problem: Problem) -> dict[str, float]:
    return {
        "COST_SCALE": problem.cost_scale,
        "NEIGHBOURS": sensors.NEIGHBOURS,
        "SPIKE_SPREAD": sensors.SPIKE_SPREAD,
        "FROZEN_ROWS": sensors.FROZEN_ROWS,
        "LEVELS": TRIED_LEVELS,
        "ITERATIONS": sqp.MAX_ITERATIONS,
        "RELATIVE_GAIN": sqp.RELATIVE_GAIN,
        "ABSOLUTE_GAIN": sqp.ABSOLUTE_GAIN,
        "LEAST_DAMPING": sqp.LEAST_DAMPING,
        "MOST_DAMPING": sqp.MOST_DAMPING,
        "WELL_KEPT": sqp.WELL_KEPT,
        "BADLY_KEPT": sqp.BADLY_KEPT,
        "EASING": sqp.EASING,
        "MOST_MISSED": sqp.MOST_MISSED,
        "TOLERANCE": sqp.TOLERANCE,
    }


def _model(controller: Design) -> dict[str, ArrayLike]:
    own = controller.observer.filter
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
        "doubt": own.doubt,
        "usual": controller.plant.points[0].levels,
        "gate": controller.sensors.gates,
        "stir": controller.sensors.stirs,
        "responses": controller.sensors.responses.transpose(1, 2, 0),
    }


def _cost(controller: Design, problem: Problem) -> dict[str, ArrayLike]:
    return {
        "weight": problem.weights.weight,
        "floor": problem.limits[0, 0],
        "ceiling": problem.limits[1, 0],
        "limit_penalty": problem.limit_penalty,
        "low": problem.bounds[0],
        "high": problem.bounds[1],
        "max_move": problem.max_move,
        "move_penalty": problem.weights.move_penalty,
        "control_target": problem.control_target,
        "control_weight": problem.weights.control_weight,
        "scale": problem.move_scale,
        "levels": controller.levels(problem),
    }


def _array(name: str, values: ArrayLike) -> str:
    """C has no empty arrays, so one without values gets a zero."""
    flat = np.ravel(values)
    kind = "int" if flat.dtype.kind == "i" else "double"
    cells = ", ".join(repr(value).replace("inf", "INFINITY") for value in flat.tolist() or [0])
    line = f"static const {kind} qc_{name}[] = {{{cells}}};"
    return textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)
