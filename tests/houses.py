"""Houses whose shapes are known in closed form, and a street of them."""

import numpy as np
from scenes import CORNER, write_tile

LENGTH, WIDTH, EAVES = 12.0, 7.0, 5.0
SHAPES = {
    "flat": lambda x, y: 0 * x,
    "shed": lambda x, y: y + WIDTH / 2,
    "gable": lambda x, y: WIDTH / 2 - abs(y),
    "hip": lambda x, y: np.minimum(WIDTH / 2 - abs(y), LENGTH / 2 - abs(x)),
    "stepped_flat": lambda x, y: -4.0 * (x > 1.5),
    "gable_with_flat_annex": lambda x, y: np.where(x > 1.5, -3.0, 3.75 - abs(x + 2.25)),
}
ODD = {
    "egg box": lambda x, y: 2 * np.sin(1.3 * x) * np.sin(1.3 * y),
    "bowl": lambda x, y: (x * x + y * y) / 8,
}


def heights(shape, x, y, slope=35):
    return EAVES + np.tan(np.radians(slope)) * (SHAPES | ODD)[shape](x, y)


def turned(xyz, degrees):
    plan = (xyz[:, 0] + 1j * xyz[:, 1]) * np.exp(1j * np.radians(degrees))
    return np.column_stack([plan.real, plan.imag, xyz[:, 2]])


def lattice(length, width, density, random):
    step = density**-0.5
    sides = (np.arange(step / 2 - side / 2, side / 2, step) for side in (length, width))
    plan = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    return plan + random.uniform(-0.3, 0.3, plan.shape) * step


def house(shape, *, slope=35, density=12, heading=0, seed=0):
    """About the origin, with its length along x before it is turned anticlockwise."""
    random = np.random.default_rng(seed)
    x, y = lattice(LENGTH, WIDTH, density, random).T
    z = heights(shape, x, y, slope) + random.normal(0, 0.02, len(x))
    return turned(np.column_stack([x, y, z]), heading)


def middle(k):
    """Of the street's houses, which are `SHAPES` in order."""
    return np.array([12.0 + 20 * k, 14, 0])


def street():
    """Points about `CORNER`, their classes, and each one's house or -1."""
    houses = [house(shape, seed=k) + middle(k) for k, shape in enumerate(SHAPES)]
    x, y = (lattice(124, 28, 6, np.random.default_rng(0)) + np.array([62, 14])).T
    is_open = (abs((x - 2) % 20 - 10) > LENGTH / 2) | (abs(y - 14) > WIDTH / 2)
    ground = np.column_stack([x, y, 0 * x])[is_open]
    owners = np.repeat([-1, *range(len(houses))], [len(ground), *map(len, houses)])
    return np.vstack([ground, *houses]) + CORNER, np.where(owners < 0, 2, 6), owners


def write_street(path, kept=slice(None), **options):
    xyz, classes, _ = street()
    fields = {"classification": classes[kept], "return_number": 1, "number_of_returns": 1}
    return write_tile(path, xyz[kept], **(fields | options))


def write_footprints(path, boxes, crs="EPSG:32631", **columns):
    """Boxes are (west, south, east, north) from `CORNER`, in the tiles' CRS."""
    import pyproj
    import shapely
    from pyogrio import raw

    move = pyproj.Transformer.from_crs(32631, crs, always_xy=True)
    shapes = shapely.transform(
        shapely.box(*np.transpose(boxes)),
        lambda xy: np.column_stack(move.transform(*(xy + CORNER[:2]).T)),
    )
    values = [np.array(own, object) for own in columns.values()]
    raw.write(path, shapely.to_wkb(shapes), values, [*columns], geometry_type="Polygon", crs=crs)
    return path


def box(k):
    x, y, _ = middle(k)
    return x - LENGTH / 2, y - WIDTH / 2, x + LENGTH / 2, y + WIDTH / 2
