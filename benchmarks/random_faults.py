"""The exported C controller on seeded random plants, each under a random fault for 3,000 rows.

The plants are those of random_loops.py, and every setting but the bounds is the default. A plant
whose fault is in an input gets a measured load as that input. Each follows a setpoint step, meets
its fault at a random row from the step on, and is then sound again. It is judged on four counts:

- flagged: a flag is up from some row of the fault to its end. That row is shown.
- no worse: at the fault's end, a stable plant is no further off than with its controls held from
  the fault's start, plus its noise and a tenth of the step. It does not apply to one that
  integrates, which no fixed control holds.
- recovers: afterwards the flags clear, and it is back at its setpoint.
- no false alarm: without a fault, but with setpoint steps and loads that jump and drift, through a
  fine and through a coarse sensor, no alarm lasts for a horizon.
"""

import argparse
import itertools
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support.compiled import Compiled, Flag
from threadpoolctl import threadpool_limits

import quorumcast
from random_plants import SPAN, random_plant

FAULT_ROWS, STEP = 3_000, 10.0
ALARMS = Flag.FROZEN | Flag.LOST | Flag.INVALID | Flag.FAIL_SAFE | Flag.VALVE_STUCK
FAULTS = (
    "sensor lost",
    "sensor invalid",
    "sensor frozen",
    "sensor stuck off its value",
    "input lost",
    "input invalid",
    "valve stuck",
)


def measured_load(seed, rows, horizon):
    """A slow wave with a little noise, as of an outdoor temperature."""
    rng = np.random.default_rng([seed, 4])
    phase = 2 * np.pi * (np.arange(rows) / (12 * horizon) + rng.random())
    return 3 * np.sin(phase) + 0.05 * rng.standard_normal(rows)


def train(plant, seed, with_input, preset):
    rng, (targets, controls) = np.random.default_rng([seed, 0]), plant.columns
    load = None
    if with_input:
        load = plant.steps(np.random.default_rng([seed, 2]), 4000, -8, 8, plant.horizon)[:, 0]
    roles = {"target": targets, "controls": controls, "inputs": ["load"] * with_input}
    return quorumcast.fit(plant.log(rng, load), plant.horizon, **roles, preset=preset)


class Loop:
    """One plant under its compiled controller. It is in manual for the first `manual` rows."""

    def __init__(self, plant, model, folder):
        self.plant, self.manual = plant, 2 * plant.horizon + 50
        self.has_input = bool(model.layout.roles.inputs)
        bounds = dict.fromkeys(plant.columns[1], (0, 100))
        self.compiled = Compiled(model, folder, [50.0] * plant.size, bounds=bounds)

    def run(self, seed, setpoints, loads, fault=None, rows=(), which=0, hold=False, grain=0.0):
        """The true outputs and the alarms. With `hold`, the controls are held during the fault."""
        plant, compiled, rng = self.plant, self.compiled, np.random.default_rng([seed, 1])
        wave = measured_load(seed, len(loads) + plant.horizon + 1, plant.horizon) * self.has_input
        command, valve, flags = np.full(plant.size, 50.0), np.full(plant.size, 50.0), []
        shown, offset = np.zeros(plant.size), rng.choice([-1, 1]) * rng.uniform(1, 15)
        compiled.reset(command)

        def controller(row, measured):
            kind, inputs = fault if row in rows else None, wave[row : row + plant.horizon + 1]
            reading = grain * np.round(measured[0] / grain) if grain else measured[0].copy()
            if kind in ("sensor lost", "sensor invalid"):
                reading[which] = np.nan if kind == "sensor lost" else -999
            elif kind in ("sensor frozen", "sensor stuck off its value"):
                reading[which] = shown[which] + offset * (
                    kind != "sensor frozen" and row == rows[0]
                )
            elif kind in ("input lost", "input invalid"):
                inputs = np.full(len(inputs), np.nan if kind == "input lost" else -999)
            shown[:] = reading
            compiled.observe(reading, inputs[:1])
            flags.append(0)
            if row >= self.manual and not (hold and kind):
                command[:], flags[-1] = compiled.plan(setpoints[row], inputs[1:])
            compiled.apply(command)
            stuck = (np.arange(plant.size) == which) & (kind == "valve stuck")
            valve[:] = np.where(stuck, valve, command)
            return valve[None]

        felt = loads + np.outer(wave[: len(loads)], np.eye(plant.size)[0])
        return plant.run(controller, len(loads), rng, felt)[0, :, 0], np.array(flags) & ALARMS


