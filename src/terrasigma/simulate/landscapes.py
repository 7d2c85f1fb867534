"""What stands where. Earthworks come first, then buildings, then whatever fits between them."""

from collections.abc import Callable, Iterator

import numpy as np

from terrasigma.simulate import buildings, powerlines, rivers, streets, vegetation
from terrasigma.simulate.frame import Frame, spaced
from terrasigma.simulate.scene import Scene

Plot = tuple[Frame, float, float]

_STAND_HEIGHTS = {"tropical": (14, 40), "palm": (7, 22), "plantation": (14, 32), "scrub": (3, 7)}


def _plots(
    scene: Scene, frame: Frame, length: float, width: float, shortest: float, longest: float
) -> Iterator[Plot]:
    """Divide a rectangle into rows of plots; yield those that reach the scene."""
    for across, depth in scene.divide(width, shortest, longest):
        for along, frontage in scene.divide(length, shortest, longest):
            plot = frame.at(along, across)
            if scene.contains(plot.origin, max(frontage, depth) / 2):
                yield plot, frontage, depth


def _town(scene: Scene) -> None:
    scene.terrain.add_hills(scene.log_between(0.3, 9), 0.02)
    grid, street = scene.random_frame(0.25), scene.between(7, 15)
    extent = scene.span + scene.size / 2
    columns, rows = (list(scene.divide(extent, 45, 95)) for _ in range(2))
    roads = [grid.at(0, across + width / 2) for across, width in rows]
    roads += [grid.at(along + length / 2, 0, np.pi / 2) for along, length in columns]
    for road in roads:
        scene.terrain.grade(road, extent, street, lift=-0.12)
    height, setback = scene.log_between(5, 24), street + scene.between(3, 9)
    roofs = scene.pick(
        ("flat",), ("gable", "gable", "flat"), ("gable", "mansard", "hip", "flat", "vault")
    )
    for along, length in columns:
        for across, width in rows:
            block = grid.at(along, across)
            if scene.contains(block.origin, 45):
                _town_block(scene, (block, length - setback, width - setback), height, roofs)
    for road in roads:
        streets.furnish_street(scene, road, street, scene.between(0.1, 0.9))
        if scene.chance(0.5):
            ends = road.point(np.array([-0.5, 0.5]) * extent, street / 2 + 0.9)
            avenue = spaced(ends[0], ends[1], scene.between(7, 16))
            avenue = avenue[scene.is_open(avenue)]
            heights = scene.between(7, 20) * scene.rng.uniform(0.8, 1.1, len(avenue))
            vegetation.broadleaves(scene, avenue, heights)
    _gardens(scene, scene.log_between(15, 120))


def _town_block(scene: Scene, block: Plot, height: float, roofs: tuple[str, ...]) -> None:
    frame, length, width = block
    use = scene.rng.random()
    if use < 0.15:
        buildings.high_rise(scene, frame, length, width)
    elif use < 0.35:  # An old quarter, built over almost entirely.
        for plot, frontage, depth in _plots(scene, frame, length, width, 5, scene.between(8, 18)):
            if scene.chance(0.85):
                eaves = scene.ground_level(plot) + 2.5 + height * scene.between(0.1, 0.8)
                buildings.wing(scene, plot, frontage, depth, eaves, scene.pick(*roofs), 0.4)
    elif use < 0.92:
        depth = scene.between(8, 14)
        for quarter, (side, other) in enumerate(((length, width), (width, length)) * 2):
            front = frame.at(0, 0, quarter * np.pi / 2).at(0, (depth - other) / 2)
            buildings.terrace(
                scene, front, side - 1.5 * depth * (quarter % 2), depth, height, roofs
            )
        for plot, *plan in _plots(scene, frame, length - 2 * depth, width - 2 * depth, 6, 14):
            if scene.chance(0.5):
                buildings.outbuilding(scene, plot)
            streets.enclose(scene, plot.outline(*plan)[:3], 0.4, 0.15)


def _gardens(scene: Scene, trees_per_hectare: float) -> None:
    wooded = scene.patches(scene.between(0.5, 1), 20)
    vegetation.trees(scene, scene.scatter(trees_per_hectare, wooded), scene.between(9, 26))
    vegetation.shrubs(scene, scene.scatter(scene.log_between(20, 250)), scene.between(1.5, 4))
    vegetation.undergrowth(scene, scene.log_between(0.02, 0.3))
    streets.clutter(scene, scene.log_between(5, 50))


