"""How sure a segmentation is: across an ensemble's samples, and against a reference.

Pixels are rows of a segment's number, an x and a y, so that one call measures many segments.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Pixels = NDArray[np.int64]
Floats = NDArray[np.float64]


def _share(part: ArrayLike, whole: ArrayLike) -> Floats:
    return np.divide(part, np.where(np.asarray(whole) > 0, whole, np.nan))


def volume_variation(volumes: ArrayLike) -> Floats:
    """The coefficient of variation of (..., samples). NaN if no sample holds the segment."""
    volumes = np.asarray(volumes, float)
    return _share(volumes.std(axis=-1, ddof=1), volumes.mean(axis=-1))


def pairwise_dice(volumes: ArrayLike, shared: ArrayLike) -> Floats:
    """The mean Dice score over pairs of samples, leaving out pairs that are both empty.

    `shared` (..., pairs) is what both hold, in the order of `np.triu_indices(samples, 1)`.
    """
    volumes = np.asarray(volumes)
    first, second = np.triu_indices(volumes.shape[-1], 1)
    totals = volumes.take(first, axis=-1) + volumes.take(second, axis=-1)
    scores = np.asarray(shared) / np.maximum(totals, 1)
    return _share(2 * scores.sum(axis=-1), np.count_nonzero(totals, axis=-1))


def area_fit_index(reference_area: ArrayLike, segment_area: ArrayLike) -> Floats:
    """0 is ideal; above it the segment is too small. It is blind to displacement."""
    return _share(np.subtract(reference_area, segment_area), reference_area)


def lost_and_gained(
    reference_areas: NDArray, segment_areas: NDArray, pairs: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """As shares of each reference's area, against the union of the segments mostly inside it.

    `pairs` has a row of reference, segment and shared area for each two that overlap.
    """
    reference, segment, shared = pairs[2 * pairs[:, 2] > segment_areas[pairs[:, 1]]].T
    inside = np.bincount(reference, shared, len(reference_areas))
    outside = np.bincount(reference, segment_areas[segment] - shared, len(reference_areas))
    return 1 - _share(inside, reference_areas), _share(outside, reference_areas)


def boundary(pixels: Pixels) -> Pixels:
    """Those that lack one of their four neighbours."""
    [keys], stride = _keys([pixels], 1)
    ordered, is_inner = np.sort(keys), np.ones(len(keys), bool)
    for step in (1, -1, stride, -stride):
        is_inner &= _find(ordered, keys + step) >= 0
    return pixels[~is_inner]


def boundary_distance(reference: Pixels, segment: Pixels, n_segments: int) -> Floats:
    """In pixels: the mean, over a reference's boundary, of the way to its segment's boundary."""
    from scipy.spatial import KDTree

    # Segments lie on levels further apart than any two pixels.
    scale = [4 * np.ptp(np.concatenate([reference, segment])[:, 1:], axis=0).max() + 1, 1, 1]
    distances, nearest = KDTree(segment * scale).query(reference * scale)
    is_own = segment[nearest, 0] == reference[:, 0]
    sums, counts = (np.bincount(reference[:, 0], v * is_own, n_segments) for v in (distances, 1))
    return _share(sums, counts)


def closest_distance_metric(
    reference: Pixels, segment: Pixels, n_segments: int, radius: int = 2
) -> Floats:
    """From 0 to 100, the best: 100 × (1 - cost / the pixels of either boundary).

    Boundary pixels pair off, the closest first. A pair costs its distance over `radius`, and a
    pixel with no partner within that costs 1.
    """
    (own, other), stride = _keys([reference, segment], radius)
    numbers, other = reference[:, 0], np.sort(other)
    union = sum(np.bincount(p[:, 0], minlength=n_segments) for p in (reference, segment))
    cost = np.array(union, float)
    east, north = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    for distance, step in sorted(zip(np.hypot(east, north), east * stride + north, strict=True)):
        if distance <= radius and len(other):
            partners = _find(other, own + step)
            paired = np.bincount(numbers[partners >= 0], minlength=n_segments)
            cost -= paired * (2 - distance / radius)
            union = union - paired * (distance == 0)
            own, numbers = own[partners < 0], numbers[partners < 0]
            other = np.delete(other, partners[partners >= 0])
    return 100 * (1 - _share(cost, union))


def _keys(sets: list[Pixels], margin: int) -> tuple[list[NDArray[np.int64]], int]:
    """A number for each pixel, and the step in it from one x to the next."""
    both = np.concatenate(sets)
    lows = np.full((both[:, 0].max(initial=0) + 1, 2), np.iinfo(np.int64).max)
    for axis in range(2):
        np.minimum.at(lows[:, axis], both[:, 0], both[:, axis + 1])
    width, stride = (both[:, 1:] - lows[both[:, 0]]).max(axis=0, initial=0) + 1 + margin
    keys = [p[:, 0] * width * stride + (p[:, 1:] - lows[p[:, 0]]) @ [stride, 1] for p in sets]
    return keys, int(stride)


def _find(ordered: NDArray[np.int64], keys: NDArray[np.int64]) -> NDArray[np.int64]:
    places = ordered.searchsorted(keys).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)
