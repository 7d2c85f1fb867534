"""Deliveries to train the audit's judge on: right labels, a vendor's conventions, then mistakes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.simulate.mistakes import GROUND_VEGETATION_BUILDING, mislabel_objects, spoil

OTHER, GROUND, BUILDING, WATER, ROAD, WIRE, TOWER, BRIDGE = 1, 2, 6, 9, 11, 14, 15, 17
VEGETATION, NOISE = (3, 4, 5), (7, 18)
# Other classes that patches and speckle may move points from and to, and the chance of it.
_RARE = {WATER: 0.08, WIRE: 0.25, TOWER: 0.2, BRIDGE: 0.15}
# Whole objects that vendors mistake: what they are, what they are called, and the chance of it.
_MISTAKEN = (
    ((WIRE,), 5, 0.3),
    ((TOWER,), 5, 0.25),
    ((WIRE, TOWER), 18, 0.1),
    ((WIRE, TOWER), BUILDING, 0.04),
    ((BUILDING,), 5, 0.14),
    ((4, 5), BUILDING, 0.1),
    ((18,), 5, 0.2),
    ((7,), GROUND, 0.2),
    ((BRIDGE,), BUILDING, 0.08),
)
# Stretches that a step of the vendor's missed: the chance, the classes, and what they are left as.
_COMMON = (GROUND, *VEGETATION, BUILDING)
_SKIPPED = (
    (0.05, _COMMON, OTHER),
    (0.03, [GROUND], OTHER),
    (0.04, [BUILDING], OTHER),
    (0.04, _COMMON, GROUND),
    (0.02, [BUILDING], 7),
)
_REQUIRED = {
    "ground": (GROUND,),
    "vegetation": VEGETATION,
    "building": (BUILDING,),
    "wire": (WIRE,),
    "tower": (TOWER,),
}


@dataclass(frozen=True)
class Delivered:
    codes: NDArray[np.uint8]
    wrong: NDArray[np.bool_]
    required: tuple[str, ...]


def deliver(xyz: NDArray, truth: NDArray[np.uint8], rng: np.random.Generator) -> Delivered:
    """`truth` may have codes beyond ASPRS's; they stay as they are."""
    agreed = _with_conventions(xyz, truth, rng)
    # Where the catch-all holds ground or trees on purpose, one more of them in it is no mistake.
    is_strict = not (np.isin(truth, _COMMON) & (agreed == OTHER)).any()
    classes = [*GROUND_VEGETATION_BUILDING]
    classes += [(OTHER,)] * bool(is_strict and rng.random() < 0.35)
    classes += [(code,) for code, chance in _RARE.items() if rng.random() < chance]
    codes = agreed
    for right, wrong, chance in _MISTAKEN:
        if rng.random() < chance:
            share = 1 if right[0] in (WIRE, TOWER) and rng.random() < 0.7 else rng.random() ** 2
            share *= 0.1 if wrong == BUILDING and right[0] in VEGETATION else 1
            codes = mislabel_objects(xyz, codes, rng, right, wrong, share)
    if rng.random() < 0.08:
        codes = mislabel_objects(xyz, codes, rng, [BUILDING], rng.choice([OTHER, GROUND]), 0.05)
    for chance, among, wrong in _SKIPPED:
        if rng.random() < chance:
            across = _across(xyz, rng)
            chosen = (across < np.quantile(across, rng.uniform(0.05, 0.6))) & np.isin(agreed, among)
            codes = np.where(chosen, wrong, codes)
    if rng.random() < 0.7:
        share, speckle = np.exp(rng.uniform(*np.log([0.002, 0.08]))), rng.choice([0, 0.1, 0.3, 0.5])
        options = {"speckle": speckle, "discs": rng.random() < 0.5, "classes": classes}
        spoilt = spoil(xyz, agreed, rng, share, **options)
        codes = np.where(spoilt != agreed, spoilt, codes)
    wrong, required = codes != agreed, ()
    if rng.random() < 0.2:
        name = str(rng.choice([*_REQUIRED]))
        own = np.isin(truth, _REQUIRED[name])
        left = own & (rng.random(len(own)) < rng.choice([0.2, 0.6, 1, 1]))
        code = rng.choice([OTHER, OTHER, 7, OTHER if name == "ground" else ROAD])
        # Without any, the real tile may have left them all in its catch-all.
        if own.any():
            codes, required = np.where(left, code, codes), (name,)
            wrong = np.where(
                own, ~np.isin(codes, [*_REQUIRED[name], ROAD * (name == "ground")]), wrong
            )
    return Delivered(codes.astype(np.uint8), wrong, required)


def _with_conventions(xyz: NDArray, truth: NDArray[np.uint8], rng: np.random.Generator) -> NDArray:
    codes, draws = truth.copy(), rng.random(len(truth))
    across = _across(xyz, rng)
    in_strip = across < np.quantile(across, rng.uniform(0.15, 1))
    for chance, chosen, code in (
        (0.12, in_strip & (draws < rng.uniform(0.3, 0.6)), rng.choice([OTHER, OTHER, ROAD])),
        (0.03, truth != GROUND, OTHER),
        (0.08, np.isin(truth, VEGETATION), OTHER),
        (0.12, np.isin(truth, VEGETATION[: rng.integers(1, 3)]), OTHER),
        (0.12, (truth == GROUND) & (draws < rng.uniform(0.03, 0.9)), OTHER),
        (0.04, (truth == GROUND) & (across % 60 < 8), ROAD),
        (0.25, np.isin(truth, [WIRE, TOWER]), OTHER),
        (0.3, np.isin(truth, NOISE), OTHER),
        (0.2, np.isin(truth, _COMMON) & (draws > 1 - 0.02 * rng.random() ** 3), NOISE[0]),
        (0.3, truth == WATER, GROUND),
        (0.3, truth == BRIDGE, rng.choice([OTHER, GROUND])),
    ):
        if rng.random() < chance:
            codes[chosen & (codes == truth)] = code
    return codes


def _across(xyz: NDArray, rng: np.random.Generator) -> NDArray:
    """Metres along some direction."""
    angle = rng.uniform(0, 2 * np.pi)
    return (xyz[:, :2] - xyz[:, :2].min(axis=0)) @ [np.cos(angle), np.sin(angle)]