def _residential_streets(scene: Scene, roads: list[Frame], frontage: float, depth: float) -> None:
    """A row of plots on either side of each road."""
    width, pitch = scene.between(5, 9), scene.log_between(0.22, 1.0)
    roofs = buildings.ROOFS + (scene.pick(*buildings.ROOFS),) * 5
    built, askew = scene.between(0.65, 1), scene.pick(0.0, 0.05, 0.4)
    for road in roads:
        scene.terrain.grade(road, 1.5 * scene.span, width, lift=-0.1)
    plots = [
        (road.at(0, 0, turn).at(along, (width + depth) / 2 + 1), length)
        for road in roads
        for turn in (0, np.pi)
        for along, length in scene.divide(1.5 * scene.span, 0.8 * frontage, 1.25 * frontage)
    ]
    plots = [(plot, length) for plot, length in plots if scene.contains(plot.origin, 5)]
    walls: list[complex] = []
    for plot, length in plots:
        long_side = np.clip(length * scene.between(0.4, 0.85), 3, 25)
        short_side = np.clip(long_side * scene.between(0.55, 0.95), 3, min(0.5 * depth, 15))
        turn = scene.pick(0, 0, np.pi / 2) + askew * scene.between(-1, 1)
        site = plot.at(0, depth * scene.between(-0.15, 0.05), turn)
        if scene.chance(built) and scene.terrain.is_free(site, long_side, short_side):
            slope = pitch * scene.between(0.8, 1.25)
            buildings.house(scene, site, long_side, short_side, scene.pick(*roofs), slope)
            walls.extend(site.outline(long_side + 4, short_side + 4)[:4])
    fenced, hedged = scene.rng.dirichlet([2, 1.5, 1.5])[:2]
    for plot, length in plots:
        for _ in range(scene.pick(0, 1, 1, 2)):
            spot = plot.at(length * scene.between(-0.4, 0.4), depth * scene.between(0, 0.45))
            buildings.outbuilding(scene, spot)
        drive = plot.at(length * scene.pick(-0.38, 0.38), 3 - depth / 2, np.pi / 2)
        if scene.chance(0.6) and scene.terrain.is_free(drive, 4, 1.5):
            streets.car(scene, drive)
        streets.enclose(scene, plot.outline(length, depth)[:4], fenced, hedged)
    _shade(scene, np.array(walls, complex))
    for road in roads:
        streets.furnish_street(scene, road, width, scene.between(0, 0.3))
        if scene.chance(0.55):
            powerlines.distribution_line(scene, road.at(0, -width / 2 - 0.8))


def _shade(scene: Scene, corners: np.ndarray) -> None:
    """Trees and bushes at some corners of houses, so that they touch and overhang the roofs."""
    draws = scene.rng.random(len(corners)) / scene.between(0.02, 0.35)
    vegetation.trees(scene, corners[draws < 1], scene.between(8, 18))
    vegetation.shrubs(scene, corners[(draws > 1) & (draws < 2)], 4)


def _suburb(scene: Scene) -> None:
    slope = scene.pick(scene.between(0.3, 4), scene.between(4, 25))
    scene.terrain.add_hills(slope, scene.log_between(0.02, 0.15))
    grid, frontage = scene.random_frame(0.2), scene.log_between(9, 34)
    depth = frontage * scene.between(0.6, 1) + 10
    spacing = 2 * depth + 10
    count = int(scene.span / spacing / 2) + 1
    roads = [grid.at(0, index * spacing) for index in range(-count, count + 1)]
    _residential_streets(scene, roads, frontage, depth)
    _gardens(scene, scene.log_between(25, 220))


