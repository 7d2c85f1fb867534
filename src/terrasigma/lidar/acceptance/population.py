"""Count the audited tiles' points by stratum, and find the drawn ones, a chunk at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.acceptance.sample_file import SamplePoint, sample_file
from terrasigma.lidar.acceptance.strata import N_STRATA, Strata, stratum_keys
from terrasigma.lidar.auditing.folder import LABEL_ERROR, SUGGESTED_CLASS, Audit, AuditedTile, Rows
from terrasigma.progress import Progress

_CHUNK = 1_000_000


class Population:
    """A stratum's points are in the order of their tiles' hashes, then of their rows.

    Buffers are outside it, and a tile that was delivered under two names counts once.
    """

    def __init__(self, audit: Audit, progress: Progress) -> None:
        self._audit, self._progress = audit, progress
        self._tiles = list(audit.distinct_tiles.values())
        self._by_tile = self._censuses()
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
        rows = np.full(len(keys), -1)
        for chunk, _, own_rows in self._chunks(tile):
            for key in np.unique(keys[rows < 0]):
                members, own = np.flatnonzero(chunk == key), (keys == key) & (rows < 0)
                here = own & (places < len(members))
                rows[here] = own_rows[members[places[here]]]
                places = places - own * len(members)
            if rows.min() >= 0:
                break
        return rows

    def _censuses(self) -> list[Strata]:
        """Kept, so that a later run reads only the tiles that it draws from."""
        with sample_file(self._audit) as database:
            kept = dict(map(tuple, database.execute("SELECT audited_sha256, json FROM censuses")))
        found, new = [], {}
        try:
            for tile in self._tiles:
                key = self._census_key(tile)
                n_points = tile.points - self._audit.buffers[tile.name].points
                if not (strata := _stored_census(kept.get(key, ""), n_points)):
                    strata = Strata.joined(Strata.of_points(*c[:2]) for c in self._chunks(tile))
                    new[key] = json.dumps(
                        {k: column.tolist() for k, column in vars(strata).items()}
                    )
                found.append(strata)
                self._progress("Counting points", len(found), len(self._tiles))
        finally:
            # Together, since waiting for the disk takes as long as counting a small tile.
            with sample_file(self._audit, write=True) as database:
                database.executemany("INSERT OR REPLACE INTO censuses VALUES (?, ?)", new.items())
        return found

    def _census_key(self, tile: AuditedTile) -> str:
        """All that a census depends on. Unlike a copy, a file of scores holds no classes."""
        delivered = tile.sha256 * self._audit.settings.findings_only
        hashes = tile.audited_sha256, delivered, self._audit.buffers[tile.name].sha256
        return " ".join(filter(None, hashes))

    def _chunks(self, tile: AuditedTile) -> Iterator[tuple[NDArray[np.int64], NDArray, Rows]]:
        """The stratum, `label_error` and row of each point outside the buffer."""
        (opened, _), buffer = self._audit.open(tile), self._audit.buffer_rows(tile)
        for number, points in enumerate(opened.chunks(_CHUNK, brief=True)):
            rows = number * _CHUNK + np.arange(len(points))
            label_error, is_own = points.field(LABEL_ERROR), ~buffer.holds(rows)
            keys = stratum_keys(
                points.classification,
                points.field(SUGGESTED_CLASS),
                label_error,
                withheld=points.withheld,
                synthetic=points.synthetic,
                overlap=points.overlap,
            )
            yield keys[is_own], label_error[is_own], rows[is_own]


def _stored_census(text: str, n_points: int) -> Strata | None:
    """None if there is none, or it is damaged: the tile can be counted again."""
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        columns = json.loads(text)
        keys, sizes = (np.array(columns[name], np.int64) for name in ("keys", "sizes"))
        errors = np.array(columns["expected_errors"], float)
        is_rising = (np.diff(keys, prepend=-1, append=N_STRATA) > 0).all()
        if is_rising and sizes.sum() == n_points and keys.shape == sizes.shape == errors.shape:
            return Strata(keys, sizes, errors.clip(0, sizes))
    return None
