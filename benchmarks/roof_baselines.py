"""What the roof networks are compared with: a forest, mirroring, and extending planes."""

import numpy as np
import shapely
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier

from terrasigma.roofs.forest import shape_measures
from terrasigma.roofs.tokens import Tokens


def forest_features(clouds):
    return shape_measures(Tokens.of(clouds))


def fit_forest(clouds, labels):
    return RandomForestClassifier(300, random_state=0).fit(forest_features(clouds), labels)


def _unmeasured(points, kept, spacing, outline):
    """With nothing to add, a baseline's answer is the part that it was given."""
    is_new = KDTree(kept[:, :2]).query(points[:, :2])[0] > spacing
    if outline is not None:
        is_new &= shapely.contains_xy(outline, *points[:, :2].T)
    return points[is_new] if is_new.any() else kept


def mirror(kept, outline=None):
    """In the upright plane that lays the most of the roof on itself, walls included.

    With an outline, the plane passes through its middle."""
    tokens = Tokens.of([kept])
    tree, sample, spacing = KDTree(kept), tokens.to_world(0, tokens.xyz[0]), tokens.spacing[0]
    centre = tokens.origin[0, :2] if outline is None else np.array(outline.centroid.coords[0])
    shifts = np.linspace(-1, 1, 9) * tokens.radius[0] if outline is None else [0]
    turns = tokens.axis[0] * np.exp(1j * np.pi * np.arange(24) / 24)
    planes = [(turn, centre @ [turn.real, turn.imag] + s) for turn in turns for s in shifts]

    def reflected(points, turn, offset):
        normal = np.array([turn.real, turn.imag, 0])
        return points - 2 * (points @ normal - offset)[:, None] * normal

    def worth(plane):
        """A plane must also add something, or the roof's own remaining symmetry would win."""
        moved = reflected(sample, *plane)
        agrees = tree.query(moved)[0] < 1.5 * spacing
        is_over = flat.query(moved[:, :2])[0] < 1.5 * spacing
        is_new = ~is_over
        if outline is not None:
            is_new &= shapely.contains_xy(outline, *moved[:, :2].T)
        return np.sqrt(agrees.mean() * is_new.mean()) - 0.5 * (is_over & ~agrees).mean()

    flat = KDTree(kept[:, :2])
    return _unmeasured(reflected(kept, *max(planes, key=worth)), kept, spacing, outline)


def extend_planes(kept, outline=None):
    """Planes from sample consensus, each extended to the places that it is nearest to.

    That is over the outline or, without one, the smallest rectangle around what was seen."""
    tokens = Tokens.of([kept])
    seen, slopes, spacing = tokens.xyz[0], tokens.gradient[0], tokens.spacing[0]
    terms = np.column_stack([seen[:, :2], np.ones(len(seen))])
    tried = np.column_stack([slopes.real, slopes.imag, np.zeros(len(seen))])
    tried[:, 2] = seen[:, 2] - (tried * terms).sum(axis=1)
    fits, planes = np.abs(tried @ terms.T - seen[:, 2]) < 0.15, np.full((len(seen), 3), np.nan)
    while (counts := fits.sum(axis=1)).max() >= 6 or np.isnan(planes).all():
        inliers = fits[counts.argmax()].copy()
        planes[inliers] = np.linalg.lstsq(terms[inliers], seen[inliers, 2])[0]
        fits[:, inliers] = False
    corners = seen[:, :2]
    if outline is not None:
        ring = shapely.get_coordinates(outline)
        corners = tokens.to_frame(0, np.column_stack([ring, np.zeros(len(ring))]))[:, :2]
    sides = map(np.arange, corners.min(axis=0), corners.max(axis=0), [spacing] * 2, strict=True)
    plan = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    known = ~np.isnan(planes[:, 0])
    own = planes[known][KDTree(seen[known, :2]).query(plan)[1]]
    points = np.column_stack([plan, (own[:, :2] * plan).sum(axis=1) + own[:, 2]])
    return _unmeasured(tokens.to_world(0, points), kept, spacing, outline)
