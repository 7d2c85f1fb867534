"""Which files hold map layers."""

from pathlib import Path

LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json")
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")


def layer_files(path: Path) -> list[Path]:
    """The parts of a Shapefile that exist, in any case; or any other file by itself."""
    if path.suffix.lower() != ".shp":
        return [path]
    return [
        part
        for part in path.parent.iterdir()
        if part.stem == path.stem and part.suffix.lower() in SHAPEFILE_PARTS
    ]
