"""The blind sample and its judgements: a file apart, so that no other verdict can enter it."""

from dataclasses import dataclass

SAMPLE = "sample.sqlite"


@dataclass(frozen=True)
class SamplePoint:
    tile_sha256: str
    row: int
    """Its place in the tile, from 0."""
