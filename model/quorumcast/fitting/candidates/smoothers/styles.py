"""The ways in which smoothers carry a series on."""

from dataclasses import dataclass

from quorumcast.committee.members.smoothers.smoothers import Scale


@dataclass(frozen=True, kw_only=True)
class Style:
    """One way to carry a series on; see `Smoothers`. Styles differ where data cannot decide."""

    name: str
    scale: Scale
    memory: float
    drift: tuple[float, float] = (0.0, 0.0)
    damping: float = 0.0  # of a local trend; 0 for none
    correlated: bool = False


# Picked for the error of their plain mean on M1, M3 and tourism series outside the scoreboard.
STYLES = (
    Style(name="slope", scale=Scale.NOTHING, memory=0.7, drift=(0, 1)),
    Style(name="drift", scale=Scale.SEASONS, memory=0.5, drift=(1.3, -0.3)),
    Style(name="damped trend", scale=Scale.SEASONS, memory=0.8, damping=0.97),
    Style(name="half slope", scale=Scale.EVERYTHING, memory=0.5, drift=(0, 0.5), damping=0.85),
    Style(
        name="correlated errors",
        scale=Scale.EVERYTHING,
        memory=0.8,
        drift=(0, 0.5),
        correlated=True,
    ),
)
# A few sales show no trend.
RARE_STYLES = (Style(name="rate of sales", scale=Scale.NOTHING, memory=0.9),)
