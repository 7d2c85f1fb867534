"""Dataclasses whose fields are all arrays with a row for each point."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray


class Rowwise:
    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | NDArray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
