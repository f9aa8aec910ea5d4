"""One step of the state-space map as an ONNX graph.

It uses only what onnxruntime, CasADi and do-mpc all read: float64 MatMul, Add, Tanh and Concat,
on rows of shape (1, n), with biases of that shape too. A sigmoid is written as the tanh that it
equals, σ(z) = ½ + ½·tanh(z / 2), with the halves folded into the matrices around it.
"""

import json
from typing import TYPE_CHECKING

from quorumcast.committee.committee import Committee
from quorumcast.committee.members.lags.network import Signals
from quorumcast.control.plant.state_space import Branch, state_space
from quorumcast.errors import InvalidOption

if TYPE_CHECKING:
    import onnx

OPSET, IR_VERSION = 13, 7
# CasADi reads a matrix in a time that grows with its size squared, so large ones are cut up.
BLOCK = 2_048
DESCRIPTION = (
    "x_next, y_next = f(x, u). For entry i of the metadata's `state`, x[i] is the history's "
    "`column`, `lag` rows before its last. u holds the metadata's `inputs` in the row after that "
    "last one, then its `controls` in the last one. y_next holds its `outputs` in the row after, "
    "and is x_next times the initializer `output`."
)


def export(committee: Committee, format: str = "onnx") -> bytes:
    """The file's bytes."""
    if format != "onnx":
        raise InvalidOption(f"format: cannot be {format!r}; the one format is 'onnx'")
    space, roles = state_space(committee, "export"), committee.roles
    graph = _Graph()
    point = graph.node("Concat", "x", "u", axis=1)
    total = graph.affine(point, space.linear, space.bias)
    for branch in space.branches:
        total = graph.node("Add", total, _hidden_layers(graph, point, branch))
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


def _hidden_layers(graph: "_Graph", signal: str, branch: Branch) -> str:
    # The activation is shift + gain · tanh(gain · z).
    shift, gain = (0.0, 1.0) if branch.topology.activation == "tanh" else (0.5, 0.5)
    for depth, (matrix, bias) in enumerate(branch.layers):
        if depth:
            matrix, bias = gain * matrix, bias + shift * matrix.sum(axis=1)
        signal = graph.node("Tanh", graph.affine(signal, gain * matrix, gain * bias))
    return graph.affine(signal, gain * branch.exit, shift * branch.exit.sum(axis=1))


class _Graph:
    """Collects nodes. Each method returns the name of what it added."""

    def __init__(self) -> None:
        import onnx

        self._onnx = onnx
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, array: Signals, name: str = "") -> str:
        name = name or f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def node(self, operation: str, *inputs: str, axis: int | None = None) -> str:
        name = f"{operation.lower()}_{len(self.nodes)}"
        self.nodes.append(self._onnx.helper.make_node(operation, inputs, [name], name, axis=axis))
        return name

    def affine(self, signal: str, matrix: Signals, bias: Signals) -> str:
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
