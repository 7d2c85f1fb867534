import tracemalloc

import numpy as np
import pytest

from terrasigma.errors import InputError
from terrasigma.uncertainty.distillation import distil, distil_by_class


def blobs(sizes, width=12, seed=0):
    """Tight groups far apart, shuffled, and each row's group."""
    random = np.random.default_rng(seed)
    group = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = random.normal(size=(len(sizes), width))
    return centres[group] + random.normal(0, 0.001, (len(group), width)), group


@pytest.mark.parametrize("width", [12, 600])
def test_ten_come_from_each_kind_however_common_it_is(width):
    rows, group = blobs([2000, 300, 40, 15, 10], width)
    assert np.bincount(group[distil(rows, 50)]).tolist() == [10] * 5


def test_what_small_clusters_cannot_give_falls_to_the_others():
    rows, group = blobs([500, 500, 3, 17])
    assert np.bincount(group[distil(rows, 100, clusters=4)]).tolist() == [40, 40, 3, 17]


def test_a_column_counts_the_same_in_any_unit():
    random = np.random.default_rng(1)
    is_rare = np.arange(1000) < 20
    rows = np.column_stack([random.random(1000) * 1e6, 7e3 + is_rare * 1e-6, np.full(1000, 0.1)])
    assert is_rare[distil(rows, 30)].sum() == 10


@pytest.mark.parametrize("seed", range(30))
def test_exactly_as_many_as_asked_are_kept_even_among_copies(seed):
    random = np.random.default_rng(seed)
    n, keep = random.integers(60), random.integers(1, 70)
    rows = random.integers(1 + seed % 3, size=(n, random.integers(1, 4)))
    kept = distil(rows, keep, clusters=[None, 1, 7, 500][seed % 4], seed=seed)
    assert len(kept) == min(keep, n)
    assert kept.tolist() == sorted(set(kept) & set(range(n)))


def test_the_seed_decides_which_of_a_cluster_are_kept():
    rows = blobs([100, 100])[0]
    first, again, other = (distil(rows, 20, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_many_rows_are_never_compared_with_every_centre_at_once():
    rows, group = blobs([296_000, *[40] * 99], width=4)
    tracemalloc.start()
    kept = distil(rows, 3000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) * 300 * 4 / 4
    # At random it would be 40.
    assert (group[kept] > 0).sum() > 600


def test_a_rare_class_that_looks_like_a_common_one_is_kept():
    rows, group = blobs([900, 100])
    labels = np.where(np.arange(1000) < 2, 9, 4)
    kept = distil_by_class(rows, labels, 22)
    assert kept[:2].tolist() == [0, 1]
    assert np.bincount(group[kept[2:]]).tolist() == [10, 10]
    with pytest.raises(InputError, match="would lose some of the 2 classes"):
        distil_by_class(rows, labels, 1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.eye(3), {"keep": 0}, "keep must be a whole number"),
        (np.eye(3), {"keep": True}, "not True"),
        (np.eye(3), {"keep": 0.5}, "not 0.5"),
        (np.eye(3), {"keep": 2, "clusters": 0}, "clusters must be"),
        (np.ones(3), {"keep": 2}, "shape"),
        ([[0.0], [np.nan], [1]], {"keep": 2}, "finite"),
    ],
)
def test_bad_input_is_refused(rows, options, message):
    with pytest.raises(InputError, match=message):
        distil(rows, **options)
