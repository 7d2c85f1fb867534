"""Measure `accuracy`: against SciPy's TIN, and on planted strip offsets."""

import argparse
import copy
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import laspy
import numpy as np
from scipy.interpolate import LinearNDInterpolator

from terrasigma import accuracy
from terrasigma.simulate import airborne, survey
from terrasigma.simulate.landscapes import LANDSCAPES, build_scene

PLANTED, FOOT = 0.05, 0.3048
FIELDS = ("classification", "return_number", "number_of_returns")


def checkpoints(data: Path, _: Path) -> None:
    for table in sorted(data.glob("checkpoints/*.csv")):
        tile = table.with_name(table.name.replace("s.csv", "-ground.laz"))
        ground = laspy.read(tile).xyz
        points = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2, 3))
        centre = ground[:, :2].mean(axis=0)
        tin = LinearNDInterpolator(ground[:, :2] - centre, ground[:, 2])
        theirs, result = (
            tin(points[:, :2] - centre) - points[:, 2],
            accuracy(tile, checkpoints=table),
        )
        ours = np.array([point.dz for point in result.checkpoints.points])
        print(
            f"{table.stem}: {result.rmse_z:.6f} m at {np.isfinite(ours).sum()} of {len(ours)}; "
            f"SciPy {np.sqrt(np.nanmean(theirs**2)):.6f} m at {np.isfinite(theirs).sum()}; "
            f"residuals differ by at most {np.nanmax(np.abs(ours - theirs)):.1e} m"
        )


def real_strips(data: Path, scratch: Path) -> None:
    """Real strips have offsets of their own, so the truth is known in only two ways: as the change
    when one is raised, and between two random halves of one."""
    raised, halved, random = {}, {}, np.random.default_rng(0)
    for tile in sorted([*data.glob("train/*"), *data.glob("validation/*")]):
        las = laspy.read(tile)
        xyz, ids = las.xyz * (FOOT if "ft-" in tile.name else 1), np.array(las.point_source_id)
        fields = {name: np.array(las[name]) for name in FIELDS}
        if before := _pairs(xyz, fields, ids, None, scratch):
            pair = max(before, key=lambda pair: pair.patches)
            after = _pairs(xyz, fields, ids, int(pair.second), scratch)
            [same] = [p for p in after if (p.first, p.second) == (pair.first, pair.second)]
            raised[tile.stem] = same.offset_z - pair.offset_z - PLANTED, np.nan
        own = ids == np.bincount(ids).argmax()
        fields, ids = {name: fields[name][own] for name in FIELDS}, random.integers(1, 3, own.sum())
        halved[tile.stem] = _error(_pairs(xyz[own], fields, ids, 2, scratch))
    _summarise("One real strip raised", raised)
    _summarise("Half of a real strip raised", halved)


def simulated_strips(_: Path, scratch: Path) -> None:
    errors, names = {}, [name for name in LANDSCAPES if name != "demo"]
    for seed in range(4 * len(names)):
        random, scene_random = np.random.default_rng(3_000_000 + seed).spawn(2)
        landscape, density = names[seed % len(names)], (2, 8)[seed // len(names) % 2]
        scene = build_scene(landscape, 150, scene_random)
        sensor = replace(airborne.draw_sensor(random, density), strips=1, misalignment=0)
        # Both flights must find the same trees, and the same depth of grass.
        scene.terrain.noise = cache(scene.terrain.noise)
        flights = [survey.scan(copy.deepcopy(scene), sensor, density, random) for _ in range(2)]
        xyz, *columns = (np.concatenate([getattr(f, n) for f in flights]) for n in ("xyz", *FIELDS))
        ids = np.repeat([1, 2], [len(flight.xyz) for flight in flights])
        name = f"{landscape} {seed}, {density} a m², noise {100 * sensor.range_noise:.1f} cm"
        errors[name] = _error(_pairs(xyz, dict(zip(FIELDS, columns, strict=True)), ids, 2, scratch))
    _summarise("Simulated flights", errors)


def _pairs(
    xyz: np.ndarray, fields: dict, ids: np.ndarray, raised: int | None, scratch: Path
) -> tuple:
    las = laspy.create(point_format=6)
    las.header.scales, las.header.offsets = [0.001] * 3, xyz.min(axis=0).round()
    las.x, las.y, las.z = (xyz + np.outer(ids == raised, [0, 0, PLANTED])).T
    for name, values in (fields | {"point_source_id": ids}).items():
        las[name] = values
    las.write(scratch / "strips.las")
    return accuracy(scratch / "strips.las").strip_pairs


def _error(pairs: tuple) -> tuple[float, float]:
    return (pairs[0].offset_z - PLANTED, pairs[0].offset_z_error) if pairs else (np.nan, np.nan)


def _summarise(title: str, errors: dict[str, tuple[float, float]]) -> None:
    error, stated = 1000 * np.abs([*errors.values()]).T
    print(
        f"{title}: {np.isfinite(error).sum()} of {len(error)} tested, {(error <= 5).sum()} within "
        f"5 mm; median {np.nanmedian(error):.2f} mm, worst {np.nanmax(error):.2f} mm; "
        f"{(error <= 2 * stated).sum()} of {np.isfinite(stated).sum()} within two standard errors"
    )
    for name, own, margin in zip(errors, error, stated, strict=True):
        if not own <= 5:
            print(f"  {name}: {own:.1f} mm off, with a standard error of {margin:.1f}")


def main() -> None:
    parts = {f.__name__: f for f in (checkpoints, real_strips, simulated_strips)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/ and checkpoints/")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](options.data, Path(folder))


if __name__ == "__main__":
    main()
