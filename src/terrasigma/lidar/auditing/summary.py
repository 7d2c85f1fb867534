"""What an audit keeps of each tile, until it has seen them all."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from terrasigma.io.las import Tile
from terrasigma.lidar.auditing.findings import Found
from terrasigma.lidar.auditing.folder import INDEX, AuditedTile, add_guide, file_sha256
from terrasigma.lidar.auditing.labels import left_aside
from terrasigma.lidar.auditing.tile_audit import EXPECTED_ERRORS, POINTS, TileResult
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.report.audit_facts import N_SECTIONS, CodeSummary, Excerpt, TileSummary
from terrasigma.report.familiarity import Familiarity
from terrasigma.report.finding import Finding


@dataclass(frozen=True)
class _Entry:
    audited: AuditedTile
    summary: TileSummary


class Summary:
    def __init__(self, scheme: Scheme) -> None:
        self._scheme, self._totals = scheme, np.zeros((4, N_CODES))
        self._entries: dict[str, _Entry] = {}
        self._found: list[Found] = []
        self._drawn: list[tuple[Finding, Excerpt]] = []
        self._tiles_with_note: dict[str, list[str]] = defaultdict(list)
        self.familiarity = Familiarity()

    def add(self, tile: Tile, copy: Path, result: TileResult) -> None:
        name, sha256, points = copy.name, file_sha256(tile.path), tile.point_count
        source, errors = str(tile.path.absolute()), float(result.totals[EXPECTED_ERRORS].sum())
        self._entries[name] = _Entry(
            AuditedTile(name, source, sha256, file_sha256(copy), points, result.bounds),
            TileSummary(name, sha256, points, errors, len(result.found), result.bounds),
        )
        add_guide(copy.with_name(INDEX), name, result.guide)
        self._totals += result.totals
        self._found += result.found
        self._drawn += zip((f for f, _ in result.found), result.excerpts, strict=False)
        self._drawn = sorted(self._drawn, key=lambda pair: _worst_first(pair[0]))[:N_SECTIONS]
        self.familiarity += result.familiarity
        for note in result.notes:
            self._tiles_with_note[note].append(name)

    @property
    def least_drawn(self) -> float:
        """The harm that a finding needs, to be among those that the page draws."""
        return self._drawn[-1][0].harm if len(self._drawn) == N_SECTIONS else 0

    def ranked(self) -> list[Found]:
        found = sorted(self._found, key=lambda pair: _worst_first(pair[0]))
        return [(replace(f, rank=rank), rows) for rank, (f, rows) in enumerate(found, 1)]

    def excerpts(self) -> list[Excerpt]:
        return [excerpt for _, excerpt in self._drawn]

    def audited_tiles(self) -> list[AuditedTile]:
        return [self._entries[name].audited for name in sorted(self._entries)]

    def tiles(self) -> tuple[TileSummary, ...]:
        return tuple(self._entries[name].summary for name in sorted(self._entries))

    def codes(self) -> tuple[CodeSummary, ...]:
        names = self._names()
        return tuple(
            CodeSummary(
                code, names.get(code, "undefined"), int(n), int(assessed), errors, int(found)
            )
            for code, (n, assessed, errors, found) in enumerate(self._totals.T.tolist())
            if n
        )

    def undefined_codes(self) -> tuple[int, ...]:
        return tuple(sorted({*np.flatnonzero(self._totals[POINTS]).tolist()} - {*self._names()}))

    def notes(self) -> tuple[str, ...]:
        def where(names: list[str]) -> str:
            if len(names) == len(self._entries):
                return ""
            return (
                f"{names[0]}: " if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more: "
            )

        return tuple(where(names) + note for note, names in self._tiles_with_note.items())

    def _names(self) -> dict[int, str]:
        names = {code: str(label) for code, label in self._scheme.partial.items()}
        for point_class in self._scheme.classes:
            names |= point_class.code_names()
        return names | left_aside(self._scheme)


def _worst_first(finding: Finding) -> tuple[float, str]:
    return -finding.harm, finding.tile
