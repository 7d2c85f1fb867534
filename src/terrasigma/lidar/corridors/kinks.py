"""A hanging wire curves up everywhere, so wherever it bends down, something holds it."""

import numpy as np

from terrasigma.lidar.corridors.catenary import Floats

_WINDOWS_METRES = np.array([[8.0], [22.0]])
# The least drop in slope, and the least that it must be in standard errors.
_ALONE, _AT_A_TOWER = (0.03, 5.0), (0.01, 3.0)
_LEAST_NOISE, _APART_METRES, _TOWER_METRES = 0.02, 12.0, 1.5


def kinks(stations: Floats, heights: Floats, towers: Floats) -> list[float]:
    """The stations of supports among points in rising order. `towers` are stations too."""
    tried = np.arange(stations[0] + 0.5, stations[-1], 0.5)
    s, z = stations, heights - heights.mean()
    sums = np.zeros((6, len(s) + 1))
    np.cumsum([np.ones_like(s), s, s * s, z, s * z, z * z], axis=1, out=sums[:, 1:])
    middle = sums[:, None, s.searchsorted(tried)]
    before = middle - sums[:, s.searchsorted(tried - _WINDOWS_METRES)]
    after = sums[:, s.searchsorted(tried + _WINDOWS_METRES)] - middle
    # Two lines that meet at the station tried; each row below is the one before, and the one after.
    n, s1, s2, z1, sz, z2 = np.stack([before, after], axis=1)
    t1, t2, tz = s1 - n * tried, s2 - tried * (2 * s1 - n * tried), sz - tried * z1
    with np.errstate(all="ignore"):
        lean, count = t1 / t2, n.sum(axis=0)
        spare = count - (t1 * lean).sum(axis=0)
        level = (z1 - tz * lean).sum(axis=0) / spare
        slopes = tz / t2 - level * lean
        noise = ((z2 - level * z1 - slopes * tz).sum(axis=0) / (count - 3)).clip(_LEAST_NOISE**2)
        drop = slopes[0] - slopes[1]
        score = drop / np.sqrt(noise * ((1 / t2).sum(axis=0) + (lean[0] - lean[1]) ** 2 / spare))
    edges = np.sort(towers).searchsorted([tried - _TOWER_METRES, tried + _TOWER_METRES])
    least_drop, least_score = np.where(
        edges[1] > edges[0], *np.array([_AT_A_TOWER, _ALONE])[..., None]
    )
    is_kink = (n.min(axis=0) >= 3) & (drop > least_drop) & (score > least_score)
    score, found = np.where(is_kink, score, 0).max(axis=0), []
    while score.any():
        found.append(float(tried[score.argmax()]))
        score[np.abs(tried - found[-1]) < _APART_METRES] = 0
    return found
