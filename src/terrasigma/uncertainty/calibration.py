"""The calibration that a model file stores."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any, Self

from terrasigma.errors import InputError


@dataclass(frozen=True)
class Calibration:
    """Each member's logits are divided by `temperature` before members are averaged."""

    temperature: float = 1.0

    def __post_init__(self) -> None:
        value = self.temperature
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < math.inf:
            raise InputError(f"calibration temperature must be a positive number, not {value!r}")
        object.__setattr__(self, "temperature", float(value))

    def to_dict(self) -> dict[str, float]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Unknown keys are refused: ignoring one would misstate every confidence."""
        names = [field.name for field in fields(cls)]
        if not isinstance(data, Mapping) or set(data) != set(names):
            raise InputError(f"a calibration must hold exactly {', '.join(names)}, not {data!r}")
        return cls(**data)
