"""Audit folders whose scores and findings a test chooses, so that no model decides them."""

import zlib
from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from terrasigma.io.las import file_sha256, open_tile
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.units import resolve_units
from terrasigma.lidar.auditing.folder import (
    FIELDS,
    INDEX,
    AuditedTile,
    Settings,
    open_audit,
    write_index,
)
from terrasigma.lidar.auditing.guide import GuideMaker
from terrasigma.lidar.auditing.scores import scores_name, write_scores
from terrasigma.lidar.schemes import load_scheme
from terrasigma.report.finding import Finding


def write_audit(
    folder,
    tiles,
    *,
    scheme="asprs",
    contract=None,
    frames=None,
    buffers=None,
    crossing=(),
    problems=(),
    findings_only=False,
    zone=None,
):
    """`tiles` holds (path, label_error, suggested codes, the rows of each finding).

    `frames` and `buffers` have a number and a mask for each tile; by default none is another's
    neighbour. `crossing` holds more findings, each as rows by the tile's name.
    """
    folder.mkdir(exist_ok=True)
    (folder / INDEX).unlink(missing_ok=True)
    scheme, audited, tables, groups = load_scheme(scheme), [], {}, []
    for k, (path, label_error, suggested, own_groups) in enumerate(tiles):
        tile = open_tile(path)
        [points], units = tile.chunks(tile.point_count), resolve_units(tile, None, zone)
        output = folder / (scores_name(path.name) if findings_only else path.name)
        writing = (
            write_scores(tile, output) if findings_only else rewrite_tile(tile, output, FIELDS)
        )
        with writing as writer:
            writer.write(points, points.classification, np.c_[label_error, suggested].astype("f4"))
        xyz = points.integer_xyz * tile.scales + tile.offsets
        bounds = [*xyz[:, :2].min(axis=0), *xyz[:, :2].max(axis=0)]
        facts = file_sha256(path), file_sha256(output), len(xyz), bounds
        entry = AuditedTile(path.name, str(path), *facts, frames[k] if frames else k, zone=zone)
        guiding = GuideMaker(tile, units, bounds)
        guiding.add(points)
        is_copy = buffers[k] if buffers else np.zeros(len(xyz), bool)
        buffer = zlib.compress(np.packbits(is_copy)) if is_copy.any() else b""
        audited.append((entry, guiding.guide(), buffer))
        columns = xyz, units.to_metres(points), points.classification, suggested, label_error
        tables[path.name] = np.column_stack([*columns, is_copy])
        groups += [{path.name: rows} for rows in own_groups]
    findings = [(_finding(rows, tables, scheme), rows) for rows in (*groups, *crossing)]
    findings.sort(key=lambda pair: -pair[0].harm)
    ranked = [(replace(f, rank=rank), rows) for rank, (f, rows) in enumerate(findings, 1)]
    settings = Settings(scheme, scheme.classes, None, contract, "test", "", "0", findings_only)
    write_index(folder / INDEX, settings, audited, ranked, problems)
    return open_audit(folder)


def amend(audit, settings=None, **tile_fields):
    """The same audit of tiles without buffers, with other settings or fields of every tile."""
    findings = audit.findings()
    found = list(zip(findings, audit.rows_by_tile(findings), strict=True))
    tiles = [(replace(t, **tile_fields), audit.guide(t), b"") for t in audit.tiles.values()]
    (audit.folder / INDEX).unlink()
    write_index(audit.folder / INDEX, settings or audit.settings, tiles, found, ())
    return open_audit(audit.folder)


def _finding(rows, tables, scheme):
    table = np.vstack([tables[name][own] for name, own in rows.items()])
    own, metres, codes, chances, _ = np.split(table[table[:, -1] == 0], [3, 6, 8, 9], axis=1)
    codes = [int(np.bincount(column).argmax()) for column in codes.astype(int).T]
    was, seems = map(scheme.class_name, codes)
    corners = np.concatenate([own[:, :2] + step for step in ([0, 0.1], [0.1, 0], [-0.1, -0.1])])
    outline = tuple(map(tuple, corners[ConvexHull(corners).vertices].tolist()))
    middle = own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()].tolist()
    labels = f"labelled {was}; looks like {seems}", codes[0], was, codes[1], seems
    scores, size = (len(own), float(chances.mean()), float(chances.sum())), np.ptp(metres, axis=0)
    first, *others = rows
    return Finding(0, first, *labels, *scores, *middle, *size, 90.0, outline, tuple(others))
