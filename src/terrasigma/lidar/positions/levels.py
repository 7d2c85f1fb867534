"""Quality levels, from a TOML file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from terrasigma.errors import InputError
from terrasigma.io.text_files import parse_toml, read_settings
from terrasigma.lidar.positions.absolute import verdict
from terrasigma.report.accuracy_facts import FAIL, PASS, UNTESTED, Check, LevelVerdict

BUILT_IN = Path(__file__).parents[1] / "data" / "quality_levels.toml"
# Each key's test, and how many of its units make a metre, or a whole.
_KEYS = {
    "density": ("density", 1),
    "rmse_z_cm": ("rmse_z", 100),
    "overlap_cm": ("overlap", 100),
    "precision_cm": ("precision", 100),
    "void_percent": ("voids", 100),
}


@dataclass(frozen=True)
class Level:
    name: str
    limits: Mapping[str, float]
    """By test."""

    def judge(self, measured: Mapping[str, float]) -> LevelVerdict:
        checks = []
        for test, limit in self.limits.items():
            sign = -1 if test == "density" else 1
            checks.append(
                Check(test, measured[test], limit, verdict(sign * measured[test], sign * limit))
            )
        verdicts = {check.verdict for check in checks}
        overall = next((word for word in (FAIL, PASS) if word in verdicts), UNTESTED)
        return LevelVerdict(self.name, overall, tuple(checks))


def load_levels(path: str | Path | None) -> list[Level]:
    """The best first."""
    text = read_settings(path or BUILT_IN, "the file of thresholds")
    try:
        if not (tables := parse_toml(text)):
            raise InputError("it has no level")
        return [_level(name, table) for name, table in tables.items()]
    except (InputError, ValueError) as error:
        raise InputError(
            f"{path} is not a valid file of thresholds: {error}; start from a copy of {BUILT_IN}"
        ) from error


def level_named(levels: Sequence[Level], name: str) -> Level:
    for level in levels:
        if level.name.casefold() in (name.casefold(), f"ql{name}"):
            return level
    raise InputError(
        f"--quality-level {name!r} is not known; give one of {', '.join(x.name for x in levels)}"
    )


def _level(name: str, table: object) -> Level:
    if not isinstance(table, dict) or not table:
        raise InputError(f"{name} must be a table of limits, such as [QL2]")
    for key, value in table.items():
        if key not in _KEYS:
            raise InputError(f"{name} has {key!r}, which is not one of {', '.join(_KEYS)}")
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise InputError(f"{name} has {key} = {value!r}, where it needs a number from 0 up")
    return Level(
        name, {test: table[key] / per for key, (test, per) in _KEYS.items() if key in table}
    )
