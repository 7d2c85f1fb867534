"""Dataset distillation: a few examples that span the variety of many."""

from numbers import Integral

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from terrasigma.errors import InputError
from terrasigma.uncertainty._arrays import as_floats, require_shape

PER_CLUSTER = 10
MOST_USUAL_CLUSTERS = 1000
_FITTED_PER_CLUSTER, _LEAST_FITTED = 20, 10_000
_MOST_COLUMNS = 256
_VALUES_AT_ONCE = 1 << 22


def check_count(count: object, name: str = "--distil") -> None:
    """Refuse all but None and a whole number from 1 up. True would otherwise pass for 1."""
    if count is not None and (
        isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1
    ):
        raise InputError(f"{name} must be a whole number, 1 or more, not {count!r}")


def check_classes_fit(keep: int, n_classes: int) -> None:
    if keep < n_classes:
        raise InputError(
            f"--distil {keep} would lose some of the {n_classes} classes; keep more examples"
        )


def distil(
    embeddings: ArrayLike, keep: int, *, clusters: int | None = None, seed: int = 0
) -> NDArray[np.intp]:
    """The sorted indices of `keep` rows of `(examples, features)`, or of all if there are fewer.

    The standardised rows are clustered by k-means, and each cluster gives an equal share, at
    random. What a small cluster cannot give falls to the others. By default there is one cluster
    for every ten rows kept, and at most 1,000.
    """
    rows = _checked(embeddings, keep)
    check_count(clusters, "clusters")
    if keep >= len(rows):
        return np.arange(len(rows))
    random = np.random.default_rng(seed)
    usual = min(-(-keep // PER_CLUSTER), MOST_USUAL_CLUSTERS)
    member_of = _cluster(rows, min(clusters or usual, len(rows)), random)
    sizes = np.bincount(member_of)
    shuffled = random.permutation(len(rows))
    order = shuffled[np.argsort(member_of[shuffled], kind="stable")]
    rank = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(order[rank < np.repeat(_equal_shares(sizes, keep, random), sizes)])


def distil_by_class(
    embeddings: ArrayLike, labels: ArrayLike, keep: int, *, seed: int = 0
) -> NDArray[np.intp]:
    """As `distil`, but within each class and for an equal share, so that none is lost."""
    rows, labels = _checked(embeddings, keep), np.asarray(labels)
    require_shape(labels, (len(rows),), "labels")
    _, class_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    check_classes_fit(keep, len(sizes))
    kept = [np.empty(0, np.intp)]
    for number, share in enumerate(_equal_shares(sizes, keep, np.random.default_rng(seed))):
        own = np.flatnonzero(class_of == number)
        kept.append(own[distil(rows[own], share, seed=seed)])
    return np.sort(np.concatenate(kept))


def _checked(embeddings: ArrayLike, keep: int) -> NDArray[np.floating]:
    check_count(keep, "keep")
    rows = as_floats(embeddings)
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"embeddings must have shape (examples, features), not {rows.shape}")
    if rows.size and not np.isfinite([rows.min(), rows.max()]).all():
        raise InputError("embeddings must be finite; leave out the examples that are not")
    return rows


def _cluster(rows: NDArray[np.floating], count: int, random: Generator) -> NDArray[np.int32]:
    """Each row's cluster. The centres come from a sample, so that time is linear in the rows."""
    from scipy.cluster.vq import kmeans, vq
    from sklearn.cluster import kmeans_plusplus

    width = rows.shape[1]
    step = max(_VALUES_AT_ONCE // max(count, width), 1)
    parts = [rows[first : first + step] for first in range(0, len(rows), step)]
    mean = rows.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(sum(np.square(part - mean).sum(axis=0) for part in parts) / len(rows))
    # A constant column has a spread of mere rounding error.
    spread[rows.min(axis=0) == rows.max(axis=0)] = np.inf
    # A random projection keeps distances, nearly, and wide rows would be slow.
    is_wide = width > _MOST_COLUMNS
    projection = random.standard_normal((width * is_wide, _MOST_COLUMNS), np.float32)

    def standard(part: NDArray[np.floating]) -> NDArray[np.float32]:
        scaled = ((part - mean) / spread).astype(np.float32)
        return scaled @ projection / width**0.5 if is_wide else scaled

    size = min(len(rows), max(_FITTED_PER_CLUSTER * count, _LEAST_FITTED))
    drawn = random.choice(len(rows), size, replace=False)
    sample = np.concatenate([standard(rows[drawn[k : k + step]]) for k in range(0, size, step)])
    start = kmeans_plusplus(sample, count, random_state=int(random.integers(1 << 32)))[0]
    # SciPy's, because scikit-learn's threads add up in an order that no seed fixes.
    centres = kmeans(sample, start, thresh=1e-3)[0] if count > 1 else start
    return np.concatenate([vq(standard(part), centres)[0] for part in parts])


def _equal_shares(sizes: NDArray[np.intp], total: int, random: Generator) -> NDArray[np.intp]:
    """Shares of `total` that are as even as `sizes` allows. Lots decide who gives one more."""
    shares, left = np.zeros_like(sizes), min(total, int(sizes.sum()))
    while left:
        able = np.flatnonzero(shares < sizes)
        if left < len(able):
            able = random.choice(able, left, replace=False)
        more = np.minimum(sizes[able] - shares[able], left // len(able))
        shares[able] += more
        left -= int(more.sum())
    return shares
