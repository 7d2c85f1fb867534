"""What the standing verdicts say about each point, for `apply` and `train`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.las import Points, Tile
from terrasigma.lidar.auditing.folder import Audit, AuditedTile
from terrasigma.lidar.reviewing.verdicts import (
    CONFIRMED,
    UNSURE,
    VERDICTS,
    Verdict,
    standing_verdicts,
)
from terrasigma.lidar.sources import CHUNK_POINTS


@dataclass(frozen=True, eq=False)
class Judged:
    """Consecutive points of a tile, as reviewed."""

    points: Points
    first_row: int
    codes: NDArray[np.uint8]
    """The new code of each confirmed point, and the delivered one of every other."""
    settled: NDArray[np.int64]
    """The places among `points` where a confirmation or a dismissal holds, rising."""
    verdict_ids: NDArray[np.int64]
    """For each of `settled`."""


class AuditVerdicts:
    """The standing verdicts on an audit's tiles as they are now."""

    def __init__(self, audit: Audit) -> None:
        self._path = audit.folder / VERDICTS
        stored, hashes = standing_verdicts(audit.folder), {t.sha256 for t in audit.tiles.values()}
        parts = [part for part in stored if part.tile_sha256 in hashes]
        self.by_id = {part.id: part for part in parts}
        """Oldest first, a part of each, for what all its parts share."""
        self.by_tile: dict[str, list[Verdict]] = defaultdict(list)
        for part in parts:
            self.by_tile[part.tile_sha256].append(part)
        incomplete = {part.id for part in stored if part.tile_sha256 not in hashes}
        self.n_unused = len(incomplete - self.by_id.keys())
        self._n_partly_used = len(incomplete) - self.n_unused

    def notes(self) -> Iterator[str]:
        if self.n_unused:
            yield (
                f"{self.n_unused:,} of the {self.n_unused + len(self.by_id):,} verdicts in "
                f"{self._path} are not used: they were made on other versions of these tiles, or "
                "on other tiles"
            )
        if self._n_partly_used:
            yield (
                f"{self._n_partly_used:,} of the verdicts in {self._path} are used only in part: "
                "they cross into tiles that have since changed, or are not in this audit"
            )

    def confirms_any(self, tile: AuditedTile) -> bool:
        return bool(self._holding(tile)[-1].any())

    def chunks(self, tile: AuditedTile, opened: Tile) -> Iterator[Judged]:
        """`opened` is the delivered file or its audited copy."""
        rows, codes, ids, confirmed = self._holding(tile)
        first = 0
        for points in opened.chunks(CHUNK_POINTS):
            part = slice(*rows.searchsorted([first, first + len(points)]))
            settled, corrected = rows[part] - first, points.classification
            corrected[settled[confirmed[part]]] = codes[part][confirmed[part]]
            yield Judged(points, first, corrected, settled, ids[part])
            first += len(points)

    def _holding(self, tile: AuditedTile) -> Sequence[NDArray]:
        """The settled rows, rising; and for each its code, verdict's id and whether it confirms."""
        parts = [np.empty((5, 0), np.int64)]
        for v in reversed(self.by_tile[tile.sha256]):
            if len(v.rows) != len(v.codes) or ((v.rows < 0) | (v.rows >= tile.points)).any():
                raise InputError(
                    f"{self._path} is damaged: verdict {v.id} does not fit the points of "
                    f"{tile.name}; restore the file from a backup"
                )
            facts = v.rows, v.codes, v.id, v.verdict == CONFIRMED, v.verdict == UNSURE
            parts.append(np.array(np.broadcast_arrays(*facts), np.int64))
        table = np.concatenate(parts, axis=1)
        latest = table[:, np.unique(table[0], return_index=True)[1]]
        rows, codes, ids, confirmed, _ = latest[:, latest[-1] == 0]
        return rows, codes, ids, confirmed == 1
