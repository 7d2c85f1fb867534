"""Verdicts stored as `review` would store them."""

import numpy as np

from terrasigma.lidar.reviewing.verdicts import Verdict, add_verdict


def judge(audit, name, verdict, rows, code=5, reviewer="Zoë", reason="a roof"):
    """The tile's last point is shown too, and trimmed away unless it is among `rows`."""
    tile, rows = audit.tiles[name], np.asarray(rows)
    shown, codes = np.union1d(rows, [tile.points - 1]), np.full(len(rows), code, np.uint8)
    stored = Verdict(tile.sha256, verdict, shown, rows, codes, reason, reviewer)
    return add_verdict(audit.folder, stored)
