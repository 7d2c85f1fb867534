"""Count the audited tiles' points by stratum, and find the drawn ones, a chunk at a time."""

import json
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.las import open_tile
from terrasigma.lidar.acceptance.sample_file import SamplePoint, sample_file
from terrasigma.lidar.acceptance.strata import Strata, stratum_keys
from terrasigma.lidar.auditing.folder import LABEL_ERROR, SUGGESTED_CLASS, Audit, AuditedTile
from terrasigma.progress import Progress

_CHUNK = 1_000_000


class Population:
    """A stratum's points are in the order of their tiles' hashes, then of their rows."""

    def __init__(self, audit: Audit, progress: Progress) -> None:
        self._audit, self._progress = audit, progress
        # A tile that was delivered under two names counts once.
        by_hash = {tile.sha256: tile for _, tile in sorted(audit.tiles.items())}
        self._tiles = [by_hash[sha256] for sha256 in sorted(by_hash)]
        self._by_tile = []
        for done, tile in enumerate(self._tiles, 1):
            self._by_tile.append(self._census(tile))
            progress("Counting points", done, len(self._tiles))
        self.strata = Strata.joined(self._by_tile)

    def locate(self, keys: NDArray[np.int64], places: NDArray[np.int64]) -> list[SamplePoint]:
        """The points at these places in these strata."""
        found: dict[int, SamplePoint] = {}
        for tile, strata in zip(self._tiles, self._by_tile, strict=True):
            sizes = strata.sizes_of(keys)
            if len(own := np.flatnonzero((places >= 0) & (places < sizes))):
                rows = self._rows(tile, keys[own], places[own]).tolist()
                found.update(
                    zip(own.tolist(), (SamplePoint(tile.sha256, r) for r in rows), strict=True)
                )
                self._progress("Drawing points", len(found), len(keys))
            places = places - sizes
        return [found[k] for k in range(len(keys))]

    def _rows(
        self, tile: AuditedTile, keys: NDArray[np.int64], places: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        rows, start = np.full(len(keys), -1), 0
        for chunk, _ in self._chunks(tile):
            for key in np.unique(keys[rows < 0]):
                members, own = np.flatnonzero(chunk == key), (keys == key) & (rows < 0)
                here = own & (places < len(members))
                rows[here] = start + members[places[here]]
                places = places - own * len(members)
            if rows.min() >= 0:
                break
            start += len(chunk)
        return rows

    def _census(self, tile: AuditedTile) -> Strata:
        """Kept, so that a later run reads only the tiles that it draws from."""
        with sample_file(self._audit) as database:
            query = "SELECT json FROM censuses WHERE audited_sha256 = ?"
            if stored := database.execute(query, [tile.audited_sha256]).fetchone():
                columns = json.loads(stored[0])
                keys, sizes = (np.array(columns[name], np.int64) for name in ("keys", "sizes"))
                return Strata(keys, sizes, np.array(columns["expected_errors"], float))
        strata = Strata.joined(Strata.of_points(*chunk) for chunk in self._chunks(tile))
        text = json.dumps({name: column.tolist() for name, column in vars(strata).items()})
        with sample_file(self._audit, write=True) as database:
            query = "INSERT OR IGNORE INTO censuses VALUES (?, ?)"
            database.execute(query, [tile.audited_sha256, text])
        return strata

    def _chunks(
        self, tile: AuditedTile
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.floating]]]:
        for points in open_tile(self._audit.folder / tile.name).chunks(_CHUNK):
            label_error = points.field(LABEL_ERROR)
            keys = stratum_keys(
                points.classification,
                points.field(SUGGESTED_CLASS),
                label_error,
                withheld=points.withheld,
                synthetic=points.synthetic,
                overlap=points.overlap,
            )
            yield keys, label_error
