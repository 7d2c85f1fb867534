"""What a class of the user's own naming is, to the commands that measure things."""

import re

_WORDS = {
    "building": r"^(buildings?|facades?|roofs?)$",
    "vegetation": r"vegetation|\btrees?$",
    "tower": r"\b(tower|pole|pylon|mast)s?$",
    "wire": r"\b(wire|conductor|cable)s?$",
    "ground": r"^(ground|terrain|water|road|rail)$",
    "noise": r"noise",
}


def usual_name(name: str) -> str:
    """As the built-in model names it."""
    matches = (usual for usual, words in _WORDS.items() if re.search(words, name.lower()))
    return next(matches, "other")
