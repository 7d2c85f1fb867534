"""Where a LAS header disagrees with its points, or with the specification."""

from collections.abc import Iterator

import numpy as np

from terrasigma.io.las import Tile
from terrasigma.io.las_header import WKT, WKT_BIT

# By minor version.
_FORMATS = (range(2), range(2), range(4), range(6), range(11), range(6, 11))

Defects = Iterator[tuple[str, str]]


def header_defects(tile: Tile, extremes: np.ndarray, by_return: list[int]) -> dict[str, str]:
    """`extremes` are rows of x, y and z that span the points. `by_return` starts at return 0."""
    fields = tile.header.fields
    defects = dict((*_bounds(tile, extremes), *_counts(tile, fields, by_return)))
    defects |= _format(tile, fields)
    if tile.notes:
        defects["malformed records"] = "; ".join(tile.notes)
    return defects


def _bounds(tile: Tile, extremes: np.ndarray) -> Defects:
    if not len(extremes):
        yield "no points", "it holds no points"
        return
    stated = np.array([tile.mins, tile.maxs])
    actual = np.array([extremes.min(axis=0), extremes.max(axis=0)])
    # Writers may take bounds before they round, so one step is allowed, with room for rounding.
    steps_beyond = (actual - stated) * [[-1], [1]] / np.abs(tile.scales)
    worst = np.nan_to_num(steps_beyond, nan=np.inf)
    if worst.max() > 1.001:
        defect, at = "points outside the header's bounds", worst.argmax()
    elif worst.min() < -1.001:
        defect, at = "bounds wider than the points", worst.argmin()
    else:
        return
    end, axis = divmod(int(at), 3)
    claim = f"{('lowest', 'highest')[end]} {'xyz'[axis]} as {stated[end, axis]:.12g}"
    yield defect, f"its header gives the {claim}, but the points' is {actual[end, axis]:.12g}"


def _counts(tile: Tile, fields: np.void, by_return: list[int]) -> Defects:
    legacy = [int(fields["legacy_point_count"]), *fields["legacy_count_by_return"].tolist()]
    stated = legacy[1:]
    if fields["version"][1] >= 4:
        if legacy[0] and not fields["point_count"]:
            yield "wrong legacy counts", "its header counts the points in the legacy field alone"
        else:
            stated = fields["count_by_return"].tolist()
            if any(legacy) and tile.point_format >= 6:
                rule = f"which must be 0 in point format {tile.point_format}"
                yield "wrong legacy counts", f"its header has legacy point counts, {rule}"
            elif any(legacy) and legacy != [tile.point_count, *stated[:5]]:
                yield "wrong legacy counts", "its header's legacy point counts differ from its own"
    for number, (said, held) in enumerate(zip(stated, by_return[1:], strict=False), 1):
        if said != held:
            counts = f"{said:,} points of return {number}, but it holds {held:,}"
            yield "wrong counts by return", f"its header counts {counts}"
            return


def _format(tile: Tile, fields: np.void) -> Defects:
    if tile.point_format not in _FORMATS[fields["version"][1]]:
        yield (
            "a point format that its version lacks",
            f"LAS {tile.version} has no point format {tile.point_format}",
        )
    keys = {record.key for record in tile.header.vlrs} | {r.key for r in tile.header.evlrs}
    # A tile with no CRS at all is named with the coordinate systems.
    if tile.point_format >= 6 and any(user == WKT[0] for user, _ in keys):
        rule = f"point format {tile.point_format} needs its CRS as WKT"
        if WKT not in keys:
            yield "CRS not declared as WKT", f"{rule}, but it has GeoTIFF keys alone"
        elif not fields["global_encoding"] & WKT_BIT:
            yield "CRS not declared as WKT", f"{rule}, but its header's WKT bit is not set"
