"""Run an ONNX graph from a model file, once it is known to be plain arithmetic."""

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import AttributeProto
from onnx.helper import get_attribute_value

from terrasigma.errors import InputError
from terrasigma.io.onnx_runtime import onnxruntime

INPUT, OUTPUT = "features", "logits"
FLOAT = onnx.TensorProto.FLOAT
TREES, TREES_DOMAIN = "TreeEnsembleRegressor", "ai.onnx.ml"
OPSETS = {"": 17, TREES_DOMAIN: 3}

_TREE_TABLES = (
    [f"nodes_{name}ids" for name in ("tree", "node", "feature", "truenode", "falsenode")]
    + ["nodes_modes", "nodes_values"],
    ["target_treeids", "target_nodeids", "target_ids", "target_weights"],
)
_PLAIN = "Add Div Exp Gather Log MatMul Mul Softmax TopK Unsqueeze"
# Each operator that we write, and the attributes that we give it. None holds a graph or a tensor.
_OPERATORS: dict[tuple[str, str], set[str]] = {
    **{("", name): set() for name in _PLAIN.split()},
    ("", "Concat"): {"axis"},
    (TREES_DOMAIN, TREES): {"n_targets", *_TREE_TABLES[0], *_TREE_TABLES[1]},
}
_DATA_TYPES = (
    AttributeProto.INT,
    AttributeProto.INTS,
    AttributeProto.FLOATS,
    AttributeProto.STRINGS,
)
_MAX_AXIS = 256

# Every run has this many rows, so that the same kernels round each row in the same way.
_BATCH = 256
_FATAL_ONLY = 4


class OnnxGraph:
    """A function from (points, features) to (members, points, classes), for any thread.

    Raises ValueError for a graph that terrasigma could not have written.
    """

    def __init__(self, data: bytes, n_features: int) -> None:
        try:
            model = onnx.load_model_from_string(data)
        except DecodeError as error:
            raise ValueError("its ONNX graph is damaged") from error
        # The runtime must not find a meaning in anything that was not checked.
        model.DiscardUnknownFields()
        _check_contents(model, n_features)
        self.n_members, self.n_classes = _check_ends(model.graph, n_features)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(),
                options,
                ["CPUExecutionProvider"],
                enable_fallback=False,
                read_config_from_model=False,
            )
        except Exception as error:  # The runtime's errors share no other base.
            raise ValueError("its ONNX graph is damaged") from error
        self(np.zeros((1, n_features), np.float32))

    def __call__(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        padded = np.pad(rows, ((0, -len(rows) % _BATCH), (0, 0)))
        logits = np.empty((self.n_members, len(padded), self.n_classes), np.float32)
        for first in range(0, len(padded), _BATCH):
            logits[:, first : first + _BATCH] = self._run(padded[first : first + _BATCH])
        return logits[:, : len(rows)]

    def _run(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            [logits] = self._session.run([OUTPUT], {INPUT: batch})
        except Exception as error:
            raise InputError("the model's ONNX graph is damaged: it cannot be run") from error
        if (
            logits.shape != (self.n_members, _BATCH, self.n_classes)
            or not np.isfinite(logits).all()
        ):
            raise InputError("the model's ONNX graph does not give finite logits of its own shape")
        return logits


def _check_contents(model: onnx.ModelProto, n_features: int) -> None:
    graph = model.graph
    if model.functions or model.training_info or graph.sparse_initializer:
        raise ValueError("its ONNX graph has functions or other parts that are not allowed")
    if any(OPSETS.get(opset.domain) != opset.version for opset in model.opset_import):
        raise ValueError("its ONNX graph uses an operator set that is not allowed")
    if any(tensor.data_location or tensor.external_data for tensor in graph.initializer):
        raise ValueError("its ONNX graph refers to another file, which is not allowed")
    for node in graph.node:
        names = sorted(a.name for a in node.attribute if a.type in _DATA_TYPES)
        expected = _OPERATORS.get((node.domain, node.op_type))
        if expected is None or sorted(expected) != names or len(names) != len(node.attribute):
            raise ValueError(f"its ONNX graph uses {node.op_type!r} in a way that is not allowed")
        if node.op_type == TREES and not _are_trees(node, n_features):
            raise ValueError("its ONNX graph has damaged trees")


def _are_trees(node: onnx.NodeProto, n_features: int) -> bool:
    """The runtime trusts some of these indices, and would follow a cycle for ever."""
    table = {a.name: np.array(get_attribute_value(a)) for a in node.attribute}
    if any(len({table[name].shape for name in names}) > 1 for names in _TREE_TABLES):
        return False
    branches = table["nodes_modes"] != b"LEAF"
    children = np.minimum(table["nodes_truenodeids"], table["nodes_falsenodeids"])
    return bool(
        node.input == [INPUT]
        and (children > table["nodes_nodeids"])[branches].all()
        and np.isin(table["nodes_featureids"], range(n_features)).all()
        and ((table["target_ids"] >= 0) & (table["target_ids"] < table["n_targets"])).all()
    )


def _check_ends(graph: onnx.GraphProto, n_features: int) -> tuple[int, int]:
    """The numbers of members and of classes."""
    ends = [*graph.input, *graph.output]
    types = [end.type.tensor_type for end in ends]
    if [end.name for end in ends] == [INPUT, OUTPUT] and all(t.elem_type == FLOAT for t in types):
        # The number of points is left open, which reads as 0.
        match [[axis.dim_value for axis in t.shape.dim] for t in types]:
            case [[0, width], [n_members, 0, n_classes]] if width == n_features:
                if 0 < n_members <= _MAX_AXIS and 0 < n_classes <= _MAX_AXIS:
                    return n_members, n_classes
    raise ValueError(f"its ONNX graph does not turn {n_features} features into logits")
