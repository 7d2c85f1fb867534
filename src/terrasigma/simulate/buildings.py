"""Houses, town blocks and industrial halls."""

import numpy as np

from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.labels import BUILDING
from terrasigma.simulate.scene import Scene

ROOFS = ("gable", "gable", "hip", "hip", "flat", "shed")
_FOUNDATION = 5.0  # Walls go this deep, to meet sloping ground.


def wing(
    scene: Scene, frame: Frame, length: float, width: float, eaves: float, roof: str, pitch: float
) -> None:
    """Walls up to the level `eaves`, under a roof of gradient `pitch`."""
    floor = min(scene.ground_level(frame), eaves) - _FOUNDATION
    overhang = 0.0 if roof == "flat" else scene.between(0.1, 0.8)
    scene.add_box(frame, (length, width), floor, eaves - 0.02, BUILDING)
    scene.terrain.take(frame, length + 1, width + 1)
    plan = length + 2 * overhang, width + 2 * overhang
    rise = min(pitch * plan[1] / 2, 7)
    edge = raised(frame.outline(*plan), eaves)
    if roof == "flat":
        _furnish_flat_roof(scene, frame, length, width, eaves)
    elif roof == "shed":
        rise = min(rise, 0.25 * width, 3)
        scene.add_box(frame, plan, eaves, eaves + rise / 2, BUILDING, tilt=rise)
    elif roof == "vault":
        # A barrel, or a dome on a rectangle, as a stack of ever shallower courses.
        angles = np.linspace(0.2, np.pi / 2, 7)
        levels = eaves + 0.4 * plan[1] * min(pitch + 0.3, 1.2) * (np.sin(angles) - np.sin(0.2))
        insets = plan[1] * (1 - np.cos(angles) / np.cos(0.2))
        ends = scene.pick(0, 0, min(length / width, 1))
        plans = [(plan[0] - ends * inset, plan[1] - inset) for inset in insets]
        for k in range(len(angles) - 1):
            scene.add_box(
                frame, plans[k], levels[k], levels[k + 1], BUILDING, top_plan=plans[k + 1]
            )
    else:
        ridge = {
            "gable": (plan[0], 0.0),
            "hip": (max(length - width, 0.0), 0.0),
            "mansard": (plan[0] - 0.25 * width, 0.7 * width),
        }[roof]
        scene.add_box(frame, plan, eaves, eaves + rise, BUILDING, top_plan=ridge)
        if width > 5:
            _furnish_pitched_roof(scene, frame, length, width, eaves, rise)
    # Gutters split the beam, as the edges of real roofs do.
    scene.add_line(edge, 0.05, BUILDING)


def _furnish_pitched_roof(
    scene: Scene, frame: Frame, length: float, width: float, eaves: float, rise: float
) -> None:
    for _ in range(scene.pick(0, 1, 1, 2, 3)):
        chimney = frame.at(scene.between(-0.3, 0.3) * length, scene.between(-0.2, 0.2) * width)
        top = eaves + rise + scene.between(0, 1)
        scene.add_box(chimney, (0.6, scene.between(0.5, 1.4)), eaves, top, BUILDING)
    for _ in range(scene.pick(0, 1, 2, 3) if rise > 2.8 else 0):
        dormer = frame.at(scene.between(-0.3, 0.3) * length, scene.pick(-0.25, 0.25) * width)
        plan = scene.between(1.2, 3.5), 0.35 * width
        scene.add_box(dormer, plan, eaves, eaves + 0.7 * rise, BUILDING)


def _furnish_flat_roof(
    scene: Scene, frame: Frame, length: float, width: float, level: float
) -> None:
    if min(length, width) < 5:
        return
    if scene.chance(0.6):
        top = level + scene.between(0.2, 1.2)
        for side in (-0.5, 0.5):
            scene.add_box(frame.at(0, side * width), (length, 0.3), level, top, BUILDING)
            scene.add_box(frame.at(side * length), (0.3, width), level, top, BUILDING)
    for _ in range(scene.rng.poisson(scene.between(0, 0.25) * (length * width) ** 0.5)):
        plant = frame.at(scene.between(-0.35, 0.35) * length, scene.between(-0.35, 0.35) * width)
        side = scene.log_between(0.7, min(0.3 * width, 0.3 * length, 7))
        top = level + min(side * scene.between(0.4, 1.3), 3.5)
        scene.add_box(plant, (side, side * scene.between(0.5, 1)), level, top, BUILDING)
    if scene.chance(0.15):
        for across in np.arange(-0.35 * width, 0.35 * width, 2.2):
            panels = frame.at(0, across)
            scene.add_box(panels, (0.7 * length, 1.3), level, level + 0.4, BUILDING, tilt=0.5)


def canopy(scene: Scene, frame: Frame, length: float, width: float, level: float) -> None:
    """A carport or veranda: a roof on posts, sometimes of glass."""
    opacity = scene.pick(1.0, 1.0, 1.0, 0.5)
    scene.add_box(frame, (length, width), level - 0.2, level, BUILDING, tilt=0.3, opacity=opacity)
    posts = frame.outline(length - 0.3, width - 0.3)[:4]
    scene.add_rods(scene.above_ground(posts, 0), raised(posts, level - 0.3), 0.06, BUILDING)
    scene.terrain.take(frame, length, width)


