"""The contract: limits on a delivery's errors, in a TOML file."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from terrasigma.errors import InputError
from terrasigma.io.text_files import parse_toml, read_settings
from terrasigma.lidar.schemes import CATCH_ALLS, Scheme, check_codes

OVERALL, OMISSION, COMMISSION = "overall", "omission", "commission"
DEFAULT_CONTRACT = 'confidence = "95%"\noverall = "2%"\n'

_KEYS = ("confidence", OVERALL, "required", "ignore", "forbidden", "classes")
_SHARE = re.compile(r"\s*(\d+(?:[.,]\d+)?|\.\d+)\s*(%?)\s*")


@dataclass(frozen=True)
class Limit:
    kind: str
    """`OVERALL`, `OMISSION` or `COMMISSION`."""
    class_name: str | None
    share: float


@dataclass(frozen=True)
class Contract:
    confidence: float
    limits: tuple[Limit, ...]
    required: frozenset[str]
    """The classes that it names, by a limit or in its list. `required_of` gives them all."""
    listed: frozenset[str] | None
    """Its `required` list. None if it has none, as opposed to an empty one."""
    ignored: frozenset[int]
    """Delivered codes whose points are left out."""
    ignores_withheld: bool
    """Withheld points are never tested. This allows any number of them."""
    forbidden: frozenset[int] = frozenset()
    """Codes that `audit` reports wherever they are delivered."""

    def required_of(self, used: Collection[str]) -> frozenset[str]:
        """The classes that may not be left unclassified, in a delivery that uses these.

        Only a list narrows them, so that a further limit never excuses a point.
        """
        return self.required | (frozenset(used) - {*CATCH_ALLS} if self.listed is None else set())


def read_contract(path: str | Path) -> str:
    return read_settings(path, "contract")


def parse_contract(text: str, scheme: Scheme, name: str | Path) -> Contract:
    """`name` is what messages call it."""
    try:
        return _parse(parse_toml(text), scheme)
    except ValueError as error:
        raise InputError(
            f'contract {name} is not TOML ({error}); write lines such as overall = "2%", '
            "with the quotes"
        ) from error
    except InputError as error:
        raise InputError(f"contract {name} is not valid: {error}") from error


def _parse(data: dict[str, Any], scheme: Scheme) -> Contract:
    data = _table(data, "it", _KEYS)
    confidence = _share(data.get("confidence", 0.95), "confidence")
    if confidence <= 0.5:
        raise InputError(f'confidence is {confidence:.0%}; give more than half, such as "95%"')
    limits = [Limit(OVERALL, None, _share(data[OVERALL], OVERALL))] if OVERALL in data else []
    limited: list[str] = []
    for key, value in _table(data.get("classes", {}), "classes").items():
        name = _class_name(key, scheme)
        if name in limited:
            raise InputError(f"it gives {name} twice (bands are one class); keep one of them")
        limited.append(name)
        for kind, share in _table(value, f"class {key!r}", (OMISSION, COMMISSION)).items():
            limits.append(Limit(kind, name, _share(share, f"{kind} of {name}")))
    if not limits:
        raise InputError('it sets no limit; add one, such as overall = "2%"')
    listed = frozenset(_class_name(key, scheme) for key in _list(data, "required"))
    required = listed.union(limited)
    ignored = [code for code in _list(data, "ignore") if str(code).lower() != "withheld"]
    for code in ignored:
        check_codes([code])
        if (name := scheme.class_name(code)) in required:
            raise InputError(f"it requires {name} and ignores its code {code}; drop one of the two")
    forbidden = _list(data, "forbidden")
    for code in forbidden:
        check_codes([code])
        if (name := scheme.class_name(code)) in required and all(
            other in forbidden for c in scheme.classes if c.name == name for other in c.codes
        ):
            raise InputError(f"it requires {name} and forbids its code {code}; drop one of the two")
    return Contract(
        confidence,
        tuple(limits),
        required,
        listed if "required" in data else None,
        frozenset(ignored),
        ignores_withheld=ignored != _list(data, "ignore"),
        forbidden=frozenset(forbidden),
    )


def _table(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    """With its keys in lower case."""
    if not isinstance(value, dict):
        example = '[classes.ground], then omission = "2%" or commission = "2%"'
        raise InputError(f"{where} must be a table, not {value!r}; write {example}")
    table = {}
    for written, item in value.items():
        key = written.strip().lower()
        if keys and key not in keys:
            raise InputError(f"{where} has {written!r}, which is not one of {', '.join(keys)}")
        if key in table:
            raise InputError(f"{where} has {key!r} twice; keep one of them")
        table[key] = item
    return table


def _list(data: dict[str, Any], key: str) -> list[Any]:
    value = data.get(key, [])
    return value if isinstance(value, list) else [value]


def _class_name(written: Any, scheme: Scheme) -> str:
    """By name or by code."""
    name = str(written).strip().lower()
    with suppress(ValueError):
        name = scheme.class_name(int(name))
    for spelling in (name, re.sub("[_-]", " ", name)):
        if spelling in scheme.names:
            return spelling
    raise InputError(
        f"{written!r} is no class of the scheme, which has {', '.join(scheme.names)}; "
        "use one of them, or audit with another --scheme"
    )


def _share(value: Any, what: str) -> float:
    if type(value) is float:
        share, is_percent = value, False
    elif match := _SHARE.fullmatch(str(value)):
        is_percent = bool(match[2])
        # Decimal, so that "0.7%" is exactly what 0.007 is.
        share = float(Decimal(match[1].replace(",", ".")) / (100 if is_percent else 1))
    else:
        raise InputError(f'{what} is {value!r}; write a share such as "2%" or 0.02')
    # A bare 0.5 is far likelier to mean 0.5% than a limit of a half.
    if not is_percent and (1 if what == "confidence" else 0.25) <= share < 100:
        meanings = f'"{share:g}%"' + (f' or "{100 * share:g}%"' if share < 1 else "")
        raise InputError(f"{what} = {value} is ambiguous; write {meanings}, with the quotes")
    if not 0 < share < 1:
        raise InputError(
            f"{what} is {value!r}, which no sample can show; give more than 0% and less than 100%"
        )
    return share
