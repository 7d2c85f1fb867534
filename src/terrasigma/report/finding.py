"""A place to check, as the pages and the GeoPackage show it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Neighbouring points that seem to share one mistake."""

    rank: int
    """1 for the greatest expected harm in the delivery."""
    tile: str
    """The name of the file that holds the point at `x`, `y` and `z`."""
    reason: str
    delivered: int
    """The commonest code among its points, as `suggested` is among their suggestions."""
    delivered_name: str
    suggested: int
    suggested_name: str
    points: int
    probability: float
    """The mean `label_error` of its points."""
    harm: float
    """What is expected to be at stake: `probability`, times its size and the mistake's gravity."""
    x: float
    """With `y` and `z`, one of its points near its middle, in the file's coordinates."""
    y: float
    z: float
    length: float
    """In metres, as are `width` and `height`."""
    width: float
    height: float
    bearing: float
    """Of its length, in degrees clockwise from grid north, from 0 to 180."""
    outline: tuple[tuple[float, float], ...]
    """A convex ring, anticlockwise and not closed, in the file's coordinates."""
    other_tiles: tuple[str, ...] = ()
    """Those that hold more of its points, or copies of them in a buffer."""
