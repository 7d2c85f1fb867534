"""The sparse layers and the evidence, against dense PyTorch and against closed forms."""

import numpy as np
import torch
from torch.nn import functional

from terrasigma.scan.cells import Cells, SparseLayer
from terrasigma.scan.evidence import Evidence, by_cell
from terrasigma.scan.losses import completion_loss
from terrasigma.scan.network import DISTANCE, OCCUPANCY, Level, generate, new_member
from terrasigma.scan.volume import UNSEEN, encoded


def as_blocks(dense):
    nx, ny, nz = (n // 8 for n in dense.shape)
    blocks = torch.as_tensor(dense).reshape(nx, 8, ny, 8, nz, 8).permute(0, 2, 4, 1, 3, 5)
    return blocks[None].contiguous()


def floor_at(height, width=32):
    """It is seen only where x is below `width`."""
    codes = np.broadcast_to(encoded(np.arange(16.0) - height), (32, 16, 16)).copy()
    codes[width:] = UNSEEN
    return as_blocks(codes)


def test_a_sparse_layer_is_a_masked_dense_one():
    torch.manual_seed(0)
    spots = by_cell(as_blocks(torch.arange(16 * 8 * 24).view(16, 8, 24))).flatten()
    cells = Cells(torch.randperm(len(spots))[:2500], 3, (1, 2, 1, 3))
    layer, values = SparseLayer(4).double(), torch.randn(2500, 4).double().requires_grad_()

    dense = torch.zeros(len(spots), 4).double().index_copy(0, spots[cells.ids], layer.norm(values))
    kernel = torch.zeros(4, 4, 27).double()
    kernel[..., [4, 10, 12, 13, 14, 16, 22]] = layer.gather.weight.view(4, 7, 4).transpose(1, 2)
    mixed = functional.conv3d(
        dense.T.reshape(4, 16, 8, 24), kernel.view(4, 4, 3, 3, 3), layer.gather.bias, padding=1
    )
    expected = values + layer.mix(functional.silu(mixed.flatten(1).T[spots[cells.ids]]))

    found, inputs = layer(values, cells), [values, *layer.parameters()]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), inputs) for y in (found, expected))
    )


def test_a_plane_votes_for_its_exact_height_inside_a_hole():
    seen = Evidence(floor_at(7.25, width=16))
    # By block, axis, layer, kind of vote, and radius.
    votes = (2 * seen.at(seen.blocks)).expm1().view(4, 2, 2, 3, 8, 3, 2)
    upward = votes[3, 0, :, 2, :, 0, 1].flatten()
    assert abs((upward * torch.arange(16)).sum() / upward.sum() - 7.25) < 0.02
    assert not votes[3, 0, :, 2, :, 0, 0].any()
    assert not votes[:, :, :, :2, :, :2].any()
    assert not votes[:, :, :, 2, :, 1].any()


def test_the_loss_is_least_at_the_truth_and_ignores_unseen_distances():
    given, fuller = floor_at(7.25, width=8), floor_at(7.25, width=24)
    seen = Evidence(given)
    *coarse, finest = generate([new_member(0, 6)], seen)
    cells = Cells(torch.arange(len(seen.codes) * 64), 2, seen.shape)
    truth = (by_cell(fuller).view(-1, 8) + 0.5) * 3 / 127
    is_unseen = by_cell(fuller).view(-1, 8) == UNSEEN

    def loss(distance):
        outputs = torch.zeros(1, len(cells), 8, 3)
        outputs[..., DISTANCE], outputs[..., OCCUPANCY] = distance, 5 - 4 * truth.abs()
        return completion_loss([*coarse, Level(cells, outputs)], seen, fuller).item()

    assert len(finest.cells) < len(cells) / 4
    assert loss(truth + 9 * is_unseen) == loss(truth) < min(loss(truth + 0.2), loss(truth - 0.2))
