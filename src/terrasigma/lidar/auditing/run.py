"""Audit every tile of a delivery, once a few of them have taught its conventions."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.io.las import Tile
from terrasigma.io.units import Units
from terrasigma.lidar.acceptance.contract import Contract
from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.lidar.auditing.folder import copy_name
from terrasigma.lidar.auditing.judging import load_judge
from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.auditing.summary import Summary
from terrasigma.lidar.auditing.tile_audit import TileAudit, count_codes
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.progress import Progress

# The tiles that teach wait in scratch meanwhile, so there are no more than these.
_TEACHING_TILES, _TEACHING_POINTS = 16, 40_000_000


@dataclass(frozen=True)
class Run:
    scheme: Scheme
    model: Model
    contract: Contract | None
    folder: Path
    workers: Workers
    progress: Progress

    def audit(self, tiles: Sequence[tuple[Tile, Units]], summary: Summary) -> Delivery:
        judge, tiles = load_judge(), sorted(tiles, key=lambda pair: pair[0].path.name)
        sizes = np.array([tile.point_count for tile, _ in tiles])
        counts = np.zeros((len(tiles), N_CODES), np.int64)
        ignored = sorted(self.contract.ignored) if self.contract else []
        teachers = list(range(len(tiles)))
        if len(tiles) > _TEACHING_TILES or (len(tiles) > 1 and sizes.sum() > _TEACHING_POINTS):
            for k, (tile, _) in enumerate(tiles):
                counts[k] = sum(map(count_codes, tile.chunks()))
                self.progress("Counting classes", k + 1, len(tiles))
            teachers = _choose(
                counts * (Labels.of(self.scheme, counts[0]).of_code[:-1] >= 0), sizes
            )
        others = sorted(set(range(len(tiles))).difference(teachers))

        with ExitStack() as scratch:

            def staged(k: int) -> TileAudit:
                return TileAudit(*tiles[k], self.scheme, ignored, self.model, self.folder)

            waiting = {k: scratch.enter_context(staged(k)) for k in teachers}
            for k, opened in waiting.items():
                counts[k] = opened.read(self.workers, self.progress)
            counts[:, ignored] = 0
            self._check_classified(counts.sum(axis=0), [tile for tile, _ in tiles])
            sightings = [opened.sightings for opened in waiting.values()]
            for each in sightings:
                each.look(self.workers, self.progress)
            labels = Labels.of(self.scheme, counts.sum(axis=0))
            required = (
                self.contract.required_of(labels.names[: labels.n_used]) if self.contract else ()
            )
            delivery = Delivery.learn(
                self.scheme, required, counts[teachers + others], sightings, self.workers
            )
            for done, k in enumerate(teachers + others, 1):
                with waiting.get(k) or staged(k) as opened:
                    if k not in waiting:
                        opened.read(self.workers, self.progress)
                        opened.sightings.look(self.workers, self.progress)
                        opened.sightings.measure(delivery.labels, np.empty(0), self.workers)
                    tile = tiles[k][0]
                    path, least_drawn = self.folder / copy_name(tile.path), summary.least_drawn
                    result = opened.write(
                        path,
                        delivery,
                        judge,
                        least_drawn,
                        self.workers,
                        self.progress,
                    )
                summary.add(tile, path, result)
                self.progress("Tiles", done, len(tiles))
        return delivery

    def _check_classified(self, counts: NDArray[np.int64], tiles: Sequence[Tile]) -> None:
        labels = Labels.of(self.scheme, counts)
        # A contract can make an error of every point that is left in the catch-all.
        is_demanded = labels.n_used and self.contract and self.contract.required
        if labels.catch_all[: labels.n_used].all() and not is_demanded:
            what = tiles[0].path if len(tiles) == 1 else "the delivery"
            codes = ", ".join(map(str, np.flatnonzero(counts)))
            held = (
                f"only the codes {codes}, which name no class in the scheme"
                if codes
                else "no points that are not withheld"
            )
            raise InputError(
                f"{what} has {held}, so there is nothing to audit; "
                "use `classify` for raw points, or give the right --scheme"
            )


def _choose(counts: NDArray[np.int64], sizes: NDArray[np.int64]) -> list[int]:
    """Tiles spread over the delivery; in turn with them, those richest in a code not yet seen."""
    classified = np.flatnonzero(counts.any(axis=1))
    if not len(classified):
        return [0]
    # Any first few of these are spread evenly.
    spread = classified[np.argsort(np.arange(len(classified)) * 0.6180339887 % 1)][::-1].tolist()
    chosen: list[int] = []
    while spread and len(chosen) < _TEACHING_TILES:
        unseen = counts.sum(axis=0) * ~counts[chosen].any(axis=0)
        k = (
            int(counts[:, unseen.argmax()].argmax())
            if len(chosen) % 2 and unseen.any()
            else spread[-1]
        )
        spread.remove(k)
        if chosen and sizes[[*chosen, k]].sum() > _TEACHING_POINTS:
            break
        chosen.append(k)
    return chosen
