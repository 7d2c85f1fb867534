"""The tiles that views are cut from. Only the last few that were used stay decoded."""

from collections import OrderedDict
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.tile_store import TileStore

OPEN_TILES, OPEN_POINTS = 8, 100_000_000
"""The most that stays decoded, besides what the view in hand adds."""


class OpenTiles:
    """For one thread, which cuts one view at a time."""

    def __init__(self, audit: Audit, freshness: Freshness, give_way: Callable[[], None]) -> None:
        self._audit, self._freshness, self._give_way = audit, freshness, give_way
        self._names = list(audit.tiles)
        self._bounds = np.reshape([tile.bounds for tile in audit.tiles.values()], (-1, 4))
        self._frames = np.array([tile.frame for tile in audit.tiles.values()])
        self._stores: OrderedDict[str, TileStore] = OrderedDict()
        self.in_hand: dict[str, TileStore] = {}
        """Those that the view has used so far."""
        self.unusable: dict[str, str] = {}
        """Why the view lacks each of these neighbours."""

    def begin_view(self) -> None:
        self.in_hand, self.unusable = {}, {}

    def get(self, name: str) -> TileStore:
        if name not in self.in_hand:
            self._freshness.check(name)
            if name not in self._stores:
                tile = self._audit.tiles[name]
                self._stores[name] = TileStore(self._audit, tile, self._give_way)
            self._stores.move_to_end(name)
            self.in_hand[name] = self._stores[name]
            self._close_oldest()
        return self.in_hand[name]

    def around(
        self, home: TileStore, xy: NDArray[np.float64], slack: NDArray[np.float64]
    ) -> Iterator[TileStore]:
        """`home`, and the tiles of its frame that come within `slack` of any of these positions."""
        yield home
        lows, highs = self._bounds[:, :2] - slack, self._bounds[:, 2:] + slack
        x, y = np.ascontiguousarray(xy.T)
        may_meet = ((lows <= [x.max(), y.max()]) & (highs >= [x.min(), y.min()])).all(axis=1)
        for k in np.flatnonzero(may_meet & (self._frames == home.audited.frame)):
            name, (west, south), (east, north) = self._names[k], lows[k], highs[k]
            meets = ((x >= west) & (x <= east) & (y >= south) & (y <= north)).any()
            if meets and name != home.audited.name and name not in self.unusable:
                try:
                    yield self.get(name)
                except InputError as error:
                    self.unusable[name] = str(error)

    def check_in_hand(self) -> None:
        for name in self.in_hand:
            self._freshness.check(name)

    def discard_in_hand(self) -> None:
        for name in self.in_hand:
            self._stores.pop(name).close()
        self.begin_view()

    def close(self) -> None:
        for store in self._stores.values():
            store.close()

    def _close_oldest(self) -> None:
        stores = self._stores
        while len(stores) > len(self.in_hand) and (
            len(stores) > OPEN_TILES or sum(s.n_decoded for s in stores.values()) > OPEN_POINTS
        ):
            stores.popitem(last=False)[1].close()
