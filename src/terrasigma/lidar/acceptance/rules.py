"""What counts as an error. The scheme, the contract and the delivered codes decide; no model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.acceptance.contract import COMMISSION, OVERALL, Contract
from terrasigma.lidar.acceptance.strata import WITHHELD, bands, delivered_codes
from terrasigma.lidar.schemes import CATCH_ALL, N_CODES, OVERLAP, USUAL_WHOLES, Scheme


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What a rate, bad / (bad + good), counts: by delivered code and judged class."""

    bad: NDArray[np.bool_]
    good: NDArray[np.bool_]

    def by_code(self, over_classes: Callable[..., NDArray]) -> tuple[NDArray, NDArray]:
        """Whether a code is bad, and whether it is good, for `np.any` or `np.all` classes."""
        return over_classes(self.bad, axis=1), over_classes(self.good, axis=1)


class Rules:
    def __init__(self, scheme: Scheme, contract: Contract, codes: Collection[int]) -> None:
        """`codes` are those that the delivery uses."""
        self.names = scheme.names
        self.code_names = np.array([scheme.class_name(code) for code in range(N_CODES)])
        used = {scheme.class_name(code) for code in set(codes) - contract.ignored}
        self.used = [name for name in self.names if name in used]
        self.required = contract.required_of(self.used)
        wholes = {
            part: whole
            for part, whole in {**USUAL_WHOLES, **scheme.part_of}.items()
            if whole in self.names and part not in used | self.required
        }
        self._truths = np.array([wholes.get(name, name) for name in self.names])

        is_defined = np.isin(self.code_names, self.names) | _among(scheme.partial)
        is_catch_all = (self.code_names == CATCH_ALL) | _among(scheme.unlabelled - {OVERLAP})
        self.says_nothing = ~(is_defined | is_catch_all | _among(scheme.synthetic))
        """Overlap, and undefined codes: they are wrong only on a class that the contract names."""
        may_hold = np.outer(is_catch_all | self.says_nothing, np.ones(len(self.names), bool))
        for code, label in scheme.partial.items():
            may_hold[code] = [label.allows(name) for name in self._truths]
        may_hold[is_catch_all] &= ~np.isin(self._truths, list(self.required))
        may_hold &= ~np.isin(self._truths, list(contract.required))
        self._exact = self.code_names[:, None] == self._truths
        self.wrong = ~(self._exact | may_hold)

        left_out = _among(contract.ignored | scheme.synthetic)
        self.tested_codes = ~left_out & ~(self.says_nothing & ~self.wrong.any(axis=1))
        self._catch_alls = (is_catch_all | self.says_nothing) & self.tested_codes & _among(codes)

    def tested(self, strata: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these keys are in the population."""
        return self.tested_codes[delivered_codes(strata)] & (bands(strata) < WITHHELD)

    def excused(self) -> list[str]:
        """The classes that the delivery's unclassified points may be without being wrong."""
        allowed = (~self.wrong[self._catch_alls]).any(axis=0) & (self._truths != CATCH_ALL)
        return list(dict.fromkeys(self._truths[allowed].tolist()))

    def outcomes(self, kind: str, class_name: str | None) -> Outcomes:
        if kind == OVERALL:
            counted = np.ones_like(self.wrong)
        elif kind == COMMISSION:
            counted = (self.code_names == class_name)[:, None]
        else:
            counted = (self._truths == class_name) & (self.wrong | self._exact)
        return Outcomes(counted & self.wrong, counted & ~self.wrong)


def _among(codes: Collection[int]) -> NDArray[np.bool_]:
    return np.isin(np.arange(N_CODES), list(codes))
