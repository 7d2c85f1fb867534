"""The review page: its files, and the form in which arrays travel to it."""

import json
import math
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from numpy.typing import NDArray

from terrasigma.report.colours import CONFIDENCE, class_colours
from terrasigma.report.maps import by_code
from terrasigma.report.page import render
from terrasigma.shell import quoted

LABEL_ERROR_RAMP = replace(
    CONFIDENCE, top=1, labels={0: "0", 0.05: "5%", 0.25: "25%", 0.5: "50%", 1: "100%"}
)
_COMMAND_KEYS = "cdfhilpuvxz"
_ALIGNMENT = 8


@dataclass(frozen=True)
class ReviewFacts:
    """What both modes are told. The blind one is among them, so nothing here tells of a point."""

    folder: str
    reviewer: str
    classes: Mapping[str, Sequence[int]]
    """The codes of each class that a point may be given."""
    code_names: Mapping[int, str]
    tiles: Mapping[str, Sequence[float]]
    """The bounds of each, by name."""
    can_be_sampled: bool = True


def review_pages(facts: ReviewFacts) -> dict[str, tuple[str, bytes]]:
    """The media type and content at each path."""
    # The usual colour of wires goes to "wire" before "shield wire".
    colours = class_colours(dict(sorted(facts.code_names.items(), key=lambda item: len(item[1]))))
    keys = class_keys(facts.classes)
    setup = {
        "folder": quoted(facts.folder),
        "can_be_sampled": facts.can_be_sampled,
        "classes": [
            {"name": name, "codes": codes, "keys": keys[name], "colour": colours[_usual(codes)]}
            for name, codes in facts.classes.items()
        ],
        "code_names": facts.code_names,
        "code_colours": by_code(colours),
        "label_error": {"colours": LABEL_ERROR_RAMP.colours, "ticks": LABEL_ERROR_RAMP.ticks},
        "tiles": [[name, box] for name, box in facts.tiles.items() if math.isfinite(sum(box))],
    }
    pages = {
        path: ("text/html", render("review.html", facts=facts, setup=setup, mode=mode).encode())
        for path, mode in (("", "findings"), ("sample", "sample"))
    }
    package = files("terrasigma.report")
    for name in ("style.css", "review.css"):
        pages[name] = "text/css", (package / "templates" / name).read_bytes()
    for script in (package / "scripts").iterdir():
        pages[script.name] = "text/javascript", script.read_bytes()
    return {path: (f"{kind}; charset=utf-8", body) for path, (kind, body) in pages.items()}


def _usual(codes: Sequence[int]) -> int:
    """The code that stands for its class: 5 for vegetation, and 7 for noise."""
    return max((code for code in codes if code < 10), default=codes[0])


def class_keys(classes: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """A class's keys are its codes from 1 to 9, or else a letter, of its name if one is free."""
    keys = {name: "".join(str(c) for c in codes if 0 < c < 10) for name, codes in classes.items()}
    free = [letter for letter in string.ascii_lowercase + "0" if letter not in _COMMAND_KEYS]
    # Every class has its chance of its own initial before any takes another letter.
    for choices in (lambda name: name[:1], lambda name: name, lambda _: free):
        for name in keys:
            if not keys[name] and (key := next((k for k in choices(name) if k in free), None)):
                keys[name] = key
                free.remove(key)
    return keys


def pack(header: Mapping[str, object], arrays: Mapping[str, NDArray]) -> bytes:
    """A JSON header after its length in 8 bytes, and then the arrays, each aligned to 8 bytes."""
    layout = [[name, array.dtype.name, array.size] for name, array in arrays.items()]
    text = json.dumps({**header, "arrays": layout}).encode()
    parts = len(text).to_bytes(8, "little"), text, *(array.tobytes() for array in arrays.values())
    return b"".join(part + bytes(-len(part) % _ALIGNMENT) for part in parts)
