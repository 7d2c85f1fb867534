"""Single buildings of known roof type, as random airborne scanners see them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from terrasigma.simulate import airborne
from terrasigma.simulate.frame import Frame
from terrasigma.simulate.labels import BUILDING
from terrasigma.simulate.roofs import cover
from terrasigma.simulate.scene import Scene
from terrasigma.simulate.sensor import log_uniform
from terrasigma.simulate.survey import scan

TYPES = "flat", "shed", "gable", "hip", "stepped_flat", "gable_with_flat_annex"
ODD_SHAPES = "vault", "sawtooth", "winged", "parallel_gables", "odd_annex", "odd_step"
"""Of no type. The last two lie between types."""
RARE_SHAPES = "cone", "butterfly"

_LOTS = 4
_LEAST_POINTS, _MOST_POINTS = 40, 2000


def simulate_roofs(shapes: Sequence[str], seed: int = 0) -> Iterator[tuple[str, np.ndarray]]:
    """Without end: one of `shapes`, and its building's points in metres. Sixteen share a flight."""
    rng = np.random.default_rng(seed)
    while True:
        size = log_uniform(rng, 7, 18) if rng.random() < 0.7 else log_uniform(rng, 18, 50)
        lot = 2 * size + 4
        scene = Scene(_LOTS * lot, rng)
        chosen = rng.choice(shapes, _LOTS**2).tolist()
        for place, shape in zip(np.ndindex(_LOTS, _LOTS), chosen, strict=True):
            frame = Frame((complex(*place) + 0.5 + 0.5j) * lot).at(0, 0, scene.between(0, 7))
            length = size * scene.between(0.7, 1)
            add_building(scene, frame, shape, length, length / scene.log_between(1, size**0.45))
        density = min(log_uniform(rng, 2, 30), 4000 / size**2)
        sensor = replace(airborne.draw_sensor(rng, density), dark_share=0.0)
        survey = scan(scene, sensor, density, rng)
        xyz = survey.xyz[survey.classification == BUILDING]
        lots = (xyz[:, :2] // lot) @ [_LOTS, 1]
        for k, shape in enumerate(chosen):
            if len(own := xyz[lots == k]) >= _LEAST_POINTS:
                yield shape, rng.permutation(own)[:_MOST_POINTS]


def add_building(scene: Scene, frame: Frame, shape: str, length: float, width: float) -> None:
    """On level ground at zero. A gable or a hip is steeper than 14°, and a step is over 2 m."""
    eaves, pitch = scene.between(2.3, 9), scene.log_between(0.3, 1.4)

    def block(at: Frame, plan: tuple[float, float], level: float, roof: str) -> None:
        scene.add_box(at, plan, 0, level, BUILDING)
        cover(scene, at, *plan, level, roof, pitch)

    if shape == "sawtooth":
        block(frame, (width, max(length, 10.5)), eaves, shape)  # A narrower one is a single shed.
    elif shape in ("gable", "hip", "vault"):
        # A terraced house is deeper than it is wide.
        is_turned = shape == "gable" and length < 14 and scene.chance(0.3)
        block(frame, (width, length) if is_turned else (length, width), eaves, shape)
    elif shape == "flat":
        block(frame, (length, width), eaves, "flat")
        if scene.chance(0.4):
            wing = frame.at(scene.between(-0.3, 0.3) * length, width / 2)
            scene.add_box(wing, (0.4 * length, 1.2 * width), 0, eaves, BUILDING)
    elif shape in ("shed", "butterfly"):
        plan = scene.pick((length, width), (width, length))
        rise, halves = min(pitch, 1) * 0.8 * plan[1], 1 + (shape == "butterfly")
        for side in (1, -1)[:halves]:
            middle = frame.at(0, side * plan[1] * (halves - 1) / 4)
            own, tilt = (plan[0], plan[1] / halves), side * rise / halves
            scene.add_box(middle, own, 0, eaves + rise / 2, BUILDING, tilt=tilt)
    elif shape in ("stepped_flat", "gable_with_flat_annex", "odd_annex", "odd_step"):
        roof, share, drop = _draw_annex(scene, shape, eaves)
        main, breadth = (1 - share) * length, scene.pick(1, scene.between(0.7, 1)) * width
        is_turned, level = roof != "flat" and scene.chance(0.6), eaves + 2.5
        house = frame.at(-share * length / 2, 0, is_turned * np.pi / 2)
        block(house, (width, main) if is_turned else (main, width), level, roof)
        annex = frame.at(main / 2, scene.pick(-0.5, 0, 0.5) * (width - breadth))
        scene.add_box(annex, (share * length, breadth), 0, level - drop, BUILDING)
    elif shape == "winged":
        width, roof = min(width, 0.55 * length), scene.pick("gable", "gable", "hip")
        block(frame, (length, width), eaves, roof)
        reach = scene.between(0.5, 0.8) * length
        along = scene.pick(0, 0.5, scene.between(0, 0.5)) * (length - width)
        across, span = scene.pick((reach / 2, reach), (reach / 2, reach), (0, 1.6 * reach))
        block(
            frame.at(along, across, np.pi / 2), (span, width * scene.between(0.8, 1)), eaves, roof
        )
    elif shape == "parallel_gables":
        count = scene.pick(2, 2, 3)
        for along in (np.arange(count) + 0.5) / count - 0.5:
            block(frame.at(along * length, 0, np.pi / 2), (width, length / count), eaves, "gable")
    else:
        radii, levels = [length / 2, length / 2, 0], [0, eaves, eaves + pitch * length / 2]
        scene.add_round(frame.origin, radii, levels, BUILDING, sides=32)


def _draw_annex(scene: Scene, shape: str, eaves: float) -> tuple[str, float, float]:
    """The house's roof, the annex's share of the length, and how far it lies below the eaves."""
    usual, drop, step = (
        scene.between(0.34, 0.54),
        scene.between(0, eaves),
        scene.between(2.2, eaves),
    )
    small, large = scene.between(0.16, 0.25), scene.between(0.66, 0.78)
    return scene.pick(
        *{
            "stepped_flat": [("flat", usual, step)],
            "gable_with_flat_annex": [("gable", usual, drop)],
            "odd_annex": [
                ("gable", small, drop),
                ("gable", large, drop),
                (scene.pick("hip", "hip", "shed"), usual, drop),
            ],
            "odd_step": [("flat", usual, scene.between(0.6, 1.3)), ("flat", 0.65 * small, step)],
        }[shape]
    )
