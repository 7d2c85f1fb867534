"""A forest, trees, SVMs or nearest neighbours as a learner: an ONNX graph over rows of features."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.extras import require_extra
from terrasigma.geometry.ticks import Cloud
from terrasigma.lidar import features
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.learner import Predictor, Scores
from terrasigma.nets.compiled_ops import Floats
from terrasigma.nets.voxel_unet import VoxelGraph

CLASSICAL_KINDS = ("random-forest", "decision-tree", "svm", "nearest-neighbours")
RUNTIME_MODULES = ("onnx", "onnxruntime")
# The finest voxel is already part of the point's own row.
WIDTHS = (features.N_POINT_FEATURES, *features.N_VOXEL_FEATURES[1:])


def point_rows(
    own: Floats, voxel: NDArray[np.int32], graph: VoxelGraph, widths: Sequence[int] = WIDTHS
) -> Floats:
    """Each point's own features, then those of the voxel that holds it at each coarser level."""
    parts = [own[:, : widths[0]]]
    for level, width in enumerate(widths[1:], 1):
        voxel = graph.parents[level - 1][voxel] if level > 1 else voxel
        parts.append(graph.features[level][voxel, :width])
    return np.concatenate(parts, axis=1)


class Classical:
    """`widths` are those that it was trained on; it ignores columns that were appended since."""

    def __init__(self, kind: str, onnx: bytes, widths: Sequence[int] = WIDTHS) -> None:
        require_extra("classical", RUNTIME_MODULES, f"a model of the {kind} learner")
        from terrasigma.io.onnx_graph import OnnxGraph

        known = [0 < ours <= most for ours, most in zip(widths, WIDTHS, strict=False)]
        if not widths or sum(known) != len(widths):
            raise ValueError("it needs features that this version lacks; upgrade terrasigma")
        self.kind, self._onnx, self._widths = kind, onnx, widths
        self.logits = OnnxGraph(onnx, sum(widths))
        self.n_classes = self.logits.n_classes

    def __reduce__(self) -> tuple[type[Self], tuple[str, bytes, Sequence[int]]]:
        """A session cannot be sent to a cluster's workers; its graph can."""
        return type(self), (self.kind, self._onnx, self._widths)

    def predictor(self, block: Block, workers: Workers = SERIAL) -> Predictor:
        patch = features.Patch.around(block, workers)
        graph = patch.take_graph()

        def predict(cloud: Cloud) -> Scores:
            own, voxel = patch.point_features(cloud)
            logits = self.logits(point_rows(own, voxel, graph, self._widths))
            return Scores(logits, None, patch.two_metre_voxels(voxel), own)

        return predict

    def stored(self) -> tuple[dict[str, Any], Mapping[str, NDArray]]:
        return {"widths": list(self._widths)}, {"onnx": np.frombuffer(self._onnx, np.uint8)}

    @classmethod
    def from_stored(
        cls, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, NDArray]
    ) -> Self:
        if list(arrays) != ["onnx"]:
            raise ValueError("it must hold one ONNX graph and nothing else")
        return cls(kind, arrays["onnx"].tobytes(), tuple(map(int, settings["widths"])))