def under_fault(loop, seed, fault, rng):
    """The first row from which it is flagged, whether it is no worse, and whether it recovers."""
    plant, settling = loop.plant, 8 * loop.plant.horizon + 200
    start = loop.manual + settling + int(rng.choice([0, rng.uniform(0, 1), 6]) * plant.horizon)
    rows, which = range(start, start + FAULT_ROWS), int(rng.integers(plant.size))
    setpoints = np.full((rows.stop + 2 * settling, plant.size), 50.0)
    setpoints[loop.manual + settling :] += STEP * np.array([1, -0.6][: plant.size])
    if fault == "valve stuck":  # A valve that need not move cannot be seen to be stuck.
        setpoints[start + settling :, which] += STEP / 2
    loads = np.zeros_like(setpoints)
    true, alarms = loop.run(seed, setpoints, loads, fault, rows, which)

    def off(values, end):
        last = slice(end - 2 * plant.horizon, end)
        return np.abs(values[last] - setpoints[last]).mean(axis=0).max()

    silent = np.flatnonzero(alarms[rows] == 0)
    since, allowed = silent[-1] + 1 if len(silent) else 0, plant.noise + STEP / 10
    no_worse = None
    if not plant.integrates:
        held = loop.run(seed, setpoints[: rows.stop], loads[: rows.stop], fault, rows, which, True)
        no_worse = off(true, rows.stop) <= off(held[0], rows.stop) + allowed
    recovers = off(true, len(true)) <= allowed and not alarms[-plant.horizon :].any()
    return since, no_worse, recovers


def longest_false_alarm(loop, seed, rng):
    plant, rows = loop.plant, loop.manual + FAULT_ROWS
    setpoints = plant.steps(rng, rows, 50 - SPAN / 4, 50 + SPAN / 4, 20 * plant.horizon)
    drift = 10 * np.sin(2 * np.pi * np.arange(rows) / rng.uniform(1_000, 4_000))
    loads = plant.steps(rng, rows, -4, 4, 30 * plant.horizon) + drift[:, None]
    loads[: loop.manual] = 0
    runs = (
        loop.run(seed, setpoints, loads, grain=own)[1] for own in (0, 8 * min(plant.noise, 0.25))
    )
    stretches = (list(own) for run in runs for up, own in itertools.groupby(run > 0) if up)
    return max(map(len, stretches), default=0)


def examine(seed, model_of):
    plant, rng = random_plant(seed), np.random.default_rng([seed, 3])
    fault = FAULTS[rng.integers(len(FAULTS))]
    model = model_of(plant, seed, fault.startswith("input"))
    ready = model.describe()["series"][0]["readiness"]["ready"]
    with TemporaryDirectory() as folder:
        loop = Loop(plant, model, Path(folder))
    since, no_worse, recovers = under_fault(loop, seed, fault, rng)
    false_alarm = longest_false_alarm(loop, seed, rng)
    holds = (
        since < FAULT_ROWS // 2,
        no_worse is not np.False_,
        recovers,
        false_alarm < plant.horizon,
    )
    said = ["yes" if own else "NO" for own in holds]
    print(
        f"| {seed} | {plant.kind} | {'yes' if ready else 'no'} | {fault} | {said[0]}, {since} "
        f"| {'–' if no_worse is None else said[1]} | {said[2]} | {said[3]}, {false_alarm} |",
        flush=True,
    )
    return ready, *holds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plants", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first plant's seed")
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    print("| Seed | Plant | Ready | Fault | Flagged | No worse | Recovers | No false alarm |")
    print("|--:|---|---|---|---|---|---|---|")
    results = np.array(
        [
            examine(seed, lambda *asked: train(*asked, args.preset))
            for seed in range(args.first, args.first + args.plants)
        ]
    )
    for name, own in (("plants", results), ("ready ones", results[results[:, 0]])):
        flagged, no_worse, recover, quiet = own[:, 1:].sum(axis=0)
        print(
            f"\nOf {len(own)} {name}, {flagged} stay flagged, {no_worse} end no worse, {recover} "
            f"recover, and {quiet} give no lasting false alarm."
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
