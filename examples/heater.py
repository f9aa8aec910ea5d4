"""A made-up water heater for docs/guides/engineer.md. This writes its log:

    python examples/heater.py > examples/heater.csv

Each percent of the steam valve adds 0.6 °C to the 20 °C of the feed. The outlet answers after a
dead time of 3 rows, with a time constant of 8 rows. A row is 10 seconds.
"""

from collections import deque

import numpy as np

FEED = 20.0  # °C
GAIN = 0.6  # °C for each percent of the valve
DEAD_TIME = 3  # rows
POLE = np.exp(-1 / 8)  # The share of a deviation that is left after one row.
NOISE = 0.1  # °C


class Heater:
    """Stands in for the real plant. It starts at rest, with the valve at `valve` percent."""

    def __init__(self, valve=50.0, seed=1):
        self.temperature = FEED + GAIN * valve
        self.pipe = deque([valve] * DEAD_TIME)
        self.rng = np.random.default_rng(seed)

    def measure(self):
        """The outlet's temperature, as a noisy sensor reads it."""
        return round(self.temperature + NOISE * self.rng.standard_normal(), 2)

    def apply(self, valve):
        """Set the valve, and let one row pass."""
        self.pipe.append(valve)
        resting = FEED + GAIN * self.pipe.popleft()
        self.temperature = resting + POLE * (self.temperature - resting)


def print_step_test(n_rows=600):
    """Move the valve to random positions for random times."""
    heater, rng = Heater(seed=0), np.random.default_rng(0)
    valves = rng.integers(10, 91, n_rows).repeat(rng.integers(3, 30, n_rows))[:n_rows]
    print("seconds,temperature,valve")
    for row, valve in enumerate(valves.tolist()):
        print(f"{10 * row},{heater.measure():.2f},{valve}")
        heater.apply(valve)


if __name__ == "__main__":
    print_step_test()
