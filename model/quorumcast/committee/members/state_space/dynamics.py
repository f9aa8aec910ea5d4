"""One step of a plant, in the form that every plant's model takes.

    (x⁺, y) = linear · z + bias + exit · hidden(z),        z = (x, w)

x is the state before a row, y the row's outputs, and w its taps: the inputs and controls that act
on it, each from its own number of rows back. So a dead time costs no state. `hidden` is none, one
or several layers of tanh units. They are bounded, so if the state's part of `linear` is stable,
bounded taps keep the state bounded.

Arrays may have leading axes, for several maps of one shape. Those of the arguments broadcast.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.stored import Section, Tree, require

MAX_LAG = 100_000  # No dead time comes near this, and a longer one would only take up memory.


class Layer(NamedTuple):
    """One layer of tanh units."""

    matrix: Floats
    bias: Floats


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """A map from a state and some taps to the next state and the outputs.

    taps: (n_taps, 2), the column and the lag of each
    linear: (…, n_states + n_outputs, n_states + n_taps)
    exit: (…, n_states + n_outputs, n_units of the last layer)
    """

    taps: Ints
    linear: Floats
    bias: Floats
    layers: tuple[Layer, ...] = ()
    exit: Floats

    @classmethod
    def affine(cls, taps: Ints, linear: Floats, bias: Floats) -> "Dynamics":
        """Make a map without hidden layers."""
        return cls(taps=taps, linear=linear, bias=bias, exit=linear[..., :0])

    @cached_property
    def states(self) -> int:
        """The number of states."""
        return int(self.linear.shape[-1]) - len(self.taps)

    @property
    def outputs(self) -> int:
        """The number of outputs."""
        return int(self.linear.shape[-2]) - self.states

    @cached_property
    def depth(self) -> int:
        """The rows before its own that a step reads."""
        return int(self.taps[:, 1].max(initial=0))

    def each(self, change: Callable[[Floats], Floats]) -> "Dynamics":
        """Apply `change` to every array, as to index the leading axes."""
        return replace(
            self,
            linear=change(self.linear),
            bias=change(self.bias),
            layers=tuple(Layer(*map(change, layer)) for layer in self.layers),
            exit=change(self.exit),
        )

    def apart(self) -> list["Dynamics"]:
        """Split the first axis into a list of maps."""
        return [self.each(itemgetter(index)) for index in range(len(self.bias))]

    def room(self, at: int, count: int) -> tuple[Floats, Floats]:
        """Return the `into` and `out` of `rewired` that insert `count` idle states at `at`."""
        (rows, columns), places = self.linear.shape[-2:], [at] * count
        return np.insert(np.eye(columns), places, 0, axis=1), np.insert(np.eye(rows), places, 0, 0)

    def rewired(self, taps: Ints, into: Floats, out: Floats) -> "Dynamics":
        """Return the map z ↦ out · f(into · z), which has other states, taps or outputs."""
        first = [Layer(matrix @ into, bias) for matrix, bias in self.layers[:1]]
        return Dynamics(
            taps=taps,
            linear=out @ self.linear @ into,
            bias=np.matvec(out, self.bias),
            layers=(*first, *self.layers[1:]),
            exit=out @ self.exit,
        )

    def first_states(self, count: int) -> "Dynamics":
        """Keep the first `count` states, and hold the later ones at zero."""
        (rows, columns), dropped = self.linear.shape[-2:], slice(count, self.states)
        into, out = np.delete(np.eye(columns), dropped, 1), np.delete(np.eye(rows), dropped, 0)
        return self.rewired(self.taps, into, out)

    def tangent(self, slopes: Floats) -> "Dynamics":
        """Return the linear map with these slopes, for departures from where they were taken."""
        return Dynamics.affine(self.taps, slopes, np.zeros(len(slopes)))

    def plus(self, linear: Floats | float = 0.0, bias: Floats | float = 0.0) -> "Dynamics":
        """Add to the linear path and to the bias."""
        return replace(self, linear=self.linear + linear, bias=self.bias + bias)

    def shifted(self, by: Floats) -> "Dynamics":
        """Return the map z ↦ f(z + by)."""
        first = [Layer(matrix, bias + matrix @ by) for matrix, bias in self.layers[:1]]
        return replace(self, bias=self.bias + self.linear @ by, layers=(*first, *self.layers[1:]))

    def read(self, values: Floats, rows: Ints) -> Floats:
        """Read the taps (…, *rows.shape, n_taps) from `values` (…, n_rows, n_columns).

        Before its first row, the history is taken to have been steady.
        """
        return values[..., np.maximum(rows[..., None] - self.taps[:, 1], 0), self.taps[:, 0]]

    def steady(self, levels: Floats) -> Floats:
        """Return the taps while the columns rest at `levels` (…, n_columns)."""
        return levels[..., self.taps[:, 0]]

    @cached_property
    def _entry(self) -> tuple[Floats, Floats, Floats]:
        """The linear path and the first layer as one: by the state, by the taps, and the bias."""
        parts = [Layer(self.linear, self.bias), *self.layers[:1]]
        matrix = np.concatenate([part.matrix for part in parts], axis=-2)
        bias = np.concatenate([part.bias for part in parts], axis=-1)
        return matrix[..., : self.states].copy(), matrix[..., self.states :].copy(), bias

    def drive(self, taps: Floats) -> Floats:
        """Work out the part of a step that does not depend on the state, for `step` to take."""
        _, by_taps, bias = self._entry
        driven: Floats = _times(by_taps, taps) + bias
        return driven

    def step(self, state: Floats, driven: Floats) -> tuple[Floats, list[Floats]]:
        """Take one step. Returns (x⁺, y), and each hidden layer's signal."""
        entered = _times(self._entry[0], state) + driven
        if not self.layers:
            return entered, []
        size = self.bias.shape[-1]
        signals = [np.tanh(entered[..., size:])]
        for matrix, bias in self.layers[1:]:
            signals.append(np.tanh(np.matvec(matrix, signals[-1]) + bias))
        return entered[..., :size] + _times(self.exit, signals[-1]), signals

    def slopes(self, signals: Sequence[Floats]) -> Floats:
        """Return the derivative of (x⁺, y) by z, at the step that gave `signals`."""
        if not signals:
            return self.linear
        chain = self.exit
        for depth in range(len(signals) - 1, -1, -1):
            signal = signals[depth][..., None, :]
            chain = (chain * (1 - signal * signal)) @ self.layers[depth].matrix
        return self.linear + chain

    def run(self, state: Floats, taps: Floats) -> Floats:
        """Run from `state` under `taps` (n_steps, …, n_taps). Returns the trail: each (x⁺, y)."""
        if self.linear.ndim == 2 and len(self.layers) <= 1:
            return self._run_folded(state, self.drive(taps))
        trail, states = [], self.states
        for driven in self.drive(taps):
            trail.append(self.step(state, driven)[0])
            state = trail[-1][..., :states]
        return np.array(trail)

    @cached_property
    def _folded(self) -> Floats:
        """From a step's linear path and units to their share in the next step's, transposed."""
        to_state = np.hstack([np.eye(self.states, len(self.bias)), self.exit[: self.states]])
        return np.ascontiguousarray((self._entry[0] @ to_state).T)

    def _run_folded(self, state: Floats, driven: Floats) -> Floats:
        """`run` for one map with at most one layer, in a third of the calls of numpy."""
        size, folded, carried = len(self.bias), self._folded, state @ self._entry[0].T
        signals, shape = driven, np.broadcast(driven[0], carried).shape
        if driven.shape[1:] != shape:  # Several states share the taps.
            signals = np.empty((len(driven), *shape))
            np.moveaxis(signals, 0, -2)[:] = np.moveaxis(driven, 0, -2)
        for own, units in zip(signals, signals[..., size:], strict=True):
            own += carried
            np.tanh(units, out=units)
            carried = own.dot(folded)
        return signals[..., :size] + signals[..., size:] @ self.exit.T

    def slopes_along(self, state: Floats, taps: Floats, trail: Floats) -> Floats:
        """Return `slopes` at each step of the run from `state` that gave `trail`."""
        before = np.empty_like(trail[..., : self.states])
        before[0], before[1:] = state, trail[:-1, ..., : self.states]
        slopes = self.slopes(self.step(before, self.drive(taps))[1])
        return slopes if self.layers else np.broadcast_to(slopes, (*trail.shape, slopes.shape[-1]))

    def carry(self, slopes: Floats, direct: Floats) -> Floats:
        """Return the outputs' derivatives along a run, by causes whose one-step effect is `direct`.

        direct: (n_steps, …, n_states + n_outputs, n_causes), which is overwritten
        """
        by_state, states = slopes[..., : self.states], direct[..., : self.states, :]
        for own, slope, before in zip(direct[1:], by_state[1:], states, strict=False):
            own += slope @ before
        return direct[..., self.states :, :]

    def to_stored(self) -> Tree:
        arrays = {"taps": self.taps, "linear": self.linear, "bias": self.bias, "exit": self.exit}
        return arrays | {"layers": [{"matrix": own[0], "bias": own[1]} for own in self.layers]}

    @classmethod
    def from_stored(cls, stored: Section, outputs: int, columns: int) -> Self:
        """Maps along one leading axis, whose taps read the `columns` after the `outputs`."""
        taps, linear = stored.ints("taps", None, 2), stored.finite("linear", None, None, None)
        (count, rows, width), layers = linear.shape, []
        require(rows - outputs == width - len(taps) >= 0, "a map does not fit its columns")
        read = (taps >= [outputs, 0]).all() and (taps[:, 0] < columns).all()
        require(count and (taps[:, 1] <= MAX_LAG).all(), "a map is empty or reads too far back")
        require(read, "a map reads a column that it cannot know")
        for layer in stored.sections("layers"):
            matrix = layer.finite("matrix", count, None, width)
            width = matrix.shape[1]
            layers.append(Layer(matrix, layer.finite("bias", count, width)))
        return cls(
            taps=taps,
            linear=linear,
            bias=stored.finite("bias", count, rows),
            layers=tuple(layers),
            exit=stored.finite("exit", count, rows, width if layers else 0),
        )


