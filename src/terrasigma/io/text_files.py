"""Tables and settings that are small enough to read whole."""

import re
import tomllib
from pathlib import Path
from typing import Any

from terrasigma.errors import InputError
from terrasigma.io.decoding import decode_text
from terrasigma.io.las_header import Limit, check_limit
from terrasigma.io.locations import Location

_LARGEST_SETTINGS = Limit(1 << 20, "bytes", "give a TOML file")
# What a word processor, or a mail program, makes of quotes and spaces.
_TYPOGRAPHY = str.maketrans("“”„\xa0\u202f", '"""  ')


def read_text(path: Location, name: str, largest: Limit) -> str:
    """`name` is what messages call it. An OSError is left to the caller."""
    with path.open("rb") as file:
        data = file.read(largest.most + 1)
        is_long = len(data) > largest.most
        check_limit(name, file.seek(0, 2) if is_long else 0, largest)
    if "\0" in (text := decode_text(data)):
        raise InputError(f"{name} is not text; save it as CSV or plain text")
    return text


def read_settings(path: str | Path, role: str, remedy: str = _LARGEST_SETTINGS.remedy) -> str:
    try:
        return read_text(Path(path), f"{role} {path}", _LARGEST_SETTINGS)
    except OSError as error:
        raise InputError(f"{role} {path} cannot be read ({error.strerror}); {remedy}") from error


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, with the line that is wrong."""
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    except tomllib.TOMLDecodeError as error:
        if (plain := text.translate(_TYPOGRAPHY)) != text:
            return parse_toml(plain)
        line = text.split("\n")[error.lineno - 1].strip()
        hint = ": write decimals with a point" * bool(re.search(r"= *\d+,\d", line))
        raise ValueError(f"{error.msg} on line {error.lineno}, {line[:60]!r}{hint}") from error
