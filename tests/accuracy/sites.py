"""Sites whose truth is known in closed form. Positions are metres from `CORNER`."""

from dataclasses import asdict

import numpy as np
import pytest
from scenes import CORNER, write_tile
from scipy.interpolate import LinearNDInterpolator
from threadpoolctl import threadpool_limits

FOOT, US_FOOT = 0.3048, 1200 / 3937


def rolling(x, y):
    return 0.03 * x + 1.5 * np.sin(y / 25) * np.cos(x / 40)


def flown(seed=0, density=4, size=(120, 120), noise=0.02, height=rolling):
    random = np.random.default_rng(seed)
    xy = random.random((int(density * np.prod(size)), 2)) * size
    return np.column_stack([xy, height(*xy.T) + random.normal(0, noise, len(xy))]).round(3)


def write(path, xyz, **fields):
    usual = {"classification": 2, "return_number": 1, "number_of_returns": 1}
    return write_tile(path, xyz + CORNER, **usual | fields)


def strip_ids(strips):
    return np.repeat(np.arange(len(strips)) + 1, [*map(len, strips)])


def write_strips(path, *strips, **fields):
    return write(path, np.vstack(strips), **{"point_source_id": strip_ids(strips)} | fields)


def tin(ground, xy):
    """SciPy's, as the independent party."""
    centre = ground[:, :2].mean(axis=0)
    # It calls LAPACK for every triangle, and on a busy machine those threads wait for each other.
    with threadpool_limits(1):
        return LinearNDInterpolator(ground[:, :2] - centre, ground[:, 2])(xy - centre)


def surveyed(ground, dz, seed=1, within=(5, 115)):
    """Checkpoints whose residuals are `dz`."""
    xy = np.random.default_rng(seed).uniform(*within, (len(dz), 2)).round(3)
    return np.column_stack([xy, tin(ground, xy) - dz])


def write_table(path, xyz, header="id,x,y,z", *more, corner=CORNER):
    rows = zip((f"P{k}" for k in range(len(xyz))), *(xyz + corner).T, *more, strict=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), "utf-8")
    return path


def residuals(result):
    return np.array([point.dz for point in result.checkpoints.points])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_same(result, expected, tolerance=1e-9):
    """In everything but what describes the files."""

    def leaves(value, path):
        if isinstance(value, dict | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if key not in ("tiles", "report", "notes", "problems"):
                    yield from leaves(item, f"{path}.{key}")
        else:
            yield path, value

    ours, theirs = (dict(leaves(asdict(own), "")) for own in (result, expected))
    assert ours == pytest.approx(theirs, abs=tolerance, nan_ok=True)
