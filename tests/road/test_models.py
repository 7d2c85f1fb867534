"""The depth networks: tiny random ones for their wiring, and the real ZoeDepth once."""

import huggingface_hub
import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from PIL import Image
from transformers import BeitConfig, ZoeDepthConfig, ZoeDepthForDepthEstimation

from terrasigma import InputError, road
from terrasigma.road.models import int8, load_model

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)).resize(
    (640, 480)
)
HEADS = [
    {"name": name, "n_bins": 8, "min_depth": 0.001, "max_depth": reach}
    for name, reach in (("nyu", 10.0), ("kitti", 80.0))
]


def save_zoedepth(folder, heads=HEADS):
    """It votes for its indoor head."""
    torch.manual_seed(0)
    backbone = BeitConfig(
        **{"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 96},
        **{
            "intermediate_size": 16,
            "use_relative_position_bias": True,
            "out_indices": [1, 2, 3, 4],
        },
        reshape_hidden_states=False,
    )
    sizes = {"fusion_hidden_size": 8, "bottleneck_features": 8, "bin_embedding_dim": 8}
    config = ZoeDepthConfig(
        **{"backbone_config": backbone, "neck_hidden_sizes": [8] * 4, "num_relative_features": 8},
        **{"num_patch_transformer_layers": 4, "patch_transformer_hidden_size": 128},
        **{"patch_transformer_intermediate_size": 8, "patch_transformer_num_attention_heads": 2},
        bin_configurations=heads,
        **sizes,
    )
    network = ZoeDepthForDepthEstimation(config).eval().requires_grad_(False)
    for name, weights in network.named_parameters():
        if weights.ndim > 1:
            weights.normal_(0, 3 if "position_bias" in name else 1.2 * weights[0].numel() ** -0.5)
    if len(heads) > 1:
        network.metric_head.mlp_classifier.linear2.bias[0] = 100
    network.save_pretrained(folder)
    return network


def test_zoedepth_equals_the_stock_networks_outdoor_head(tmp_path):
    stock, batches = save_zoedepth(tmp_path), []
    ours = load_model(str(tmp_path), "cpu", exact=True)
    ours._network.register_forward_pre_hook(lambda _, given: batches.append(given[0].clone()))
    found = ours(PHOTO, 500)
    top, left = (batches[0].shape[2:] - 2 * np.array(found.shape)) // 2
    seen = 127.5 * (batches[0][0, :, top:-top, left:-left].permute(1, 2, 0).numpy() + 1)
    assert abs(seen - PHOTO.resize(seen.shape[1::-1])).mean() < 1

    def by_stock():
        blocks = torch.nn.functional.avg_pool2d(stock(batches[0]).predicted_depth, 2)
        return blocks[0, top // 2 : -top // 2, left // 2 : -left // 2].numpy()

    indoors = by_stock()
    stock.metric_head.mlp_classifier.linear2.bias[1] = 200
    outdoors = by_stock()
    assert abs(found - outdoors).mean() < 0.1 * outdoors.std()
    assert abs(found - indoors).mean() > 10 * abs(found - outdoors).mean()
    features = (
        own.backbone(batches[0]).feature_maps[-1]
        for own in (stock, ours._network.requires_grad_(False))
    )
    with torch.inference_mode():
        torch.testing.assert_close(*features, atol=1e-4, rtol=1e-4)
    assert (
        abs(load_model(f"zoedepth={tmp_path}", "cpu")(PHOTO, 500) - found).mean()
        < 0.1 * found.std()
    )


@pytest.mark.skipif(not int8.is_supported(), reason="8-bit layers need an x86 processor")
@torch.inference_mode()
def test_8_bit_layers_follow_the_exact_ones():
    torch.manual_seed(0)
    linear, tokens = torch.nn.Linear(64, 32), torch.randn(1, 20, 64)
    tokens[0, 0] *= 1000
    errors = (int8.Int8Linear(linear)(tokens) - linear(tokens)).norm(dim=2)
    assert (errors < 0.03 * linear(tokens).norm(dim=2)).all()
    layer, maps = torch.nn.Conv2d(16, 8, 3, padding=1), torch.randn(1, 16, 9, 9) + 1
    assert (int8.Int8Convolution(layer)(maps) - layer(maps)).norm() < 0.03 * layer(maps).norm()


def test_models_that_cannot_be_used(tmp_path):
    save_zoedepth(tmp_path / "indoor", HEADS[:1])
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.onnx").write_text("hello")
    pickled = save_zoedepth(tmp_path / "pickled")
    (tmp_path / "pickled/model.safetensors").unlink()
    torch.save(pickled.state_dict(), tmp_path / "pickled/pytorch_model.bin")
    for name, words in {
        "indoor": "only an indoor head",
        "empty": "cannot be loaded as ZoeDepth",
        "pickled": "safetensors",
        "missing": "does not exist",
        "text.onnx": "not an ONNX model",
        "missing.onnx": "no ONNX model",
    }.items():
        with pytest.raises(InputError, match=words):
            load_model(str(tmp_path / name))
    with pytest.raises(InputError, match="is not zoedepth, metric3d"):
        load_model("midas")


def save_metric3d(path, sides=("height", "width")):
    """Its canonical depth is a tenth of the red channel, so its output shows what it was given."""
    nodes = [helper.make_node("Gather", ["image", "red"], ["channel"], axis=1)]
    nodes.append(helper.make_node("Mul", ["channel", "tenth"], ["pred_depth"]))
    constants = {"red": np.array(0), "tenth": np.array(0.1, np.float32)}
    graph = helper.make_graph(
        nodes,
        "metric3d",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, *sides])],
        [helper.make_tensor_value_info("pred_depth", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path
    )
    return str(path)


@pytest.mark.parametrize(
    ("size", "sides", "shrink"),
    [
        ((1242, 375), "hw", 1064 / 1242),
        ((600, 800), "hw", 616 / 800),
        ((640, 480), (240, 400), 0.5),
    ],
)
def test_metric3d_is_unpadded_and_scaled_to_the_focal_length(tmp_path, size, sides, shrink):
    pixels = np.full((*size[::-1], 3), 50, np.uint8)
    pixels[size[1] // 2 :, size[0] // 2 :, 0] = 200
    depth = load_model(save_metric3d(tmp_path / "m.onnx", sides))(Image.fromarray(pixels), 700)
    assert depth.shape == tuple(round(side * shrink) for side in size[::-1])
    corners = depth[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert corners == pytest.approx(np.array([5, 5, 5, 20]) * 700 * shrink / 1000)


def test_a_hub_name_is_fetched_or_its_failure_named(tmp_path, monkeypatch):
    def download(name, file):
        if (name, file) != ("someone/metric3d-tiny", "onnx/model.onnx"):
            raise OSError("403 Forbidden\nand much more")
        return save_metric3d(tmp_path / "model.onnx")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert load_model("someone/metric3d-tiny").name == "metric3d"
    with pytest.raises(InputError, match=r"hub \(403 Forbidden\); give a local copy"):
        load_model("metric3d=someone/closed")


def test_several_models_together(frame):
    depth = np.load("depth.npy") / 1.7
    red = (depth * 10 / (350 * 616 / 300 / 1000) / 2).astype(np.uint8)
    Image.fromarray(np.stack([red] * 3, 2)).save("photo.png")
    result = road.measure(
        "photo.png", "out", models=save_metric3d(frame / "m.onnx"), depth="depth.npy"
    )
    (photo,) = result.photos
    assert {own.source: own.factor for own in photo.scales} == pytest.approx(
        {"depth.npy": 1 / 1.7, "metric3d": 2}, rel=0.08
    )
    assert "calibrated on ZoeDepth" in result.notes[0]


def test_the_real_zoedepth_on_a_street_that_it_takes_for_a_room(real_data, tmp_path):
    folder = real_data / "road/nuscenes_front_left"
    road.measure(folder / "image.jpg", tmp_path)
    scores = road.evaluate(tmp_path, folder / "depth.png")
    assert scores.abs_rel < 0.21
    assert scores.coverage > 0.8