def _industrial(scene: Scene) -> None:
    scene.terrain.add_hills(scene.log_between(0.2, 4), 0.02)
    grid, extent = scene.random_frame(0.4), scene.span + scene.size
    scene.terrain.grade(grid, extent, 9, lift=-0.1)
    longest = scene.between(60, 130)
    yards = [
        plot
        for side in (-1, 1)
        for plot in _plots(
            scene, grid.at(0, side * (extent / 4 + 5)), extent, extent / 2, 45, longest
        )
    ]
    for yard, length, width in yards:
        plan = [min(side - scene.between(14, 28), 80) for side in (length, width)]
        if scene.chance(0.9) and min(plan) > 8:
            buildings.hall(scene, yard, *plan)
    for yard, length, width in yards:
        for along in np.arange(5 - length / 2, length / 2 - 5, 3.2):
            if scene.chance(0.3):
                streets.lorry(scene, yard.at(along, 1 - width / 2, np.pi / 2))
            bay = yard.at(along, width / 2 - 5, np.pi / 2)
            if scene.chance(0.5) and scene.is_open(bay.origin):
                streets.car(scene, bay)
        streets.lorry(scene, yard.at(length / 2 - 2, 0, np.pi / 2))
        streets.enclose(scene, yard.outline(length, width)[1:4], 0.5, 0.1)
    streets.furnish_street(scene, grid, 9, 0.15)
    streets.clutter(scene, scene.log_between(10, 80), largest=4)
    _gardens(scene, scene.log_between(4, 50))


def _wild_terrain(scene: Scene, steepest: float) -> None:
    terrain = scene.terrain
    slope = 0.5 + (steepest - 0.5) * scene.rng.random() ** 1.3
    terrain.add_hills(slope, scene.log_between(0.05, 0.35) * (1 + slope / 45))
    for _ in range(scene.pick(0, 0, 1, 2)):
        terrain.add_gully(scene.between(1, 3 + slope / 5), scene.between(2, 8))
    if scene.chance(slope / 70):
        terrain.add_cliff(scene.log_between(3, 20))
    if scene.chance(0.15 + slope / 90):
        terrain.add_rocks(scene.log_between(0.6, 3))


def _woods(scene: Scene, where: np.ndarray, kind: str, closure: float) -> None:
    """A stand with an understorey. Its crowns add up to `closure` times the ground's area."""
    tallest = scene.between(*_STAND_HEIGHTS.get(kind, (9, 36)))
    vigour = 1 + scene.between(0.03, 0.22) * scene.terrain.noise(scene.between(12, 40))

    def storey(
        height: float, radius: float, cover: float, youngest: float
    ) -> tuple[np.ndarray, np.ndarray]:
        if kind == "plantation" and height == tallest:
            spacing = radius * (np.pi / cover) ** 0.5
            grid = scene.random_frame(0), scene.span, scene.span
            places = vegetation.rows(scene, *grid, 0.8 * spacing, 1.25 * spacing)
            places, youngest = places[scene.terrain.sample(where, places)], 0.93
        else:
            places = scene.scatter(cover * 1e4 / (np.pi * radius**2), where)
        heights = height * scene.rng.uniform(youngest, 1, len(places))
        return places, heights * scene.terrain.sample(vigour, places).clip(0.4)

    youngest = scene.between(0.45, 0.9)
    if kind == "mixed":
        closure /= 2
    if kind in ("conifer", "mixed"):
        vegetation.conifers(scene, *storey(tallest, 0.6 + 0.085 * tallest, closure, youngest))
    if kind == "palm":
        vegetation.palms(scene, *storey(tallest, 3, closure, youngest))
    elif kind != "conifer":
        spread, depth = scene.between(0.13, 0.28), scene.between(0.3, 0.7)
        if kind in ("plantation", "scrub"):
            spread, depth = (0.07, 0.22) if kind == "plantation" else (0.45, 0.8)
        stand = storey(tallest, 0.4 + 0.75 * spread * tallest, closure, youngest)
        vegetation.broadleaves(scene, *stand, spread, depth)
    if kind == "tropical":
        vegetation.broadleaves(scene, *storey(1.35 * tallest, 9, 0.12, 0.85), 0.22, 0.3)
        vegetation.palms(scene, *storey(0.7 * tallest, 3.5, 0.06, 0.4))
    layered = scene.between(0.6, 1.4) if kind == "tropical" else scene.log_between(0.04, 0.8)
    understorey = storey(0.6 * tallest, 0.6 + 0.09 * tallest, layered, 0.2)
    vegetation.broadleaves(scene, *understorey, 0.25, 0.6)


