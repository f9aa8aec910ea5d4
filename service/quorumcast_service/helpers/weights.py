"""How much work a request is, which decides where it is answered.

Threads share one interpreter, so a long computation in any of them slows every request, and
cannot be stopped. The API's process therefore does only light work. A route that finds more to
do raises `HandOver`, before it has changed anything, and a helper answers the whole request.
"""

from enum import IntEnum


class Weight(IntEnum):
    """How much work a request is: light, medium or heavy."""

    LIGHT = 0  # milliseconds
    MEDIUM = 1  # up to about a second
    HEAVY = 2

    @classmethod
    def of(cls, amount: float, light: float, medium: float) -> "Weight":
        """The weight of `amount`, given the most that is light and the most that is medium."""
        return cls((amount > light) + (amount > medium))


class HandOver(Exception):
    """The request is too much for the place where it is being answered."""

    def __init__(self, weight: Weight) -> None:
        super().__init__(weight.name)
        self.weight = weight