def house(scene: Scene, frame: Frame, length: float, width: float, roof: str, pitch: float) -> None:
    """A house with its wings and veranda, on a cut-and-fill pad or straight on the slope."""
    floor = scene.ground_level(frame)
    if scene.chance(0.75):
        apron = scene.between(2, 7)
        batter = scene.log_between(0.7, 5)
        scene.terrain.grade(
            frame, length + apron, width + apron, levels=(floor, floor), batter=batter
        )
    else:
        floor = max(floor, scene.terrain.height(frame.outline(length, width)).max() - 1)
    storeys = scene.pick(1, 1, 1, 2, 2, 3 if width > 9 else 1) if width > 5 else 1
    eaves = floor + storeys * scene.between(2.3, 3.2)
    wing(scene, frame, length, width, eaves, roof, pitch)
    for _ in range(scene.pick(0, 1, 1, 2) if width > 5 else 0):
        along, across = scene.between(-0.45, 0.45) * length, scene.pick(-0.45, 0.45) * width
        plan = width * scene.between(0.7, 1.2), width * scene.between(0.45, 0.85)
        level, style = scene.pick((eaves, roof), (floor + 2.5, scene.pick(roof, "flat", "shed")))
        wing(scene, frame.at(along, across, np.pi / 2), *plan, level, style, pitch)
    if scene.chance(0.4):
        depth = scene.between(2, 4.5)
        veranda = frame.at(0, (width + depth) / 2 * scene.pick(-1, 1))
        canopy(scene, veranda, length * scene.between(0.4, 1), depth, floor + 2.4)


def outbuilding(scene: Scene, frame: Frame) -> None:
    """A low shed, garage or carport, if there is room."""
    length, width = scene.between(2.5, 7), scene.between(2, 4.5)
    if not scene.terrain.is_free(frame, length, width):
        return
    eaves = scene.ground_level(frame) + scene.between(1.9, 2.8)
    if scene.chance(0.25):
        canopy(scene, frame, length, width, eaves + 0.3)
    else:
        wing(scene, frame, length, width, eaves, scene.pick(*ROOFS), scene.between(0.15, 0.6))


def terrace(
    scene: Scene, frame: Frame, length: float, depth: float, height: float, roofs: tuple[str, ...]
) -> None:
    """Adjoining buildings along a street. Their backs face the frame's positive side."""
    variety, pitch = scene.between(0, 0.4), scene.between(0.3, 1.1)
    for along, frontage in scene.divide(length, 4.5, scene.log_between(7, 35)):
        width = depth * (1 + variety * scene.between(-0.6, 0.6))
        plot = frame.at(along, (width - depth) / 2)
        if not scene.contains(plot.origin, 8) or scene.chance(0.05):
            continue
        floor = scene.ground_level(plot)
        eaves = floor + max(height * (1 + variety * scene.between(-1, 1)), 2.8)
        wing(scene, plot, frontage, width, eaves, scene.pick(*roofs), pitch)
        if scene.chance(0.5):
            reach, level = scene.between(3, 9), scene.between(floor + 2.5, (floor + eaves) / 2 + 2)
            annex = plot.at(scene.between(-0.2, 0.2) * frontage, (width + reach) / 2)
            wing(scene, annex, 0.55 * frontage, reach, level, scene.pick("flat", "shed"), 0.3)
        if scene.chance(0.35):
            _add_balconies(scene, plot.at(0, scene.pick(-0.5, 0.5) * width), frontage, floor, eaves)


def _add_balconies(scene: Scene, facade: Frame, length: float, floor: float, eaves: float) -> None:
    plan = length * scene.between(0.3, 0.9), scene.between(2, 4)
    for level in np.arange(floor + 3.2, eaves - 2, 3):
        scene.add_box(facade, plan, level - 0.3, level, BUILDING)


def high_rise(scene: Scene, frame: Frame, length: float, width: float) -> None:
    """A tower or slab, often on a podium."""
    floor = scene.ground_level(frame)
    if scene.chance(0.6):
        wing(scene, frame, length, width, floor + scene.between(4, 12), "flat", 0)
    length, width = length * scene.between(0.5, 0.9), min(0.7 * width, scene.between(12, 28))
    eaves = floor + scene.log_between(18, 80)
    wing(scene, frame, length, width, eaves, "flat", 0)
    _add_balconies(scene, frame.at(0, width / 2), length, floor, eaves)


def hall(scene: Scene, frame: Frame, length: float, width: float) -> None:
    """A wide, low building: one roof, or many parallel bays."""
    floor = scene.ground_level(frame)
    scene.terrain.grade(frame, length + 8, width + 8, levels=(floor, floor), batter=0.7)
    eaves = floor + scene.log_between(3.5, 13)
    roof = scene.pick("flat", "flat", "flat", "gable", "gable", "shed", "vault")
    bays = 1 if roof == "flat" or scene.chance(0.5) else int(width / scene.between(6, 20)) + 1
    pitch = scene.between(0.03, 0.2) if bays == 1 else scene.between(0.15, 0.5)
    for bay in range(bays):
        across = width * ((bay + 0.5) / bays - 0.5)
        wing(scene, frame.at(0, across), length, width / bays, eaves, roof, pitch)
    if scene.chance(0.6):
        office = frame.at(scene.between(-0.3, 0.3) * length, width / 2)
        wing(scene, office, 0.35 * length, 12, floor + scene.between(3, 14), "flat", 0)
    if scene.chance(0.4):
        canopy(scene, frame.at(0, -width / 2 - 2.5), 0.6 * length, 5, min(floor + 5, eaves))