def _any_woods(scene: Scene, where: np.ndarray) -> None:
    common = ("broadleaf", "tropical", "conifer")
    kind = scene.pick(*common * 3, "tropical", "mixed", "mixed", "palm", "plantation", "scrub")
    closure = scene.between(0.3, 2)
    if kind == "tropical":
        scene.foliage, closure = scene.log_between(0.8, 3), scene.between(1.5, 2.6)
    _woods(scene, where, kind, closure)


def _homesteads(scene: Scene, count: int) -> None:
    """Lone houses, each in a small clearing."""
    for _ in range(count):
        site, length = scene.random_frame(0.45), scene.log_between(4, 22)
        if scene.terrain.is_free(site, length + 4, length + 4):
            width, roof = min(length * scene.between(0.5, 0.9), 12), scene.pick(*buildings.ROOFS)
            buildings.house(scene, site, length, width, roof, scene.between(0.2, 0.9))
            buildings.outbuilding(scene, site.at(length / 2 + 8, scene.between(-8, 8)))
            clearing = scene.between(2, 20)
            scene.terrain.take(site, length + clearing, width + clearing)


def _forest(scene: Scene) -> None:
    _wild_terrain(scene, 45)
    if scene.chance(0.25):
        scene.terrain.grade(scene.random_frame(0.3), scene.span, scene.between(3, 7), batter=1.5)
    _homesteads(scene, scene.pick(0, 0, 0, 0, 0, 1, 2, 5))
    _any_woods(scene, scene.patches(scene.between(0.5, 2.2), scene.between(15, 45)))
    vegetation.undergrowth(scene, scene.log_between(0.1, 1))


def _fields(scene: Scene) -> None:
    terrain = scene.terrain
    extent = scene.span + scene.size / 2
    fields = list(_plots(scene, scene.random_frame(0.25), extent, extent, 30, 110))
    for field, length, width in fields:
        if scene.chance(0.5):
            lift = scene.pick(-1, -1, 1) * scene.between(0.4, 1.6)
            edge = field.at(0, width / 2 - 3)
            terrain.grade(edge, length, 1.2, lift=lift, batter=scene.between(0.5, 1.2))
    for field, length, width in fields:
        outline = field.outline(length, width)
        streets.enclose(scene, outline[:3], 0.15, 0.25)
        if scene.chance(0.4):
            hedgerow = spaced(outline[2], outline[3], 1.5)
            hedgerow = hedgerow[scene.is_open(hedgerow)]
            vegetation.shrubs(scene, hedgerow, scene.between(2, 5))
            standards = scene.rng.random(len(hedgerow)) < scene.between(0, 0.3)
            vegetation.trees(scene, hedgerow[standards], scene.between(10, 24))
        _sow(scene, (field, length - 6, width - 6))
    vegetation.trees(scene, scene.scatter(scene.log_between(0.5, 8)), 20)
    vegetation.undergrowth(scene, scene.log_between(0.01, 0.15))


def _sow(scene: Scene, field: Plot) -> None:
    crop = scene.pick("pasture", "pasture", "pasture", "cereal", "cereal", "vines", "orchard")
    if crop == "cereal":
        places = vegetation.rows(scene, *field, 0.9, 0.9)
        vegetation.herbs(
            scene, places, scene.log_between(0.4, 2.6), 0.8, scene.log_between(0.2, 1.5)
        )
    elif crop == "vines":
        places = vegetation.rows(scene, *field, 0.6, scene.between(1.8, 3))
        vegetation.herbs(scene, places, scene.between(1.2, 2), 0.4, 1.0)
    elif crop == "orchard":
        height = scene.between(3, 8)
        places = vegetation.rows(scene, *field, height, height * scene.between(1, 1.5))
        heights = height * scene.rng.uniform(0.8, 1.1, len(places))
        vegetation.broadleaves(scene, places, heights, 0.4, 0.75)