def _times(matrix: Floats, vectors: Floats) -> Floats:
    """`np.matvec`, as one product of matrices wherever many vectors share a matrix."""
    if matrix.ndim == 2:
        return vectors @ matrix.T
    if matrix.shape[-3] == 1 and vectors.ndim >= 2:
        return vectors @ matrix[..., 0, :, :].mT
    return np.asarray(np.matvec(matrix, vectors))


def side_by_side(parts: Sequence[Dynamics], mixes: Sequence[Floats]) -> Dynamics:
    """Join single maps, each with its own state. The outputs sum `mix` times each one's.

    Those with hidden layers must have equally many.
    """
    from scipy.linalg import block_diag

    taps = np.unique(np.concatenate([part.taps for part in parts]), axis=0)
    states, first = sum(part.states for part in parts), 0
    linear = np.zeros((states + len(mixes[0]), states + len(taps)))
    bias, exits, entries = np.zeros(len(linear)), [], []
    for part, mix in zip(parts, mixes, strict=True):
        own = np.arange(first, first + part.states)
        read = np.append(own, states + (part.taps[:, None] == taps).all(axis=2).nonzero()[1])
        out = np.zeros((len(linear), len(part.linear)))
        out[own, own - first], out[states:, part.states :] = 1, mix
        linear[:, read] += out @ part.linear
        bias += out @ part.bias
        exits.append(out @ part.exit)
        if part.layers:
            entries.append(np.zeros((len(part.layers[0].bias), linear.shape[1])))
            entries[-1][:, read] = part.layers[0].matrix
        first += part.states
    layers = []
    for depth, same in enumerate(zip(*(part.layers for part in parts if part.layers), strict=True)):
        matrices, biases = zip(*same, strict=True)
        layers.append(
            Layer(block_diag(*matrices) if depth else np.vstack(entries), np.hstack(biases))
        )
    return Dynamics(
        taps=taps, linear=linear, bias=bias, layers=tuple(layers), exit=np.hstack(exits)
    )


def stacked(parts: Sequence[Dynamics]) -> Dynamics:
    """Stack maps of one shape along a new first axis."""
    layers = zip(*(part.layers for part in parts), strict=True)
    return Dynamics(
        taps=parts[0].taps,
        linear=np.array([part.linear for part in parts]),
        bias=np.array([part.bias for part in parts]),
        layers=tuple(Layer(*map(np.array, zip(*own, strict=True))) for own in layers),
        exit=np.array([part.exit for part in parts]),
    )
