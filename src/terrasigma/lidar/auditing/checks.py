"""The checks of a delivery's files, as against their labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import pyproj

from terrasigma.io.tile_index import TileIndex
from terrasigma.lidar.acceptance.contract import Contract
from terrasigma.lidar.auditing.index_matching import match_index
from terrasigma.lidar.auditing.inspection import Inspection
from terrasigma.lidar.schemes import N_CODES, OVERLAP, Scheme, load_scheme
from terrasigma.report import page
from terrasigma.report.delivery_facts import (
    CLASSES,
    DUPLICATES,
    HEADER,
    MISSING,
    UNLISTED,
    Bounds,
    Problem,
)

_CHANCE_DUPLICATES = 1e-5
"""Sound surveys have up to this share, and nearly every large tile has a few."""
_NEVER_CLASSIFIED, _GROUND, _KEY_POINT = 0, 2, 8
_LATER_STANDARD_CODES = range(19, 23)
"""Overhead structure, ignored ground, snow and temporal exclusion."""
_RESERVED_CODES = {_KEY_POINT, OVERLAP, *range(23, 64)}
"""In point formats 6 to 10."""
_UNDEFINED, _RESERVED, _CONTRACT = (
    "undefined codes",
    "reserved codes",
    "codes ruled out by contract",
)
_ZERO, _TWELVE = "class 0", "class 12"
_REASONS = {
    _UNDEFINED: "which the scheme does not define",
    _RESERVED: "which LAS reserves and the scheme does not define",
    _CONTRACT: "which the contract forbids",
    _ZERO: "never classified and not withheld",
    _TWELVE: "which point formats 6 to 10 replace with the overlap flag",
}


def check_tiles(
    inspections: Mapping[str, Inspection], scheme: Scheme, contract: Contract | None
) -> list[Problem]:
    """In order of tile name."""
    forbidden = [_forbidden_codes(scheme, contract, extended) for extended in (False, True)]
    return [
        problem
        for name, seen in sorted(inspections.items())
        for problem in _problems(name, seen, forbidden[(seen.point_format or 0) >= 6])
    ]


def check_index(
    index: TileIndex, delivered: Mapping[str, Bounds | None], crs: pyproj.CRS | None
) -> list[Problem]:
    """`delivered` has each file's bounds, if known. Raises InputError if the index fits none."""
    match = match_index(index, delivered, crs)
    if match.by_name:
        missing, unlisted = "but was not delivered", "is not listed in"
    else:
        missing, unlisted = "but no readable tile lies there", "lies on no tile of"
    return [
        *(
            Problem(MISSING, name, f"{name} is in {index.name}, {missing}", bounds)
            for name, bounds in match.missing
        ),
        *(Problem(UNLISTED, name, f"{name} {unlisted} {index.name}") for name in match.unlisted),
    ]


def _problems(name: str, seen: Inspection, forbidden: Mapping[int, str]) -> Iterator[Problem]:
    def counted(kind: str, defect: str, points: int, what: str) -> Problem:
        amount = f"{points:,} point{'s' * (points > 1)} ({page.percent(points / seen.points, 2)})"
        return Problem(kind, name, f"{name} has {amount} {what}", defect=defect, points=points)

    for defect, detail in seen.header.items():
        yield Problem(HEADER, name, f"{name}: {detail}", defect=defect)
    if seen.impossible_returns:
        what = "with a return number of 0, or above the number of returns"
        yield counted(HEADER, "impossible return numbers", seen.impossible_returns, what)
    if seen.duplicates > _CHANCE_DUPLICATES * seen.points:
        what = "with the x, y, z and intensity of another"
        yield counted(DUPLICATES, "", seen.duplicates, what)
    counts = Counter(seen.measured) + Counter(seen.synthetic)
    codes_by_rule = defaultdict(list)
    for code in sorted(forbidden.keys() & map(int, counts)):
        codes_by_rule[forbidden[code]].append(str(code))
    for rule, codes in codes_by_rule.items():
        listed = ", ".join(codes[:8]) + (f" and {len(codes) - 8} more" if codes[8:] else "")
        what = f"of class{'es' * (len(codes) > 1)} {listed}, {_REASONS[rule]}"
        yield counted(CLASSES, rule, sum(counts[code] for code in codes), what)


def _forbidden_codes(scheme: Scheme, contract: Contract | None, extended: bool) -> dict[int, str]:
    """The rule against each, in point formats 6 to 10 or else in 0 to 5.

    A meaning that the scheme gives a code stands, as AHN's does for the reserved 26.
    """
    meant = _codes_with_meaning(scheme)
    known = meant | scheme.unlabelled
    if meant >= _codes_with_meaning(load_scheme("asprs")):
        # The model knows nothing of these, but they are standard, and the USGS requires 20.
        known |= {*_LATER_STANDARD_CODES, *([] if extended else [_KEY_POINT])}
    rules = {
        code: _RESERVED if extended and code in _RESERVED_CODES else _UNDEFINED
        for code in range(N_CODES)
        if code not in known
    }
    # A scheme with numbers of its own, such as DALES, owes nothing to LAS's.
    if scheme.class_name(_GROUND) == "ground":
        if _NEVER_CLASSIFIED not in meant:
            rules[_NEVER_CLASSIFIED] = _ZERO
        if extended and OVERLAP in scheme.unlabelled:
            rules[OVERLAP] = _TWELVE
    if contract:
        rules = {code: rule for code, rule in rules.items() if code not in contract.ignored}
        rules |= dict.fromkeys(contract.forbidden, _CONTRACT)
    return rules


def _codes_with_meaning(scheme: Scheme) -> set[int]:
    return {*(code for c in scheme.classes for code in c.codes), *scheme.partial, *scheme.synthetic}