def _farmland(scene: Scene) -> None:
    is_terraced = scene.chance(0.35)
    slope = scene.between(6, 28) if is_terraced else scene.log_between(0.2, 12)
    scene.terrain.add_hills(slope, scene.log_between(0.02, 0.12))
    if is_terraced:
        scene.terrain.add_terraces(slope * scene.between(0.1, 0.2))
    if scene.chance(0.55):
        road, width = scene.random_frame(0.3), scene.between(4, 14)
        lift = scene.pick(0.2, scene.between(1, 6), -scene.between(1, 4))
        scene.terrain.grade(
            road, 1.5 * scene.span, width, lift=lift, batter=scene.between(0.4, 0.9)
        )
        if scene.chance(0.5):
            powerlines.distribution_line(scene, road.at(0, width / 2 + 2))
    _homesteads(scene, scene.pick(0, 0, 1, 3))
    _fields(scene)


def _right_of_way(scene: Scene, line: Frame, count: int, is_lattice: bool) -> np.ndarray:
    """Parallel transmission lines; returns the mask of the land beside them."""
    beside = np.ones_like(scene.terrain.taken)
    for _ in range(count):
        height = scene.between(24, 55) if is_lattice else scene.between(16, 36)
        width = powerlines.transmission_line(scene, line, height, is_lattice)
        beside &= np.abs(line.local(scene.terrain.nodes).imag) > width / 2 + scene.between(2, 12)
        line = line.at(scene.between(-30, 30), width + scene.between(8, 16))
    return beside


def _corridor(scene: Scene) -> None:
    is_wooded = scene.chance(0.55)
    if is_wooded:
        _wild_terrain(scene, 25)
    else:
        _farmland(scene)
    line = scene.random_frame(0.3).at(scene.pick(0, 0, scene.between(0, 150)))
    beside = _right_of_way(scene, line, scene.pick(1, 1, 2), scene.chance(0.7))
    if is_wooded:
        _any_woods(scene, beside)
        vegetation.undergrowth(scene, scene.log_between(0.15, 1))


def _river(scene: Scene) -> None:
    scene.terrain.add_hills(scene.log_between(0.3, 8), scene.log_between(0.02, 0.2))
    course, width = scene.random_frame(0.25), scene.log_between(6, 45)
    is_lake = scene.chance(0.25)
    if is_lake:
        course, width = course.at(0, -scene.size * scene.between(0.2, 0.8)), 1.6 * scene.size
    rivers.river(
        scene, course, width, bridged=not is_lake and scene.chance(0.8), dry=scene.chance(0.4)
    )
    if scene.chance(0.4):
        _residential_streets(scene, [course.at(0, width / 2 + 42)], 18, 24)
    else:
        _homesteads(scene, scene.pick(0, 2, 5))
    if scene.chance(0.4):
        _any_woods(scene, scene.patches(scene.between(0.2, 0.8), 30))
    _gardens(scene, scene.log_between(10, 80))


def _demo(scene: Scene) -> None:
    """From south to north: a river, a village street, a power line and a wooded hill."""
    terrain, size = scene.terrain, scene.size
    scene.foliage = 1.0
    middle = Frame(scene.centre).at(0, 0, 0.15)
    north = middle.local(terrain.nodes).imag / size
    terrain.add_hills(1.5, 0.05)
    terrain.z += size * np.clip(north - 0.1, 0, None) ** 2 * (0.7 + 0.15 * terrain.noise(40))
    rivers.river(scene, middle.at(0.15 * size, -0.36 * size), 0.09 * size, bridged=True)
    _residential_streets(scene, [middle.at(0, -0.07 * size)], 18, 22)
    beside = _right_of_way(scene, middle.at(-0.15 * size, 0.21 * size), 1, is_lattice=True)
    _woods(scene, beside & (north > 0.2), "mixed", 1.2)
    vegetation.trees(scene, scene.scatter(55, beside & (north < 0.2)), 16)
    vegetation.undergrowth(scene, 0.15)


_BUILDERS: dict[str, Callable[[Scene], None]] = {
    "town": _town,
    "suburb": _suburb,
    "industrial": _industrial,
    "forest": _forest,
    "farmland": _farmland,
    "corridor": _corridor,
    "river": _river,
    "demo": _demo,
}
LANDSCAPES = tuple(_BUILDERS)


def build_scene(landscape: str, size: float, rng: np.random.Generator) -> Scene:
    scene = Scene(size, rng)
    is_leaf_off = scene.chance(0.2)
    scene.foliage = scene.between(0.15, 0.4) if is_leaf_off else scene.log_between(0.5, 1.8)
    _BUILDERS[landscape](scene)
    return scene
