"""One step of the state-space map as an ONNX graph.

It uses only what onnxruntime, CasADi and do-mpc all read: float64 MatMul, Add, Tanh and Concat,
on rows of shape (1, n), with biases of that shape too.
"""

import json
from typing import TYPE_CHECKING

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.control.plant.state_space import state_space

if TYPE_CHECKING:
    import onnx

OPSET, IR_VERSION = 13, 7
# CasADi reads a matrix in a time that grows with its size squared, so large ones are cut up.
BLOCK = 2_048
DESCRIPTION = (
    "x_next, y_next = f(x, u). x is what `linearize` gives as `x` for a history. u holds the "
    "metadata's `inputs` in the row after the history's last, then its `controls` in that last "
    "row. y_next holds its `outputs` in the row after, "
    "and is x_next times the initializer `output`."
)


def onnx_step(committee: Committee) -> bytes:
    """Write one step of the committee's state-space map as the bytes of an ONNX file."""
    space, roles = state_space(committee, "export"), committee.roles
    graph, dynamics = _Graph(), space.dynamics
    signal = point = graph.node("Concat", "x", "u", axis=1)
    total = graph.affine(point, dynamics.linear, dynamics.bias)
    for layer in dynamics.layers:
        signal = graph.node("Tanh", graph.affine(signal, *layer))
    if dynamics.layers:
        graph.node("Add", total, graph.affine(signal, dynamics.exit, np.zeros(space.size)))
    graph.nodes[-1].output[0] = "x_next"
    graph.node("MatMul", "x_next", graph.constant(space.output.T, "output"))
    graph.nodes[-1].output[0] = "y_next"
    widths = {"x": space.size, "u": len(roles.known)}
    model = graph.model(widths, {"x_next": space.size, "y_next": len(roles.targets)})
    metadata = {
        "state": space.layout,
        "inputs": roles.inputs,
        "controls": roles.controls,
        "outputs": roles.targets,
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return bytes(model.SerializeToString())


class _Graph:
    """An ONNX graph under construction. Each method that adds to it returns the new name."""

    def __init__(self) -> None:
        import onnx

        self._onnx = onnx
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, array: Floats, name: str = "") -> str:
        name = name or f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def node(self, operation: str, *inputs: str, axis: int | None = None) -> str:
        name = f"{operation.lower()}_{len(self.nodes)}"
        self.nodes.append(self._onnx.helper.make_node(operation, inputs, [name], name, axis=axis))
        return name

    def affine(self, signal: str, matrix: Floats, bias: Floats) -> str:
        rows = max(1, BLOCK // matrix.shape[1])
        parts = [
            self.node("MatMul", signal, self.constant(matrix[first : first + rows].T))
            for first in range(0, len(matrix), rows)
        ]
        product = parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=1)
        return self.node("Add", product, self.constant(bias[None]))

    def model(self, inputs: dict[str, int], outputs: dict[str, int]) -> "onnx.ModelProto":
        helper, double = self._onnx.helper, self._onnx.TensorProto.DOUBLE
        taken, given = (
            [helper.make_tensor_value_info(name, double, (1, n)) for name, n in widths.items()]
            for widths in (inputs, outputs)
        )
        model: onnx.ModelProto = helper.make_model(
            helper.make_graph(self.nodes, "step", taken, given, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="quorumcast",
            doc_string=DESCRIPTION,
        )
        return model
