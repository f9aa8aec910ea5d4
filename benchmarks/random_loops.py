"""Default control of seeded random plants, beside a PI controller that is tuned on the true plant.

Each model learns from one log, and is given only its columns, a horizon and the bounds. It then
follows three setpoint steps and meets an unmeasured load. The PI is the best of 120 on that very
run, among those that still settle when the plant's gain doubles. The error is the mean absolute
one of the true outputs. A loop settles if, late in each of the four parts, that error is under 4%
of the setpoints' range plus half the noise.
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

import quorumcast
from random_plants import SPAN, pi, random_plant

SETPOINTS, LOAD = (62, 40, 55, 55), 6.0
GAINS, RESETS = np.geomspace(0.15, 4, 12), np.geomspace(0.3, 6, 10)  # times Skogestad's


class Course:
    """Steady rows, and then four parts of equal length."""

    def __init__(self, plant, seed):
        self.plant, self.seed, self.part = plant, seed, 3 * plant.horizon + 20
        self.steady = 2 * self.part
        levels = 50 + np.outer(np.subtract(SETPOINTS, 50), [1, -0.6][: plant.size])
        self.setpoints = np.vstack(
            [np.full((self.steady, plant.size), 50), levels.repeat(self.part, 0)]
        )
        self.loads = np.zeros_like(self.setpoints)
        self.loads[-self.part :] = LOAD

    def run(self, controller, loops=1, gain=1.0):
        """For each loop: its error, and whether it settles."""
        rng, rows = np.random.default_rng([self.seed, 1]), len(self.loads)
        true = self.plant.run(controller, rows, rng, self.loads, loops, gain)[0]
        errors = np.abs(true - self.setpoints[:, None])[self.steady :].reshape(
            4, self.part, loops, -1
        )
        late = errors[:, -self.part // 5 :].mean(axis=1).max(axis=(0, 2))
        return errors.mean(axis=(0, 1, 3)), late < 0.04 * SPAN + self.plant.noise / 2


def best_pi(course):
    factors = np.reshape(np.meshgrid(GAINS, RESETS), (2, -1, 1))
    gain, reset = np.array(course.plant.simc())[:, None] * factors
    errors, _ = course.run(pi(gain, reset, course.setpoints), len(gain))
    _, robust = course.run(pi(gain, reset, course.setpoints), len(gain), gain=2)
    return errors[robust].min() if robust.any() else errors.min()


def mpc(model, course):
    (targets, controls), moves = course.plant.columns, {}
    history = {name: [] for name in targets + controls}

    def controller(row, measured):
        for name, value in zip(history, [*measured[0], *[None] * len(controls)], strict=True):
            history[name].append(value)
        if row >= course.steady:
            plan = model.control(
                {name: own[-course.steady :] for name, own in history.items()},
                setpoint=dict(zip(targets, course.setpoints[row], strict=True)),
                bounds=dict.fromkeys(controls, (0, 100)),
                warm_start=moves,
            )
            moves.update(plan.moves)
        for name in controls:
            history[name][-1] = moves.get(name, [50.0])[0]
        return np.array([[history[name][-1] for name in controls]])

    return controller


def examine(seed, preset):
    plant = random_plant(seed)
    (targets, controls), course = plant.columns, Course(plant, seed)
    log = plant.log(np.random.default_rng([seed, 0]))
    model = quorumcast.fit(log, plant.horizon, target=targets, controls=controls, preset=preset)
    report = model.describe()["series"][0]["readiness"]
    (error,), (settles,) = course.run(mpc(model, course))
    ratio, causes = error / best_pi(course), sorted({own["code"] for own in report["warnings"]})
    print(
        f"| {seed} | {plant.kind} | {plant.dead.max()} | {plant.noise / SPAN:.1%} "
        f"| {', '.join(causes) or 'ready'} | {'yes' if settles else 'NO'} | {ratio:.2f} |",
        flush=True,
    )
    return report["ready"], settles, ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first plant's seed")
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    print("| Seed | Plant | Dead time | Noise | Readiness | Settles | Error over PI's |")
    print("|--:|---|--:|--:|---|---|--:|")
    seeds = range(args.first, args.first + args.plants)
    ready, settles, ratios = map(
        np.array, zip(*(examine(s, args.preset) for s in seeds), strict=True)
    )
    typical = np.exp(np.log(ratios[ready]).mean())
    print(
        f"\n{ready.sum()} of {len(ready)} are ready, and {(ready & ~settles).sum()} of those fail "
        f"to settle. Their error over PI's: geometric mean {typical:.2f}, "
        f"worst {ratios[ready].max():.2f}."
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
