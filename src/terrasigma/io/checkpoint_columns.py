"""What surveyors call the columns of a checkpoint file, their units and their kinds of cover."""

import re
from dataclasses import dataclass

from terrasigma.io.crs import DEGREE, FOOT, US_FOOT, Unit, unit_named
from terrasigma.io.foreign.names import AXES, meanings

NVA, VVA = "NVA", "VVA"
ANY_FOOT = Unit("feet", FOOT.size)
"""A header's plain "ft" is written for either foot."""

_MEASURED = (
    r"measured|meas|lidar|laser|las|cloud|data|dataset|map|mapped|observed|obs|test|model|dem|dtm"
    r"|tin"
)
_SURVEYED = (
    r"survey|surveyed|known|control|ref|reference|true|truth|field|gps|gnss|rtk|check|checkpoint|cp"
    r"|gcp|ground|grid|local|utm\w*|zone|\d+[ns]?|spcs?|state|plane|na[vd]d?\d*|wgs\d*|etrs\d*|in"
    r"|geoid\d+\w?|ortho|orthometric|msl|ahd|nap|value|position|coord(inate)?s?"
)
# Even in brackets, these make a column something other than the plain coordinate.
_QUALIFIERS = r"ellip\w*|hae|sd|std\w*|rmse?|sigma|err(or)?|residual|diff(erence)?|delta"
_UNIT = (
    r"[cm]?m|(centi|milli)?met(er|re)s?|(us|s|i|intl?)?(ft|feet|foot)(us)?|us|u|s|intl?"
    r"|international|deg(rees)?"
)
_MORE_AXES = (
    ("x", "eastings|ost|ostwert|rechts|este?"),
    ("y", "northings|nord|nordwert|hoch|norte"),
    ("z", "ele?|elv|elevations|hg?t|rl|(reduced)?level|cota|hoogte|hauteur"),
    ("z", r"navd\d*|ortho(metric)?"),
    ("z", r"(z|h|height|elevation)?(ellip\w*|hae)"),
)
# The earlier is taken where a file has two.
_OTHERS = {
    "name": r"(check|control|survey)?(point|pt|pnt|cp|gcp|station|punkt)?"
    r"(id|name|no|nr|num|number|nummer|label)?|p",
    "cover": r"\w*(type|cover|nva|vva|veg|categor|class|desc|code|remark|note|comment)\w*|d",
}
# From the start of a word: a street is no tree, and an orchard is not hard.
_OPEN = (
    r"\b(bare|open|urban|paved|pavement|asphalt|concrete|gravel|road|street"
    r"|hard(\b|surf)|(short|low|mown) ?grass)"
)
_VEGETATED = (
    r"\b(veg|forest|(hard|soft)?wood(s|ed|land)?\b|tree|brush|shrub|scrub|orchard|crop|weeds"
    r"|(tall|high|long) ?(grass|weed))"
)
_NOT_VEGETATED = r"\b(non|un|not|no) ?veg\w*"
_NEARBY = r"\b(near|by|next to|beside|along|off)\b.*"
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "0"), False)


@dataclass(frozen=True)
class Columns:
    """Places in a row."""

    axes: tuple[int, ...]
    measured: dict[str, int]
    """By axis: where the same point was found in the cloud."""
    name: int | None
    covers: tuple[int, ...]
    """Any that may say whether a checkpoint is vegetated, the likeliest first."""


def find_axes(header: list[str], measured: bool = False) -> dict[str, int]:
    cores = _cores(header, measured)
    # Beside an easting and a northing, X, Y and Z are geocentric or degrees.
    if {"easting", "northing"} <= {*cores}:
        others = {"x", "y", "z"} if {"elevation", "elev"} & {*cores} else {"x", "y"}
        cores = ["" if core in others else core for core in cores]
    found = {axis: cores.index(core) for axis, core in meanings(cores).items() if axis in AXES}
    for axis, pattern in _MORE_AXES:
        if places := [at for at, core in enumerate(cores) if re.fullmatch(pattern, core)]:
            found.setdefault(axis, places[0])
    return found


def rivals(header: list[str]) -> tuple[str, str] | None:
    """Two headings that say the same of one axis."""
    cores = _cores(header, measured=False)
    for at in find_axes(header).values():
        for other in range(at + 1, len(header)):
            units = {unit_in(header[at]), unit_in(header[other])} - {None}
            if cores[other] == cores[at] and len(units) < 2:
                return header[at], header[other]
    return None


