import pytest
import torch

from terrasigma.nets.muon import Muon


@pytest.mark.parametrize("shapes", [[(12, 30), (30, 12), (12, 30)], [(1, 9), (16, 16)]])
def test_moves_matrices_as_pytorchs_own_does(shapes):
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in shapes]
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimisers = (
        Muon(ours, 0.1),
        torch.optim.Muon(theirs, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(one.shape)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.05
            optimiser.step()
    for start, one, other in zip(starts, ours, theirs, strict=True):
        # Theirs rounds to eight bits.
        assert (one - other).norm() < 0.04 * (other - start).norm()
