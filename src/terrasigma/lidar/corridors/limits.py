"""The clearances that a user asks for."""

import re
from collections.abc import Mapping

from terrasigma.errors import InputError
from terrasigma.io.crs import unit_named
from terrasigma.report.corridor_facts import OBSTACLES

USUAL_METRES, MOST_METRES = 5.0, 100.0
_TERM = re.compile(r"(?:([a-z]+) *[=:] *)?(\d+(?:[.,]\d+)?|\.\d+) *([a-z][a-z-]*)? *(?:[,; ] *|$)")


def parse_limits(limit: float | str | Mapping[str, float] | None) -> dict[str, float]:
    """Metres for each of `OBSTACLES`, from such as 4.5, "15ft" or "3,ground=7.5".

    `other` follows vegetation, since some vendors leave their trees in it.
    """
    if isinstance(limit, Mapping):
        limit = ";".join(f"{name}={value}" for name, value in limit.items())
    text, given = "" if limit is None else str(limit).strip().lower(), {}
    terms = _TERM.findall(text)
    for name, number, unit in terms:
        name, size = name.removesuffix("s"), unit_named(unit or "m")
        if name in ("", *OBSTACLES) and size and not size.angular:
            given[name] = float(number.replace(",", ".")) * size.size
    if _TERM.sub("", text) or len(given) < len(terms):
        raise InputError(
            f"--limit {limit!r} is not understood; give a distance such as 4.5 or 15ft, or one "
            f"each for any of {', '.join(OBSTACLES)}, such as vegetation=3,ground=7.5"
        )
    if not all(0 < metres <= MOST_METRES for metres in given.values()):
        raise InputError(
            f"--limit {limit} is out of range; give over 0 and up to {MOST_METRES:g} m"
        )
    usual = given.pop("", USUAL_METRES)
    given.setdefault("other", given.get("vegetation", usual))
    return {name: round(given.get(name, usual), 4) for name in OBSTACLES}
