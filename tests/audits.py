"""Audit folders whose scores and findings a test chooses, so that no model decides them."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from terrasigma.io.las import open_tile
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.units import resolve_units
from terrasigma.lidar.auditing.folder import (
    FIELDS,
    INDEX,
    AuditedTile,
    Settings,
    add_guide,
    file_sha256,
    open_audit,
    write_index,
)
from terrasigma.lidar.auditing.guide import GuideMaker
from terrasigma.lidar.schemes import load_scheme
from terrasigma.report.finding import Finding


def write_audit(folder, tiles, *, scheme="asprs", contract=None):
    """`tiles` holds (path, label_error, suggested codes, the rows of each finding)."""
    folder.mkdir(exist_ok=True)
    (folder / INDEX).unlink(missing_ok=True)
    scheme, audited, findings = load_scheme(scheme), [], []
    for path, label_error, suggested, groups in tiles:
        tile = open_tile(path)
        [points], units = tile.chunks(tile.point_count), resolve_units(tile)
        with rewrite_tile(tile, folder / path.name, FIELDS) as writer:
            writer.write(points, points.classification, np.column_stack([label_error, suggested]))
        xyz = points.integer_xyz * tile.scales + tile.offsets
        hashes = file_sha256(path), file_sha256(folder / path.name)
        bounds = [*xyz[:, :2].min(axis=0), *xyz[:, :2].max(axis=0)]
        audited.append(AuditedTile(path.name, str(path), *hashes, len(xyz), bounds))
        guiding = GuideMaker(tile, units, bounds)
        guiding.add(points)
        add_guide(folder / INDEX, path.name, guiding.guide())
        for rows in groups:
            codes = [
                int(np.bincount(c[rows].astype(int)).argmax())
                for c in (points.classification, suggested)
            ]
            was, seems = map(scheme.class_name, codes)
            own, chance = xyz[rows], float(label_error[rows].mean())
            corners = np.concatenate(
                [own[:, :2] + step for step in ([0, 0.1], [0.1, 0], [-0.1, -0.1])]
            )
            outline = tuple(map(tuple, corners[ConvexHull(corners).vertices].tolist()))
            middle = own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()].tolist()
            size = np.ptp(units.to_metres(points)[rows], axis=0).tolist()
            labels = f"labelled {was}; looks like {seems}", codes[0], was, codes[1], seems
            scores = len(rows), chance, chance * len(rows)
            findings.append(
                (Finding(0, path.name, *labels, *scores, *middle, *size, 90.0, outline), rows)
            )
    findings.sort(key=lambda pair: -pair[0].harm)
    ranked = [(replace(f, rank=rank), rows) for rank, (f, rows) in enumerate(findings, 1)]
    settings = Settings(scheme, scheme.classes, None, contract, "test", "", "0")
    write_index(folder / INDEX, settings, audited, ranked)
    return open_audit(folder)
