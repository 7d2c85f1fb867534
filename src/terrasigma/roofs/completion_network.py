"""The Point Completion Transformer, after Shajahan, Varma and Muthuganapathy (2021).

Local attention encodes ever fewer points. A coarse cloud of what is missing is split twice, and
corrected by cues from the encoder. Refinement then judges any place in plan, so that the result can
be as even and as dense as the survey. Lengths are in units of the roof's radius.
"""

from typing import NamedTuple

import numpy as np

from terrasigma.roofs.layers import Array, Layers, join_heads, split_heads
from terrasigma.roofs.tokens import Tokens

_WIDTH, _HEADS = 48, 4
_LEVELS, _NEIGHBOURS = (64, 24), 12
_N_COARSE = 16
# Each head's scores fall by this much for a squared unit of distance in plan.
_FALLS = np.array([0.2, 1, 4, 16], np.float32).reshape(_HEADS, 1, 1)
_PLANE_FALL = 2
_PLAN = np.array([1, 1, 0], np.float32)
_WAVES = np.array(
    [[k * np.cos(a), k * np.sin(a)] for k in (2, 5) for a in np.arange(4) * 0.785], np.float32
)


class Cloud(NamedTuple):
    xyz: Array
    features: Array


class Draft(NamedTuple):
    stages: list[Array]
    """The missing points, coarse to fine."""
    log_bounds: Array
    """Of the finest, as for `Refined`."""
    context: Cloud
    seen: Cloud
    planes: Array
    """Of each point that was seen: two gradients, and the height at the origin."""
    summary: Array


class Refined(NamedTuple):
    height: Array
    odds: Array
    """The log odds that roof is missing here."""
    log_bounds: Array
    """With the chance `COVERAGE` a real point is this near; and the same where roof is known."""


def draft(net: Layers, tokens: Tokens) -> Draft:
    xyz = tokens.xyz / tokens.radius[..., None]
    slopes = np.stack([tokens.gradient.real, tokens.gradient.imag], axis=-1)
    levels = xyz[..., 2:] - (slopes * xyz[..., :2]).sum(axis=-1, keepdims=True)
    embedded = net.perceptron("embed", net.array(tokens.features()), 64, _WIDTH)
    encoded = [Cloud(net.array(xyz), embedded)]
    for k, count in enumerate(_LEVELS):
        finer = encoded[-1]
        apart = _squared_distances(xyz[:, :count], xyz[:, : finer.xyz.shape[1]])
        is_near = apart <= np.sort(apart, axis=-1)[..., _NEIGHBOURS, None]
        bias = net.array(np.where(is_near, np.float32(0), np.float32(-1e4))[:, None])
        fewer = Cloud(finer.xyz[:, :count], finer.features[:, :count])
        encoded.append(_block(net, f"local{k}", fewer, finer, bias))
    seen, middle, top = encoded
    for k in range(2):
        top = _block(net, f"global{k}", top, top)
    pooled = net.join([net.highest(top.features, 1), top.features.mean(1), embedded.mean(1)])
    summary = net.perceptron("summary", net.norm(pooled), 128, _WIDTH)[:, None]

    seeds = net.perceptron("seeds", net.norm(summary), 64, _N_COARSE * 8)
    seeds = net.dense("seed", seeds.reshape(len(seeds), _N_COARSE, 8), _WIDTH) + summary
    cloud = Cloud(net.dense("seed.place", seeds, 3, 0.5), seeds)
    cloud = _moved(net, "coarse", _block(net, "coarse", cloud, top))
    stages = [cloud.xyz]
    cloud = _moved(net, "fine", _block(net, "fine", _split(net, "fine", cloud, 4), middle))
    finest = _split(net, "finest", cloud, 2)
    stages += [cloud.xyz, finest.xyz]
    log_bounds = net.dense("finest.bound", net.norm(finest.features), 1, 0.1)[..., 0] - 1

    made, given = Cloud(net.fixed(cloud.xyz), cloud.features), middle
    context = Cloud(*(net.join([a.mT, b.mT]).mT for a, b in zip(made, given, strict=True)))
    planes = net.array(np.concatenate([slopes, levels], -1))
    return Draft(stages, log_bounds, context, seen, planes, summary)


