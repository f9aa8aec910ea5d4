"""The memory of the default C controller, and the tracking that its few free moves cost.

Each plant of random_loops.py runs that benchmark's course twice in C: with the default free moves,
and with every move free. Then a coupled plant of three loops is exported at several horizons.
"""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter
from support.compiled import Compiled
from threadpoolctl import threadpool_limits

import quorumcast
from random_loops import Course
from random_plants import random_plant


def stated_bytes(folder):
    return int(re.search(r"at most (\d+) bytes", (folder / "controller.c").read_text())[1])


def track(model, course, **options):
    """The error over the course, and the controller's bytes."""
    moves, bounds = [50.0] * course.plant.size, dict.fromkeys(course.plant.columns[1], (0, 100))
    with TemporaryDirectory() as name:
        compiled = Compiled(model, Path(name), moves, bounds=bounds, **options)
        size = stated_bytes(Path(name))

    def controller(row, measured):
        compiled.observe(measured[0])
        if row >= course.steady:
            moves[:] = compiled.plan(course.setpoints[row])[0]
        compiled.apply(moves)
        return np.array([moves])

    return course.run(controller)[0][0], size


def three_loops(rows=3_000):
    """A model of three outputs that each of three controls moves, through two lags and a delay."""
    rng = np.random.default_rng(0)
    controls = rng.uniform(-1, 1, (3, rows // 25)).repeat(25, axis=1)
    log = {f"u{index}": np.roll(own, 8 * index) for index, own in enumerate(controls)}
    for target in range(3):
        log[f"y{target}"] = 0.01 * rng.standard_normal(rows)
        for control in range(3):
            poles, gain = np.poly(rng.uniform(0.6, 0.95, 2)), 1 if target == control else 0.4
            delayed = [0] * rng.integers(1, 8) + [gain * poles.sum()]
            log[f"y{target}"] += lfilter(delayed, poles, log[f"u{control}"])
    return quorumcast.fit(log, 60, target=["y0", "y1", "y2"], controls=["u0", "u1", "u2"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=100)
    args, ratios, sizes = parser.parse_args(), [], {1: [], 2: []}
    for seed in range(args.plants):
        plant = random_plant(seed)
        (targets, controls), course = plant.columns, Course(plant, seed)
        log = plant.log(np.random.default_rng([seed, 0]))
        model = quorumcast.fit(log, plant.horizon, target=targets, controls=controls)
        error, size = track(model, course)
        ratios.append(error / track(model, course, control_horizon=plant.horizon)[0])
        sizes[plant.size].append(size)
    print(
        f"Tracking error over that with every move free: geometric mean "
        f"{np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.3f}."
    )
    for loops, own in sizes.items():
        if own:
            print(f"{loops} × {loops}: median {np.median(own):,.0f} bytes, most {max(own):,}.")
    model = three_loops()
    with TemporaryDirectory() as name:
        for horizon in (24, 60, 150):
            model.export(Path(name, "controller.c"), horizon=horizon)
            print(f"3 × 3 with a horizon of {horizon}: {stated_bytes(Path(name)):,} bytes.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
