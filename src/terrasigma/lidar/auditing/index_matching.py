"""Pair the delivered files with the rows of an index: by name, or else by place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyproj
from scipy.spatial import KDTree

from terrasigma.errors import InputError
from terrasigma.io.crs import horizontal_part, is_placed
from terrasigma.io.tile_index import Table, TileIndex
from terrasigma.lidar.auditing.index_names import Names, Reading, absent_tiles, readings
from terrasigma.report.delivery_facts import Bounds

Pairs = set[tuple[int, int]]
"""A file's number, and a row's."""


@dataclass(frozen=True)
class Match:
    missing: list[tuple[str, Bounds | None]]
    unlisted: list[str]
    rows: list[int]
    """Those of the missing tiles."""
    by_name: bool
    evidence: int
    source: str
    """What in the index it goes by."""


def match_index(
    index: TileIndex, delivered: Mapping[str, Bounds | None], crs: pyproj.CRS | None
) -> Match:
    names = sorted(delivered)
    boxes = np.reshape([delivered[name] or [np.nan] * 4 for name in names], (-1, 4))
    matches = [match for table in index.tables for match in _matches(table, names, boxes, crs)]
    if not matches:
        raise InputError(
            f"index {index.path} fits no delivered tile: no column names one, such as {names[0]}"
            f"{', and no shape lies on one' if any(t.outlines for t in index.tables) else ''}; "
            "give this delivery's index, or a list of its file names"
        )
    best = max(matches, key=lambda match: (match.by_name, match.evidence))
    for rival in matches:
        is_as_good = (rival.by_name, rival.evidence) == (best.by_name, best.evidence)
        if is_as_good and (rival.rows, rival.unlisted) != (best.rows, best.unlisted):
            raise InputError(
                f"index {index.path} is ambiguous: {best.source} and {rival.source} fit the "
                "tiles equally well, and disagree on which are missing or unlisted; "
                "give a list of whole file names"
            )
    return best


def _matches(
    table: Table, names: list[str], boxes: np.ndarray, crs: pyproj.CRS | None
) -> Iterator[Match]:
    cells, near = _placed(table, boxes, crs)
    files, placed = Names(names), {file for file, _ in near}
    are_numbers = all(map(str.isdigit, files.stems))

    def bounds(row: int) -> Bounds | None:
        return tuple(cells[row].tolist()) if near and np.isfinite(cells[row]).all() else None

    def is_borne_out(reading: Reading) -> bool:
        """A number or part of a name may agree by chance, as with a column that counts rows."""
        agree = [pair in near for pair in reading.pairs.items() if pair[0] in placed]
        return (reading.is_whole and not are_numbers) or 2 * sum(agree) > len(agree) or not near

    for source, values in table.columns.items():
        column = Names(values)
        for reading in filter(is_borne_out, readings(files, column)):
            rows = absent_tiles(column.names, reading) if table.is_text else reading.absent
            unlisted = [name for file, name in enumerate(names) if file not in reading.pairs]
            missing = [(column.names[row], bounds(row)) for row in rows]
            yield Match(missing, unlisted, rows, True, reading.evidence, source)
    if near:
        covered, labels = {row for _, row in near}, _labels(table, len(cells))
        rows = [row for row in range(len(cells)) if row not in covered and bounds(row)]
        known = np.isfinite(boxes).all(axis=1)
        unlisted = [name for file, name in enumerate(names) if known[file] and file not in placed]
        missing = [(labels[row], bounds(row)) for row in rows]
        yield Match(missing, unlisted, rows, False, len(covered), f"a layer of {len(cells):,}")


def _labels(table: Table, n_rows: int) -> list[str]:
    """From the first column that tells the rows apart, if possible with more than numbers."""
    columns = [(source, Names(values).names) for source, values in table.columns.items()]
    distinct = [(source, names) for source, names in columns if len({*names} - {""}) == n_rows]
    for _, names in distinct:
        if any(map(str.isalpha, "".join(names))):
            return names
    return distinct[0][1] if distinct else [f"shape {row + 1}" for row in range(n_rows)]


def _placed(table: Table, boxes: np.ndarray, crs: pyproj.CRS | None) -> tuple[np.ndarray, Pairs]:
    """Each row's bounds in the delivery's coordinates, and the files and rows that coincide."""
    if not table.outlines:
        return np.empty((0, 4)), set()
    vertices = np.concatenate(table.outlines)
    # As they stand comes last: GeoJSON claims to be in degrees, whatever it holds.
    candidates = [vertices]
    systems = [horizontal_part(system) for system in (table.crs, crs) if system]
    if sum(map(is_placed, systems)) == 2:
        transformer = pyproj.Transformer.from_crs(systems[0], systems[1], always_xy=True)
        candidates.insert(0, np.transpose(transformer.transform(*vertices.T)))
    sizes = np.array([len(outline) for outline in table.outlines])
    starts, cells = (sizes.cumsum() - sizes)[sizes > 0], np.full((len(sizes), 4), np.nan)
    for xy in candidates:
        cells[sizes > 0] = np.hstack([end.reduceat(xy, starts) for end in (np.minimum, np.maximum)])
        near = _centred_in(boxes, cells) | {(f, row) for row, f in _centred_in(cells, boxes)}
        if near:
            break
    return cells, near


def _centred_in(inner: np.ndarray, outer: np.ndarray) -> Pairs:
    """The pairs for which the middle of one of `inner` lies in one of `outer`."""
    ins, outs = (np.flatnonzero(np.isfinite(boxes).all(axis=1)) for boxes in (inner, outer))
    middles, centres = ((b[:, :2] + b[:, 2:]) / 2 for b in (inner[ins], outer[outs]))
    halves = np.abs(outer[outs, 2:] - centres)
    around = KDTree(middles).query_ball_point(centres, halves.max(axis=1), p=np.inf)
    j = np.arange(len(outs)).repeat([len(found) for found in around])
    i = np.array([k for found in around for k in found], int)
    inside = (np.abs(middles[i] - centres[j]) <= halves[j]).all(axis=1)
    return set(zip(ins[i[inside]].tolist(), outs[j[inside]].tolist(), strict=True))
