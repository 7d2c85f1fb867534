"""A hanging wire curves up everywhere, so wherever it bends down or aside, something holds it."""

import numpy as np

from terrasigma.lidar.corridors.catenary import Catenary, Floats

TOWER_METRES = 2.5
"""A tower with points this near to a wire may hold it."""
_WINDOWS_METRES = np.array([[8.0], [22.0]])
# The least change in slope, and the least that it must be in standard errors.
_ALONE, _AT_A_TOWER = (0.03, 5.0), (0.01, 3.5)
_LEAST_NOISE, _APART_METRES, _ABREAST_METRES, _FEWEST_POINTS = 0.02, 12.0, 1.5, 5


def kinks(curve: Catenary, xyz: Floats, tower_xyz: Floats) -> list[float]:
    """The stations of supports, among points that one curve was fitted to."""
    local, beside = curve.local(xyz), curve.local(tower_xyz)
    order = local[0].argsort()
    (stations, aside, above), xyz = local[:, order], xyz[order]
    tried = np.arange(curve.start + 0.5, curve.end, 0.5)
    is_at_tower = _counts(beside[0, np.hypot(*beside[1:]) < TOWER_METRES], tried) > 0
    # A curve that arches over a support has taken up part of its kink.
    drops, scores = _bends(stations, above + min(curve.curvature, 0) / 2 * stations**2, tried)
    score = np.where((drops > _ALONE[0]) & (scores > _ALONE[1]), scores, 0).max(axis=0)
    if len(near := np.flatnonzero(is_at_tower)):
        both = [drops[:, near], scores[:, near]], np.abs(_bends(stations, aside, tried[near]))
        for bends, scores in both:
            is_kink = (bends > _AT_A_TOWER[0]) & (scores > _AT_A_TOWER[1])
            score[near] = np.maximum(score[near], np.where(is_kink, scores, 0).max(axis=0))
    poles = _peaks(_on_poles(beside, tried) * is_at_tower, tried, [])
    found = sorted(_peaks(score, tried, poles))
    # A scan that favours one wire of a bundle, and then another, bends only the nearest metres.
    while suspects := [k for k, station in enumerate(found) if station not in poles]:
        pieces = np.split(xyz, stations.searchsorted(found))
        turns = [_turn(curve.at(found[k]), curve.heading, *pieces[k : k + 2]) for k in suspects]
        weakest = suspects[int(np.argmin(turns))]
        least = _AT_A_TOWER if is_at_tower[tried.searchsorted(found[weakest])] else _ALONE
        if min(turns) > least[0]:
            break
        del found[weakest]
    return found or _hidden(curve, xyz, stations)


def _hidden(curve: Catenary, xyz: Floats, stations: Floats) -> list[float]:
    """The middle of the widest gap, if two curves fit far better than one that leaps it."""
    cut = int(np.diff(stations).argmax()) + 1
    pieces = np.split(xyz, [cut])
    if stations[cut] - stations[cut - 1] < _APART_METRES or min(map(len, pieces)) < _FEWEST_POINTS:
        return []
    squares = sum(len(piece) * Catenary.fit(piece).scatter[1] ** 2 for piece in pieces)
    is_better = curve.scatter[1] > 1.3 * np.sqrt(squares / (len(xyz) - 6)) + 2 * _LEAST_NOISE
    return [float(stations[cut - 1 : cut + 1].mean())] * bool(is_better)


def _counts(stations: Floats, tried: Floats) -> Floats:
    first, last = np.sort(stations).searchsorted([tried - _ABREAST_METRES, tried + _ABREAST_METRES])
    return last - first


def _on_poles(beside: Floats, tried: Floats) -> Floats:
    """Positive where a shaft comes up to the wire. In a hollow, it may hold one with no kink."""
    stations, _, above = beside[:, np.abs(beside[1]) < _ABREAST_METRES]
    levels = [stations[np.abs(above - level) < 1] for level in (0, -2, -4)]
    is_shaft = np.all([_counts(own, tried) for own in levels], axis=0)
    nearness = np.zeros(len(tried))
    nearness[is_shaft] = (1 / (1 + np.abs(tried[is_shaft, None] - stations))).sum(axis=1)
    return nearness


def _peaks(score: Floats, tried: Floats, known: list[float]) -> list[float]:
    found = [*known]
    for station in known:
        score[np.abs(tried - station) < _APART_METRES] = 0
    while score.any():
        found.append(float(tried[score.argmax()]))
        score[np.abs(tried - found[-1]) < _APART_METRES] = 0
    return found


def _turn(place: Floats, heading: Floats, *pieces: Floats) -> float:
    """How far down or aside the curve of one piece turns into that of the next."""
    if min(map(len, pieces)) < _FEWEST_POINTS:
        return np.inf
    directions = []
    for curve in map(Catenary.fit, pieces):
        step = np.diff(curve.at(curve.local(place)[0, 0] + np.array([-0.5, 0.5])), axis=0)[0]
        directions.append(step * np.sign(step[:2] @ heading))
    change = directions[0] - directions[1]
    return float(max(change[2], np.hypot(*change[:2]) / 2))


def _bends(s: Floats, z: Floats, tried: Floats) -> tuple[Floats, Floats]:
    """For each window and station tried: the drop in slope between two lines that meet there, and
    that in standard errors."""
    sums = np.zeros((6, len(s) + 1))
    np.cumsum([np.ones_like(s), s, s * s, z, s * z, z * z], axis=1, out=sums[:, 1:])
    middle = sums[:, None, s.searchsorted(tried)]
    before = middle - sums[:, s.searchsorted(tried - _WINDOWS_METRES)]
    after = sums[:, s.searchsorted(tried + _WINDOWS_METRES)] - middle
    n, s1, s2, z1, sz, z2 = np.stack([before, after], axis=1)
    t1, t2, tz = s1 - n * tried, s2 - tried * (2 * s1 - n * tried), sz - tried * z1
    with np.errstate(all="ignore"):
        lean, count = t1 / t2, n.sum(axis=0)
        spare = count - (t1 * lean).sum(axis=0)
        level = (z1 - tz * lean).sum(axis=0) / spare
        slopes = tz / t2 - level * lean
        noise = ((z2 - level * z1 - slopes * tz).sum(axis=0) / (count - 3)).clip(_LEAST_NOISE**2)
        drop = np.where(n.min(axis=0) >= 3, slopes[0] - slopes[1], 0)
        variance = noise * ((1 / t2).sum(axis=0) + (lean[0] - lean[1]) ** 2 / spare)
        return drop, drop / np.sqrt(variance)
