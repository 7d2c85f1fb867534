"""What counts as an error. The scheme, the contract and the delivered codes decide; no model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.acceptance.contract import COMMISSION, OVERALL, Contract
from terrasigma.lidar.acceptance.strata import OVERLAP_FLAG, WITHHELD, bands, delivered_codes
from terrasigma.lidar.auditing.labels import is_catch_all
from terrasigma.lidar.schemes import CATCH_ALLS, N_CODES, OVERLAP, USUAL_WHOLES, Scheme


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What a rate, bad / (bad + good), counts: by delivered code and judged class."""

    bad: NDArray[np.bool_]
    good: NDArray[np.bool_]

    def by_code(self, over_classes: Callable[..., NDArray]) -> tuple[NDArray, NDArray]:
        """Whether a code is bad, and whether it is good, for `np.any` or `np.all` classes."""
        return over_classes(self.bad, axis=1), over_classes(self.good, axis=1)


class Rules:
    """Its tables have a row for each delivered code, without and then with `OVERLAP_FLAG`."""

    def __init__(self, scheme: Scheme, contract: Contract, codes: Collection[int]) -> None:
        """`codes` are those that the delivery uses."""
        self.names = scheme.names
        own = np.tile(np.arange(N_CODES), 2)
        # Vendors flag the overlap so that they may leave it unclassified.
        spare = [c for c in range(N_CODES) if c in scheme.unlabelled or is_catch_all(scheme, c)]
        is_spare = np.isin(np.arange(len(own)) - OVERLAP_FLAG, spare)
        self.codes = np.where(is_spare, OVERLAP, own)
        """What each row counts as."""

        def among(some: Collection[int]) -> NDArray[np.bool_]:
            return np.isin(own, list(some)) & ~is_spare

        self.code_names = np.where(is_spare, "", [scheme.class_name(code) for code in own])
        ignored = list(contract.ignored)
        self.ignored = np.isin(own, ignored) | np.isin(self.codes, ignored)
        self.synthetic = among(scheme.synthetic)
        is_delivered = np.isin(np.arange(len(own)), list(codes))
        used = set(self.code_names[is_delivered & ~self.ignored].tolist()).intersection(self.names)
        self.required = contract.required_of(used)
        self.truths = _truths(scheme, used | self.required)
        """What each judged class counts as."""

        is_defined = np.isin(self.code_names, self.names) | among(scheme.partial)
        self.unclassified = np.isin(self.code_names, CATCH_ALLS) | among(
            scheme.unlabelled - {OVERLAP}
        )
        self.says_nothing = ~(is_defined | self.unclassified | self.synthetic)
        """Overlap, and undefined codes."""
        may_hold = np.outer(self.unclassified | self.says_nothing, np.ones(len(self.names), bool))
        for code, label in scheme.partial.items():
            may_hold[among([code])] = [label.allows(name) for name in self.truths]
        self.scheme_allows = may_hold.copy()
        is_overlap = self.says_nothing & (self.codes == OVERLAP)
        listed = contract.listed or frozenset()
        may_hold[self.unclassified] &= ~np.isin(self.truths, list(self.required))
        may_hold[~is_overlap] &= ~np.isin(self.truths, list(contract.required))
        # Overlap is a convention, so limits have no say in it: only the list has.
        may_hold[is_overlap] &= ~np.isin(_truths(scheme, used | listed), list(listed))
        delivered_as = self.code_names[:, None]
        self._exact = (delivered_as == self.truths) | (delivered_as == np.array(self.names))
        self.wrong = ~(self._exact | may_hold)
        self.excuses = may_hold & ~self._exact & ~np.isin(self.truths, CATCH_ALLS)
        """Where a point is not delivered as its class, and yet is not wrong."""

        left_out = self.ignored | self.synthetic
        self.tested_codes = ~left_out & ~(self.says_nothing & ~self.wrong.any(axis=1))
        self._catch_alls = (
            (self.unclassified | self.says_nothing) & self.tested_codes & is_delivered
        )

    def tested(self, strata: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these keys are in the population."""
        return self.tested_codes[delivered_codes(strata)] & (bands(strata) < WITHHELD)

    def excused(self) -> list[str]:
        """The classes that the delivery's unclassified points may be without being wrong."""
        allowed = self.excuses[self._catch_alls].any(axis=0)
        return [n for n in dict.fromkeys(self.truths[allowed].tolist()) if n not in self.required]

    def outcomes(self, kind: str, class_name: str | None) -> Outcomes:
        if kind == OVERALL:
            # A code that says nothing is never right, or testing it would dilute the errors.
            counted = self.wrong | ~self.says_nothing[:, None]
        elif kind == COMMISSION:
            counted = (self.code_names == class_name)[:, None]
        else:
            counted = (self.truths == class_name) & (self.wrong | self._exact)
        return Outcomes(counted & self.wrong, counted & ~self.wrong)


def _truths(scheme: Scheme, apart: Collection[str]) -> NDArray[np.str_]:
    """For each class, its whole's name, unless it is one of those told `apart`."""
    wholes = {
        part: whole
        for part, whole in {**USUAL_WHOLES, **scheme.part_of}.items()
        if whole in scheme.names and part not in apart
    }
    return np.array([wholes.get(name, name) for name in scheme.names])
