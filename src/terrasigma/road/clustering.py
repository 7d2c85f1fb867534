"""The paper's own way to classes: unsupervised clusters of shape features, with no photo."""

import numpy as np
from scipy.cluster.vq import kmeans2

from terrasigma.road import classes
from terrasigma.road.cloud import FEATURES, Cloud
from terrasigma.road.lens import Floats

_CLUSTERS = 12
_USED = [FEATURES.index(n) for n in ("linearity", "planarity", "verticality", "surface variation")]


def cluster_probabilities(cloud: Cloud, heights: Floats) -> Floats:
    """As the segmenter gives them, but all 0 or 1. The paper names its clusters by eye; here their
    centres do it, with height above the road as a fifth feature."""
    labels = np.full(heights.shape, classes.OTHER)
    _, firsts, voxels = np.unique(
        cloud.voxels[cloud.is_kept], return_index=True, return_inverse=True
    )
    rows = np.vstack([cloud.features[_USED][:, cloud.is_kept], np.tanh(heights[cloud.is_kept] / 2)])
    rows = rows[:, firsts].T.astype(float)
    if len(np.unique(rows, axis=0)) > 4 * _CLUSTERS:
        spreads = rows.std(axis=0).clip(0.02)
        centres, members = kmeans2(rows / spreads, _CLUSTERS, minit="++", rng=0)
        named = np.array([_name(*centre) for centre in centres * spreads])
        labels[cloud.is_kept] = named[members[voxels]]
    return (labels == np.arange(len(classes.NAMES))[:, None, None]).astype(np.float32)


def _name(
    linearity: float, planarity: float, verticality: float, variation: float, lift: float
) -> int:
    if lift < 0.15:
        return classes.CURB if linearity > 0.75 else classes.PAVEMENT
    if linearity > 0.7 and verticality > 0.75:
        return classes.LAMP_POST if lift > 0.85 else classes.TRUNK
    return classes.CROWN if lift > 0.7 and (planarity < 0.5 or variation > 0.05) else classes.OTHER
