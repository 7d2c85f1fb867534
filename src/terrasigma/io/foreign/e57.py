"""E57 scans, through pye57's bindings of libE57Format, put in one frame by their poses."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import convert_spherical_to_cartesian, get_fields, get_node
from scipy.spatial.transform import Rotation

from terrasigma.errors import InputError
from terrasigma.io.foreign.cloud import Cloud, rows_per_chunk
from terrasigma.io.foreign.names import AXES
from terrasigma.io.las_header import MOST_FIELDS, MOST_POINTS, check_limit, damaged, wrong_count

_FRAMES = {
    "cartesian": ("cartesianX", "cartesianY", "cartesianZ"),
    "spherical": ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
}
_COLOURS = ("colorRed", "colorGreen", "colorBlue")
_WHITES = (1, 255, 65_535)
_INVALID_FLAGS = {
    "isIntensityInvalid": ("intensity",),
    "isColorInvalid": _COLOURS,
    "isTimeStampInvalid": ("timeStamp",),
}
_NUMBERS = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
_SCAN_NUMBER, _RETURN_NUMBER = "point_source_id", "return_number"


@contextmanager
def read(source: Path, name: str) -> Iterator[Cloud]:
    source.open("rb").close()  # The library reports a missing file as it does a damaged one.
    try:
        with closing(libe57.ImageFile(str(source), "r")) as file:
            root = file.root()
            scans = [_Scan(file, node, name) for node in root["data3D"]]
            check_limit(name, sum(scan.count for scan in scans), MOST_POINTS)
            types: dict[str, str] = dict.fromkeys(AXES, "f8")
            for scan in scans:
                for column, code in scan.columns.items():
                    types[column] = code if types.get(column, code) == code else "f8"
            # Only a float can say that a scan lacks a field.
            lacking = {column for scan in scans for column in types.keys() - scan.columns.keys()}
            types |= dict.fromkeys(lacking - set(_COLOURS), "f8")
            notes = []
            if len(scans) > 1:
                types[_SCAN_NUMBER] = "u4"
                notes.append(f"its {len(scans):,} scans are merged, and numbered in {_SCAN_NUMBER}")
            dtype = np.dtype(list(types.items()))
            chunks = (rows for n, scan in enumerate(scans, 1) for rows in scan.chunks(dtype, n))
            # A reader that outlived its file would end the process.
            with closing(chunks):
                yield Cloud(dtype, chunks, _value(root, "coordinateMetadata", "").strip(), notes)
    except libe57.E57Exception as error:
        finding = str(error).strip().partition("\n")[0]
        raise damaged(name, f"it cannot be read as E57 ({finding})") from error


class _Scan:
    def __init__(self, file: Any, node: Any, name: str) -> None:
        self._file, self._node, self._name = file, node, name
        self.count = node["points"].childCount()
        self._fields = dict(_numbers(libe57.StructureNode(node["points"].prototype())))
        check_limit(name, len(self._fields), MOST_FIELDS)
        frames = [frame for frame, axes in _FRAMES.items() if set(axes) <= set(self._fields)]
        if not frames:
            raise InputError(f"{name} has a scan without coordinates; export it with x, y and z")
        self._frame = frames[0]
        spent = (*_FRAMES, *_INVALID_FLAGS)
        self.columns = {
            _RETURN_NUMBER if path == "returnIndex" else path: _type(path, field)
            for path, field in self._fields.items()
            if not path.startswith(spent)
        }

    def chunks(self, dtype: np.dtype, number: int) -> Iterator[np.ndarray]:
        if not self.count:
            return
        size = min(rows_per_chunk(dtype), self.count)
        arrays = {path: np.empty(size) for path in self._fields}
        buffers = libe57.VectorSourceDestBuffer()
        for path, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(self._file, path, array, size, True, True))
        held = 0
        with closing(self._node["points"].reader(buffers)) as reader:
            while count := reader.read():
                held += count
                yield self._rows({path: a[:count] for path, a in arrays.items()}, dtype, number)
        if held < self.count:
            raise wrong_count(self._name, self.count, held)

    def _rows(self, values: dict[str, np.ndarray], dtype: np.dtype, number: int) -> np.ndarray:
        xyz = np.column_stack([values[axis] for axis in _FRAMES[self._frame]])
        with np.errstate(invalid="ignore"):
            if self._frame == "spherical":
                xyz = convert_spherical_to_cartesian(xyz)
            xyz = self._posed(xyz)
        if (state := values.get(f"{self._frame}InvalidState")) is not None:
            xyz[state != 0] = np.nan
        values |= dict(zip(AXES, xyz.T, strict=True))
        for flag, paths in _INVALID_FLAGS.items():
            for path in paths if flag in values else ():
                if path in values:
                    values[path] = np.where(values[flag], np.nan, values[path])
        for colour in values.keys() & _COLOURS:
            values[colour] = np.rint(
                (values[colour] / self._white(colour)).clip(0, 1) * _WHITES[-1]
            )
        if "returnIndex" in values:
            values[_RETURN_NUMBER] = values["returnIndex"] + 1
        if "timeStamp" in values:
            start = _value(self._node, "acquisitionStart/dateTimeValue", 0)
            values["timeStamp"] = values["timeStamp"] + start
        rows = np.empty(len(xyz), dtype)
        for column in dtype.names or ():
            found = values.get(column, number if column == _SCAN_NUMBER else np.nan)
            rows[column] = found if dtype[column].kind == "f" else np.nan_to_num(found)
        return rows

    def _white(self, colour: str) -> int:
        """Scans of one file may give colours as fractions, in 8 bits or in 16."""
        field = self._fields[colour]
        most = field.maximum() if isinstance(field, libe57.IntegerNode) else 1
        most = _value(self._node, f"colorLimits/{colour}Maximum", most)
        return next((white for white in _WHITES if most <= white), _WHITES[-1])

    def _posed(self, xyz: np.ndarray) -> np.ndarray:
        # By name, because writers differ in the order of a pose's parts.
        turn = [_value(self._node, f"pose/rotation/{part}", 0) for part in "xyzw"]
        shift = [_value(self._node, f"pose/translation/{axis}", 0) for axis in AXES]
        if not np.isfinite([*turn, *shift]).all():
            raise damaged(self._name, "the pose of a scan is not a number")
        return (Rotation.from_quat(turn).apply(xyz) if any(turn[:3]) else xyz) + shift


def _value(node: Any, path: str, default: Any) -> Any:
    for part in path.split("/"):
        if not node.isDefined(part):
            return default
        node = node[part]
    return node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()


def _numbers(structure: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The path and node of each numeric field of a record."""
    for name in get_fields(structure):
        node = get_node(structure, name)
        if isinstance(node, libe57.StructureNode):
            yield from _numbers(node, f"{prefix}{name}/")
        elif isinstance(node, _NUMBERS):
            yield prefix + name, node


def _type(path: str, field: Any) -> str:
    if path in _COLOURS:
        return "u2"
    if isinstance(field, libe57.IntegerNode):
        return "i4" if max(-field.minimum(), field.maximum()) < 2**31 else "i8"
    is_single = isinstance(field, libe57.FloatNode) and field.precision() == libe57.E57_SINGLE
    return "f4" if is_single and path != "timeStamp" else "f8"