def refine(net: Layers, draft: Draft, plan: Array) -> Refined:
    """At places (roofs, n, 2). A new point mostly lies on a face that was seen, extended."""
    # Triangle waves, which need no sine.
    waves = abs(plan @ net.array(_WAVES.T / 3) % 2 - 1) * 2 - 1
    features = net.perceptron("place", net.join([plan, waves]), _WIDTH, _WIDTH) + draft.summary
    places = Cloud(net.join([plan, 0 * plan[..., :1]]), features)
    x = _block(net, "refine", places, draft.context).features

    seen, fall = draft.seen, _PLANE_FALL
    queries = net.join([net.dense("face.query", net.norm(x), 16, 0.3), *_asking(net, places, fall)])
    keys = net.join([net.dense("face.key", net.norm(seen.features), 16), _telling(net, seen)])
    plane = net.softmax(queries @ keys.mT, -1) @ draft.planes
    extended = (plane[..., :2] * plan).sum(-1)[..., None] + plane[..., 2:]
    out = net.perceptron("verdict", net.join([net.norm(x), plane[..., :2], extended]), 96, 6, 0.3)
    shares = net.softmax(out[..., :2], -1)
    height = shares[..., 0] * extended[..., 0] + shares[..., 1] * out[..., 2]
    return Refined(height, out[..., 3], out[..., 4:] - 1)


def _block(net: Layers, name: str, cloud: Cloud, others: Cloud, bias: Array = None) -> Cloud:
    """Attention that fades with distance. Each head also reports where it looked."""
    x, theirs = net.norm(cloud.features), net.norm(others.features)
    queries = split_heads(net.dense(f"{name}.query", x, _WIDTH, 0.3), _HEADS)
    keys = split_heads(net.dense(f"{name}.key", theirs, _WIDTH), _HEADS)
    values = split_heads(net.dense(f"{name}.value", theirs, _WIDTH), _HEADS)
    own, where = Cloud(cloud.xyz[:, None], None), _telling(net, others)[:, None]
    queries = net.join([queries, *_asking(net, own, net.array(_FALLS))])
    mixed = net.attend(queries, net.join([keys, where]), net.join([values, where]), bias)
    size = _WIDTH // _HEADS
    offsets = 3 * (mixed[..., size : size + 3] - own.xyz)
    heard = net.join([x, join_heads(mixed[..., :size]), join_heads(offsets)])
    return Cloud(cloud.xyz, cloud.features + net.perceptron(name, heard, 64, _WIDTH, 0.7))


def _asking(net: Layers, cloud: Cloud, fall: Array) -> tuple[Array, Array]:
    """Its product with `_telling` is minus the squared distance in plan, but for a constant."""
    return 2 * fall * cloud.xyz * net.array(_PLAN), 0 * cloud.xyz[..., :1] - fall


def _telling(net: Layers, cloud: Cloud) -> Array:
    return net.join([cloud.xyz, (cloud.xyz[..., :2] ** 2).sum(-1)[..., None]])


def _moved(net: Layers, name: str, cloud: Cloud) -> Cloud:
    step = net.dense(f"{name}.step", net.norm(cloud.features), 3, 0.1)
    return Cloud(cloud.xyz + step, cloud.features)


def _split(net: Layers, name: str, cloud: Cloud, factor: int) -> Cloud:
    n_roofs, count, _ = cloud.xyz.shape
    parents = net.join([net.norm(cloud.features), cloud.xyz])
    born = net.dense(f"{name}.children", parents, factor * 16).reshape(n_roofs, count, factor, 16)
    features = cloud.features[:, :, None] + net.dense(f"{name}.child", net.relu(born), _WIDTH)
    xyz = cloud.xyz[:, :, None] + 0.1 * born[..., :3]
    return Cloud(xyz.reshape(n_roofs, -1, 3), features.reshape(n_roofs, -1, _WIDTH))


def _squared_distances(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """But for a constant in each row."""
    return (others**2).sum(axis=-1)[:, None] - 2 * ones @ others.mT
