"""Which kind of object a point belongs to, by its delivered code and the model's class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing.labels import is_catch_all
from terrasigma.lidar.class_names import usual_name
from terrasigma.lidar.instances.kernels.opinions import (
    BUILDING,
    N_KINDS,
    NONE,
    POLE,
    TREE,
    WIRE,
)
from terrasigma.lidar.schemes import N_CODES, Scheme

KIND_NAMES = {BUILDING: "building", TREE: "tree", POLE: "pole", WIRE: "wire"}
CLASSES = ("auto", "delivered", "model")

# By kind, as the built-in model and the schemes' partial labels name them.
_CLASS_NAMES = ("other", "building", "vegetation", "tower", "wire", "ground", "noise")


def kind_named(name: str) -> int:
    return _CLASS_NAMES.index(usual_name(name))


def kinds_of(names: Sequence[str], part_of: dict[str, str]) -> NDArray[np.uint8]:
    known = {name: kind_named(name) or kind_named(part_of.get(name, "")) for name in set(names)}
    return np.array([known[name] for name in names], np.uint8)


@dataclass(frozen=True)
class Legend:
    """Both tables have a row for each code, and a column for each kind."""

    chosen: NDArray[np.uint8]
    """A point's kind, if the model's class is of that column's."""
    possible: NDArray[np.bool_]
    """Whether the delivered code allows that kind."""

    @classmethod
    def of(cls, scheme: Scheme, classes: str, code_counts: NDArray[np.int64]) -> Self:
        """With "auto", the model speaks for points that have no label; and, for kinds that the
        delivery never uses, for those whose label leaves it open."""
        codes, kinds = np.arange(N_CODES), np.arange(N_KINDS, dtype=np.uint8)
        names = [scheme.class_name(code) for code in range(N_CODES)]
        delivered = kinds_of(names, dict(scheme.part_of))
        is_vague = [is_catch_all(scheme, k) or names[k] not in scheme.names for k in range(N_CODES)]
        possible = (delivered[:, None] == kinds) | np.array(is_vague)[:, None]
        for code, label in scheme.partial.items():
            possible[code] = [label.allows(name) for name in _CLASS_NAMES]
        is_unused = ~np.isin(kinds, [NONE, *delivered[code_counts > 0]])
        is_open = (possible & is_unused) | np.isin(codes, [*scheme.unlabelled])[:, None]
        is_open = {"auto": is_open, "delivered": False, "model": True}[classes]
        return cls(np.where(is_open, kinds, delivered[:, None]), possible)