def _cores(header: list[str], measured: bool) -> list[str]:
    """Each heading without its unit, datum or source; empty if it is of the other source."""
    cores = []
    for words in map(_words, header):
        own = "".join(w for w in words if not re.fullmatch(f"{_MEASURED}|{_SURVEYED}|{_UNIT}", w))
        own = re.sub(r"^[xyzenh]?(easting|northing|elevation)[xyzenh]?$", r"\1", own)
        is_wanted = any(re.fullmatch(_MEASURED, word) for word in words) == measured
        cores.append((own or "".join(words) * (len(words) == 1)) * is_wanted)
    return cores


def named_columns(header: list[str]) -> Columns:
    axes, measured = find_axes(header), find_axes(header, measured=True)
    letters = {
        at: re.sub(r"[\W_]", "", name.lower())
        for at, name in enumerate(header)
        if at not in (*axes.values(), *measured.values())
    }
    names, covers = (
        [at for at, word in letters.items() if re.fullmatch(pattern, word)]
        for pattern in _OTHERS.values()
    )
    covers.sort(key=lambda at: not re.search("type|cover|va", letters[at]))
    name = min(names, key=lambda at: not letters[at], default=0 if 0 in letters else None)
    return Columns(tuple(axes[axis] for axis in AXES), measured, name, tuple(covers))


def _parted(text: str) -> str:
    text = re.sub(r"(?i)(lidar|measured)", lambda word: f" {word[0].lower()} ", text)
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()


def unit_in(heading: str) -> Unit | None:
    words = _words(heading)
    if any(re.fullmatch(r"lat(itude)?|lon(g|gitude)?|lng|deg(rees)?", word) for word in words):
        return DEGREE
    units = [word for word in words if re.fullmatch(_UNIT, word)]
    if not any(re.search("ft|feet|foot", word) for word in units):
        return next(filter(None, map(unit_named, units)), None)
    if any(re.fullmatch("us.*|s|sft|ftus|f..tus", word) for word in units) or re.search(
        r"(?i)survey[ _]f(ee|oo)?t", heading
    ):
        return US_FOOT
    return FOOT if any(word.startswith("i") for word in units) else ANY_FOOT


def cover_in(text: str, is_name: bool = False) -> str | None:
    """None if it says both. A name counts only if it holds NVA or VVA, as Greenvale does not."""
    text = re.sub(r"[\W_]+", " ", _parted(text))
    found = {word.upper() for word in re.findall(r"\b[nv]va|[nv]va(?![a-z])", text)}
    if not found and not is_name:
        text = re.sub(_NOT_VEGETATED, "bare", re.sub(_NEARBY, "", text))
        found = {cover for cover, p in ((NVA, _OPEN), (VVA, _VEGETATED)) if re.search(p, text)}
    return found.pop() if len(found) == 1 else None


def cover_headed(line: str) -> str | None:
    """Of the rows under a title or subheading, where a Forest Road is only a place."""
    words = re.findall(r"(?:non|un)?[ -]?vegetated", line.lower())
    return cover_in(line, is_name=True) or cover_in(" ".join(words))


def units_in_titles(lines: list[str]) -> tuple[Unit | None, Unit | None]:
    """Across and up, from lines such as "Units: US survey feet"."""
    across = up = None
    for line in lines:
        if said := re.fullmatch(r"\W*(?:(horizontal|vertical) )?units?\W+(.*?)\W*", line.lower()):
            unit = ANY_FOOT if said[2] in ("ft", "feet", "foot") else unit_named(said[2])
            across = across if said[1] == "vertical" else unit
            up = up if said[1] == "horizontal" or unit == DEGREE else unit
    return across, up


def cover_answered(heading: str, text: str) -> str | None:
    """Under a heading such as "Vegetated", a yes or a no."""
    asked, answer = cover_in(heading), _ANSWERS.get(text.lower())
    if not asked or answer is None or re.search("(?i)nva.*vva|vva.*nva|type|class|code", heading):
        return None
    return VVA if answer == (asked == VVA) else NVA


def _words(heading: str) -> list[str]:
    """Of what is in brackets, only units, qualifiers and words for "measured" count."""
    heading = _parted(heading)
    outside, inside = (
        re.findall(r"[^\W_]+", part) for part in (*re.split(r"[(\[]", heading, maxsplit=1), "")[:2]
    )
    return outside + [w for w in inside if re.fullmatch(f"{_MEASURED}|{_UNIT}|{_QUALIFIERS}", w)]
