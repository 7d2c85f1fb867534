"""What the journal keeps of an audited tile beside its receipt, until the index is written."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from terrasigma.errors import InputError
from terrasigma.lidar.auditing.findings import Suspects
from terrasigma.lidar.auditing.guide import Guide
from terrasigma.lidar.deliveries.folder import OutputFolder
from terrasigma.lidar.deliveries.journal import Journal

_KIND = "details"


@dataclass(frozen=True)
class Details:
    suspects: Suspects
    guide: Guide
    buffer: bytes
    """As `write_index` takes it."""

    def save(self, journal: Journal, name: str) -> None:
        guide = self.guide
        packed = {"cells": guide.cells, "png": guide.png, "buffer": self.buffer}
        arrays = {key: np.frombuffer(data, np.uint8) for key, data in packed.items()}
        sizes = np.array([guide.span_points, guide.cell_x, guide.cell_y])
        journal.save_arrays(name, _KIND, vars(self.suspects) | arrays | {"sizes": sizes})

    @classmethod
    def load(cls, folder: OutputFolder, tile: str) -> Self:
        journal, name = folder.journal, folder.target(tile).name
        if not (arrays := journal.load_arrays(name, _KIND)):
            raise InputError(
                f"{journal.folder} has lost its record of {name}; remove that file, "
                "and run the command again"
            )
        cells, png, buffer = (arrays[key].tobytes() for key in ("cells", "png", "buffer"))
        span_points, cell_x, cell_y = arrays["sizes"].tolist()
        suspects = Suspects(*(arrays[field.name] for field in fields(Suspects)))
        return cls(suspects, Guide(int(span_points), cell_x, cell_y, cells, png), buffer)
