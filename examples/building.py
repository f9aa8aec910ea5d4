"""Heating a building on a two-rate tariff: store heat while power is cheap.

    python examples/building.py

A model is trained on two weeks of half-hourly rows. It then heats the building for two days, first
as if the price were flat and then knowing the tariff. Both runs must keep 20 °C by day.
"""

import numpy as np

import quorumcast

DAY = 48  # rows, of half an hour
HOURS = np.arange(20 * DAY) % DAY / 2
PRICE = np.where((HOURS >= 14) & (HOURS < 20), 0.40, 0.12) / 2  # for 1 kW over one row
LOWEST = np.where((HOURS >= 7) & (HOURS < 21), 20.0, 16.0)
RNG = np.random.default_rng(0)
OUTDOOR = 5 - 4 * np.cos(np.pi * (HOURS - 3) / 12) + np.cumsum(RNG.normal(0, 0.1, len(HOURS)))


class Building:
    """Stands in for the real one: a heated floor slab under a room that loses heat outdoors."""

    def __init__(self):
        self.room, self.slab = 19.0, 22.0

    def measure(self):
        return self.room + RNG.normal(0, 0.03)

    def heat(self, kilowatts, outdoor):
        rising = self.slab - self.room
        self.slab += 0.08 * (kilowatts - rising)
        self.room += 0.2 * (rising - 0.2 * (self.room - outdoor))


def record(heating):
    """A building and its log after this `heating`."""
    building, rooms = Building(), []
    for row, kilowatts in enumerate(heating):
        rooms.append(building.measure())
        building.heat(kilowatts, OUTDOOR[row + 1])
    return building, {"room": rooms, "outdoor": OUTDOOR[: len(rooms)].tolist(), "heat": [*heating]}


def run(model, price):
    """The bill for two days under the real tariff, and the most that the room was too cold."""
    building, history = record([2.8] * DAY)
    bill, coldest, state = 0.0, 0.0, None
    for row in range(DAY, 3 * DAY):
        for name, value in (
            ("room", building.measure()),
            ("outdoor", OUTDOOR[row]),
            ("heat", None),
        ):
            history[name].append(value)
        ahead = slice(row + 1, row + 1 + DAY)
        plan = model.control(
            history,
            state=state,
            future={"outdoor": OUTDOOR[ahead]},
            control_cost={"heat": price[row : row + DAY]},
            output_limits={"room": [LOWEST[ahead], 24]},
            bounds={"heat": [0, 10]},
        )
        kilowatts, state = plan.moves["heat"][0], plan.state
        history = {name: [] for name in history}  # The state holds all earlier rows.
        building.heat(kilowatts, OUTDOOR[row + 1])
        bill += PRICE[row] * kilowatts
        coldest = max(coldest, LOWEST[row + 1] - building.room)
    return bill, coldest


def main():
    _, log = record(RNG.uniform(0, 6, 14 * DAY // 8).repeat(8))
    roles = {"target": "room", "controls": "heat", "inputs": "outdoor"}
    model = quorumcast.fit(log, horizon=DAY, **roles, preset="fast")
    print("Ready for control:", model.describe()["series"][0]["readiness"]["ready"])
    for name, price in (("a flat price", np.full(len(PRICE), PRICE.mean())), ("the tariff", PRICE)):
        bill, coldest = run(model, price)
        print(f"Planning for {name} costs {bill:.2f}; the room is too cold by {coldest:.2f} °C.")


if __name__ == "__main__":
    main()
