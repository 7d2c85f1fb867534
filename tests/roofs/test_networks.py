import numpy as np
import pytest
import torch
from houses import SHAPES, house, turned
from sklearn.ensemble import RandomForestClassifier

from terrasigma.roofs import chamfer_distance, earth_movers_distance
from terrasigma.roofs.completion_network import draft, refine
from terrasigma.roofs.forest import Forest
from terrasigma.roofs.layers import Layers
from terrasigma.roofs.networks import MIXINGS, Network
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.torch_layers import TorchLayers

CPU = torch.device("cpu")
NETWORKS = [Network(kind, mixing) for kind, own in MIXINGS.items() for mixing in own]


@pytest.fixture(scope="module")
def tokens():
    return Tokens.of([house(shape) for shape in SHAPES])


@pytest.mark.parametrize("density", [1, 12, 60])
def test_features_depend_on_neither_heading_nor_place_nor_order(density):
    random = np.random.default_rng(density)
    clouds = [house(shape, density=density) for shape in SHAPES]
    moved = [turned(random.permutation(c), random.uniform(0, 360)) + 4e6 for c in clouds]
    assert Tokens.of(moved).features() == pytest.approx(Tokens.of(clouds).features(), abs=0.01)


def test_a_frame_leads_back_to_the_world_after_any_turns(tokens):
    random, xyz = np.random.default_rng(0), house("gable")
    for _ in range(4):
        tokens = tokens.turned(np.exp(7j * random.random(6)), random.random(6) < 0.5)
        assert tokens.to_world(2, tokens.to_frame(2, xyz)) == pytest.approx(xyz, abs=1e-4)
        seen = tokens.to_world(2, tokens.xyz[2])
        assert np.linalg.norm(seen[:, None] - xyz, axis=2).min(axis=1).max() < 0.2


@pytest.mark.parametrize("network", NETWORKS, ids=str)
def test_numpy_gives_what_pytorch_trained(network, tokens):
    net, inputs, flags = TorchLayers(CPU), network.inputs(tokens), np.ones((6, 1), np.float32)
    trained = network.run(net, net.array(inputs), net.array(flags), 4)
    used = network.run(Layers(net.stored()), inputs, flags, 4)
    assert used.logits == pytest.approx(trained.logits.detach().numpy(), abs=1e-4)
    assert used.likeness == pytest.approx(trained.likeness.detach().numpy(), abs=1e-4)
    assert used.logits.std(axis=0).min() > 1e-3


def test_numpy_completes_as_pytorch_does(tokens):
    net = TorchLayers(CPU)
    plan = np.random.default_rng(0).normal(size=(6, 9, 2)).astype(np.float32)
    trained = refine(net, draft(net, tokens), net.array(plan))
    plain = Layers(net.stored())
    for used, own in zip(refine(plain, draft(plain, tokens), plan), trained, strict=True):
        assert used == pytest.approx(own.detach().numpy(), abs=1e-3)


@pytest.mark.parametrize("network", [own for own in NETWORKS if own.mixing != "single"], ids=str)
def test_the_order_of_points_or_views_does_not_matter(network, tokens):
    inputs, flags = network.inputs(tokens), np.zeros((6, 1), np.float32)
    network.run(net := TorchLayers(CPU), net.array(inputs), net.array(flags), 4)
    one, other = (
        network.run(Layers(net.stored()), own, flags, 4) for own in (inputs, inputs[:, ::-1])
    )
    assert one.logits == pytest.approx(other.logits, abs=1e-4)


def test_linear_attention_costs_what_its_points_do():
    from torch.utils.flop_counter import FlopCounterMode

    def operations(count):
        with FlopCounterMode(display=False) as counter:
            Network().run(TorchLayers(CPU), torch.zeros(1, count, 39), torch.zeros(1, 1), 4)
        return counter.get_total_flops()

    assert operations(4096) / operations(512) == pytest.approx(8, rel=0.01)


def test_distances_of_a_shifted_cloud():
    cloud = np.column_stack([np.arange(256.0) * 10, np.zeros(256), np.zeros(256)])
    shifted = cloud + np.array([0, 3, 4])
    assert chamfer_distance(cloud, shifted) == pytest.approx(10)
    assert earth_movers_distance(cloud, shifted) == pytest.approx(5)


def test_only_the_earth_movers_distance_notices_uneven_density():
    ends = np.array([[0.0, 0, 0], [8, 0, 0]])
    even, uneven = ends.repeat([128, 128], axis=0), ends.repeat([192, 64], axis=0)
    assert chamfer_distance(even, uneven) == 0
    assert earth_movers_distance(even, uneven) == pytest.approx(2)


def test_a_stored_forest_votes_as_scikit_learns_does():
    random = np.random.default_rng(0)
    rows, fresh = random.normal(size=(2, 300, 5)).astype(np.float32)
    labels = (rows[:, 0] > 0.3).astype(int) + (rows[:, 3] + random.normal(0, 0.5, 300) > 0)
    peer = RandomForestClassifier(80, min_samples_leaf=3, random_state=0).fit(rows, labels)
    chances = Forest.fit(rows, labels).chances(fresh)
    assert chances == pytest.approx(peer.predict_proba(fresh), abs=0.002)
