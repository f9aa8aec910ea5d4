"""One shared network, which forecasts all steps at once as quantiles.

    code   = relu(context · W + static vectors)                      once for each origin
    first  = relu(facts · W + code · W + the step's vectors)         once for each step
    hidden = first + relu(first · W)
    output = hidden · W = (a share of each term, an offset, a log width, a log gap per level)

The median is the offset plus those shares of the terms. The other quantiles lie at sums of
positive gaps from it, so they cannot cross. With an output of zero they are a normal's.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from quorumcast.basics.stored import Section, Tree, require
from quorumcast.forecasters.networks.features import Features
from quorumcast.forecasters.networks.geometry import Codes, Singles

LEVELS = np.array([0.005, 0.025, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.975, 0.995])
MEDIAN = len(LEVELS) // 2
LEVEL_SCORES = special.ndtri(LEVELS)
LARGEST_LOG_GAP = 6.0
SHARE_GAIN = 0.15  # keeps the first steps of training, over many large terms, from overshooting


def _gap_sums() -> Singles:
    """(n_gaps, n_levels): each level's distance from the median, as a sum of a normal's gaps."""
    gap, level = np.ogrid[: len(LEVELS) - 1, : len(LEVELS)]
    sides = ((gap >= MEDIAN) & (gap < level)) * 1.0 - ((level <= gap) & (gap < MEDIAN))
    return (sides * np.diff(LEVEL_SCORES)[:, None]).astype(np.float32)


GAP_SUMS = _gap_sums()


@dataclass(frozen=True)
class Shape:
    """The sizes of a network's inputs and layers."""

    context: int
    facts: int
    terms: int
    code: int
    hidden: int
    static_sizes: tuple[int, ...]
    code_sizes: tuple[int, ...]

    @cached_property
    def layers(self) -> dict[str, tuple[int, ...]]:
        outputs = self.terms + 2 + len(GAP_SUMS)
        return {
            "context": (self.context, self.code),
            "static": (sum(self.static_sizes), self.code),
            "code": (self.code, self.hidden),
            "facts": (self.facts, self.hidden),
            "codes": (sum(self.code_sizes), self.hidden),
            "hidden": (self.hidden, self.hidden),
            "output": (self.hidden, outputs),
            "code_bias": (self.code,),
            "first_bias": (self.hidden,),
            "hidden_bias": (self.hidden,),
            "output_bias": (outputs,),
        }

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.layers.values()))

    def views(self, flat: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The layers, as views of one vector."""
        ends = np.cumsum([math.prod(shape) for shape in self.layers.values()])
        parts = zip(self.layers.items(), np.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}


@dataclass(frozen=True)
class Pass:
    """A forward pass, with what its gradient needs. Rows are origins, or origins times steps."""

    static: Any
    codes: Any
    code: Singles
    first: Singles
    second: Singles
    hidden: Singles
    gaps: Singles
    quantiles: Singles  # (n_origins, n_steps, n_levels)


@dataclass(frozen=True)
class Network:
    """One shared network, with all of its weights in one vector."""

    shape: Shape
    weights: Singles

    @cached_property
    def layers(self) -> dict[str, Singles]:
        return self.shape.views(self.weights)

    def forward(self, features: Features, kept: Singles | None = None) -> Pass:
        """`kept` (n_origins, code) is a dropout mask."""
        w, shape = self.layers, self.shape
        origins, steps, n_terms = features.terms.shape
        static = _one_hot(features.static_codes, shape.static_sizes)
        codes = _one_hot(features.codes.reshape(origins * steps, -1), shape.code_sizes)
        code = np.maximum(
            features.context @ w["context"] + static @ w["static"] + w["code_bias"], 0
        )
        if kept is not None:
            code *= kept
        first = features.facts.reshape(origins * steps, -1) @ w["facts"]
        first += codes @ w["codes"]
        first.reshape(origins, steps, -1)[...] += (code @ w["code"] + w["first_bias"])[:, None]
        np.maximum(first, 0, out=first)
        second = first @ w["hidden"]
        second += w["hidden_bias"]
        np.maximum(second, 0, out=second)
        hidden = first + second
        output = hidden @ w["output"] + w["output_bias"]
        taken = np.vecdot(output[:, :n_terms], features.terms.reshape(-1, n_terms))
        middle = SHARE_GAIN * taken + output[:, n_terms]
        logs = output[:, n_terms + 2 :] + output[:, n_terms + 1, None]
        gaps = np.exp(logs.clip(-3 * LARGEST_LOG_GAP, LARGEST_LOG_GAP))
        quantiles = (gaps @ GAP_SUMS + middle[:, None]).reshape(origins, steps, -1)
        return Pass(static, codes, code, first, second, hidden, gaps, quantiles)

    def to_stored(self) -> Tree:
        shape = self.shape
        return {
            "sizes": [shape.context, shape.facts, shape.terms, shape.code, shape.hidden],
            "static_sizes": list(shape.static_sizes),
            "code_sizes": list(shape.code_sizes),
            "levels": LEVELS,
            "weights": self.weights,
        }

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        context, facts, terms, code, hidden = stored.value("sizes", tuple[int, ...])
        static, codes = (stored.value(n, tuple[int, ...]) for n in ("static_sizes", "code_sizes"))
        shape = Shape(context, facts, terms, code, hidden, static, codes)
        require(np.array_equal(stored.floats("levels", None), LEVELS), "unknown quantile levels")
        weights = stored.array("weights", np.float32, (shape.size,))
        require(np.isfinite(weights).all(), "a weight is not finite")
        return cls(shape, weights)


def _one_hot(codes: Codes, sizes: tuple[int, ...]) -> Any:
    """A sparse (n_rows, sum(sizes)), whose product with a table sums each row's vectors."""
    rows, width = codes.shape
    columns = (codes + np.cumsum([0, *sizes[:-1]])[:width]).astype(np.int32).ravel()
    starts = np.arange(rows + 1, dtype=np.int32) * width
    return sparse.csr_array((np.ones(codes.size, np.float32), columns, starts), (rows, sum(sizes)))
