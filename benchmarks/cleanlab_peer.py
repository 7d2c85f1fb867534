"""The peer of `audit`: cleanlab, on LightGBM cross-validated over blocks. Needs the `peers` extra.

Its features are pgeof's at 10, 25 and 50 neighbours, the height above a cloth-simulation ground,
and the returns.
"""

import CSF
import laspy
import numpy as np
import pgeof
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from lightgbm import LGBMClassifier
from scipy.spatial import KDTree

SCALES = [10, 25, 50]
BLOCK_METRES, N_FOLDS, TRAINING_POINTS = 20, 4, 200_000


def peer_features(las: laspy.LasData) -> np.ndarray:
    xyz = las.xyz - las.xyz.min(axis=0)
    local = np.ascontiguousarray(xyz, np.float32)
    near = pgeof.knn_search(local, local, SCALES[-1])[0].ravel()
    starts = np.arange(0, len(near) + 1, SCALES[-1], dtype=np.uint32)
    shapes = pgeof.compute_features_multiscale(local, near, starts, SCALES).reshape(len(xyz), -1)
    cloth, ground, rest = CSF.CSF(), CSF.VecInt(), CSF.VecInt()
    cloth.params.cloth_resolution = 1.0
    cloth.setPointCloud(xyz)
    cloth.do_filtering(ground, rest, exportCloth=False)
    floor = xyz[list(ground)]
    height = xyz[:, 2] - floor[KDTree(floor[:, :2]).query(xyz[:, :2], 4)[1], 2].mean(axis=1)
    return np.column_stack([shapes, height, las.return_number, las.number_of_returns]).astype("f4")


def peer_audit(xyz: np.ndarray, features: np.ndarray, codes: np.ndarray):
    """Each point's risk, and whether cleanlab flags it. Vegetation's bands are one class."""
    names, labels = np.unique(np.where(np.isin(codes, [3, 4]), 5, codes), return_inverse=True)
    folds = ((xyz[:, :2] // BLOCK_METRES) @ [1, 2]).astype(int) % N_FOLDS
    probabilities, rng = np.zeros((len(codes), len(names))), np.random.default_rng(0)
    for fold in np.unique(folds):
        rows = rng.permutation(np.flatnonzero(folds != fold))[:TRAINING_POINTS]
        trees = LGBMClassifier(n_estimators=100, reg_lambda=1, verbose=-1)
        trees.fit(features[rows], labels[rows])
        probabilities[np.ix_(folds == fold, trees.classes_)] = trees.predict_proba(
            features[folds == fold]
        )
    flagged = find_label_issues(labels, probabilities, n_jobs=1)
    return 1 - get_label_quality_scores(labels, probabilities), flagged
