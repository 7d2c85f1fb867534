from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.nn import functional

from terrasigma.compiled.workers import Workers
from terrasigma.nets.compiled_ops import CompiledOps
from terrasigma.nets.torch_ops import TorchOps
from terrasigma.nets.voxel_unet import (
    Architecture,
    VoxelGraph,
    initial_weights,
    trunk,
    weight_shapes,
)

WIDTHS = (16, 32, 16)
ARCHITECTURES = [Architecture((32, 48)), Architecture((16, 16), 16, n_members=1, member_width=32)]


class PlainOps(TorchOps):
    """The layer as its documentation states it, with torch's own indexing and gradients."""

    def layer(self, name, width, own, other, groups):
        index = torch.from_numpy(groups).long()
        sums = (other[index] * (index > 0)[..., None]).sum(2) / groups.shape[2] ** 0.5
        active = self._dense(name, torch.cat([own, sums.flatten(1)], 1))
        return functional.layer_norm(active + own if own is other else active, [width])


def random_problem(architecture, n_classes, sizes=(900, 9001, 37)):
    random = np.random.default_rng(0)

    def table(level, target, width):
        rows = random.integers(1, sizes[target], (sizes[level], width), np.int32)
        return rows * (random.random(rows.shape) < 0.6)

    features = [random.normal(size=s).astype(np.float32) for s in zip(sizes, WIDTHS, strict=True)]
    for values in features:
        values[0] = 0
    graph = VoxelGraph(
        features,
        [None, table(1, 0, 8), table(2, 1, 8)],
        [None, table(1, 1, 27), table(2, 2, 27)],
        [None, table(1, 2, 1)[:, 0].copy(), None],
    )
    weights = initial_weights(weight_shapes(architecture, WIDTHS, 32, n_classes), seed=0)
    weights = {
        k: w + random.normal(0, 0.05, w.shape).astype(np.float32) for k, w in weights.items()
    }
    points = random.normal(size=(101, 32)).astype(np.float32)
    voxel = random.integers(1, sizes[1], 101, np.int32)
    return weights, lambda ops: ops.heads(points, trunk(ops, architecture, deepcopy(graph)), voxel)


@pytest.mark.parametrize("n_classes", [2, 9, 21])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_compiled_inference_equals_pytorch(architecture, n_classes):
    weights, run = random_problem(architecture, n_classes)
    with Workers(2) as workers:
        found = run(CompiledOps(weights, workers))
    assert found.shape == (architecture.n_members, 101, n_classes)
    np.testing.assert_allclose(found, run(PlainOps(weights)).detach().numpy(), atol=1e-4)


def test_training_gradients_equal_those_of_plain_indexing():
    weights, run = random_problem(ARCHITECTURES[0], 5)
    ours, plain = TorchOps(weights), PlainOps(weights)
    for ops in (ours, plain):
        run(ops).square().mean().backward()
    for name, parameter in ours.parameters.items():
        assert parameter.grad.abs().max() > 0
        torch.testing.assert_close(
            parameter.grad, plain.parameters[name].grad, atol=1e-5, rtol=1e-3
        )


def test_widths_that_would_overrun_a_register_are_refused():
    with pytest.raises(ValueError, match="multiples of 16"):
        Architecture(channels=(24, 32))
