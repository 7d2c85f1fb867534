"""The public sets of roofs, as lists of clouds."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RoofSet:
    clouds: list
    names: np.ndarray
    """Empty where a roof has no label."""
    types: tuple
    places: np.ndarray

    @property
    def labels(self):
        """Roofs without one come after the last type."""
        return np.array([(*self.types, "").index(name) for name in self.names])

    def only(self, kept):
        clouds = [self.clouds[row] for row in np.flatnonzero(kept)]
        return RoofSet(clouds, self.names[kept], self.types, self.places[kept])

    @property
    def labelled(self):
        return self.only(self.names != "")


def load(folder, name, split=None):
    with np.load(folder / f"{name}.npz") as file:
        data = dict(file)
    points, types = data["points"].astype(np.float32), tuple(data["class_names"].tolist())
    clouds = np.split(points, data["offsets"][1:-1]) if "offsets" in data else list(points)
    names = np.array([*types, ""])[data["labels"]]
    found = RoofSet(clouds, names, types, data.get("block", np.arange(len(clouds))))
    return found.only(data["split"] == split) if split else found
