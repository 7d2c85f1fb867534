"""How grave a mistake is, and how to say what it is."""

from collections.abc import Collection

# Against a cubic metre of mistaken vegetation. Clearances hang on wires and towers, and every
# terrain product on the ground, which one stray point can spike.
_GRAVITY = {
    "wire": 10,
    "tower": 10,
    "noise": 5,
    "ground": 3,
    "building": 3,
    "bridge": 3,
    "water": 2,
}
_CLUTTER, _CLUTTER_GRAVITY = {"other", "vegetation"}, 0.5
_REQUIRED_GRAVITY = 2
_COUNTABLE = {"building", "wire", "tower", "bridge", "car", "truck", "fence"}
_LOOKS = {"other": "a vehicle or other object"}


def gravity(delivered: str, looks: str, required: Collection[str]) -> float:
    # A good point that was marked as noise spikes nothing.
    pair = {delivered, looks} - ({delivered} & {"noise"})
    base = _CLUTTER_GRAVITY if pair == _CLUTTER else max(_GRAVITY.get(name, 1) for name in pair)
    return base * (_REQUIRED_GRAVITY if pair.intersection(required) else 1)


def reason(
    delivered: str, looks: str, length: float, width: float, height: float, scattered: int
) -> str:
    """`scattered` is the number of points, if they are not one object."""
    thing = _LOOKS.get(looks, f"a {looks}" if looks in _COUNTABLE else looks)
    if scattered > 1:
        return f"labelled {delivered}; {scattered:,} scattered points look like {thing}"
    if scattered:
        return f"labelled {delivered}; one point looks like {thing}"
    width, length = sorted((width, length))
    if height > (0.5 if looks == "tower" else 1.5) * length:
        size = f"{_metres(height)} tall"
    elif looks == "wire" or length > 6 * width:
        size = f"{_metres(length)} long"
    else:
        size = f"{_metres(length).removesuffix(' m')} by {_metres(width)}"
    return f"labelled {delivered}; looks like {thing}, {size}"


def _metres(value: float) -> str:
    return f"{value:,.0f} m" if value >= 2 else f"{max(value, 0.1):.1f} m"
