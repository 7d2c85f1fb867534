"""Camera poses in text files: matrices, or TUM's times, positions and quaternions."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.decoding import decode_text
from terrasigma.io.las import input_errors

LONGEST_GAP = 0.25
"""Seconds between two poses, beyond which tracking counts as lost."""
_NEAR_ENOUGH = 0.02
# How the C library of Windows prints what is not a number.
_NOT_A_NUMBER = re.compile(r"-?(1\.#\w+|nan\(\w+\))", re.IGNORECASE)


def read_rows(path: Path, width: int, meaning: str, n_numbers: int) -> list[list[str]]:
    """Lines of `width` words, the first `n_numbers` of them numbers. `#` begins a comment."""
    return _checked(path, _words(path), width, meaning, n_numbers)


def _checked(
    path: Path, rows: list[tuple[int, list[str]]], width: int, meaning: str, n_numbers: int
) -> list[list[str]]:
    for line, words in rows:
        if len(words) != width or not all(map(_is_number, words[:n_numbers])):
            found = " ".join(words)
            raise InputError(f"{path}, line {line}: expected {meaning}, not {found[:60]!r}")
    return [words for _, words in rows]


def read_matrices(path: Path) -> NDArray[np.float64]:
    """Row by row: 16 numbers a line, or the top 12, or four lines of 4. One nan is a lost pose."""
    lines = _words(path)
    lost = {line for line, words in lines if [word.lower() for word in words] == ["nan"]}
    first = next((len(words) for line, words in lines if line not in lost), 16)
    width = first if first in (4, 12) else 16
    blanks = [["nan"] * width] * (4 if width == 4 else 1)
    lines = [(line, own) for line, words in lines for own in (blanks if line in lost else [words])]
    rows = _checked(path, lines, width, f"{width} numbers of a camera-to-world matrix", width)
    numbers = np.array(rows, np.float64).reshape(-1, width)
    if width == 12:
        numbers = np.column_stack([numbers, np.tile([0, 0, 0, 1], (len(rows), 1))])
    if numbers.size % 16:
        raise InputError(f"{path} ends in the middle of a matrix; export it again")
    return numbers.reshape(-1, 4, 4)


def poses_at(path: Path, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Interpolate a TUM trajectory. Times that it does not cover get NaN."""
    from scipy.spatial.transform import Rotation

    rows = np.array(read_rows(path, 8, "time tx ty tz qx qy qz qw", 8), np.float64).reshape(-1, 8)
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 0.05]
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    poses = np.full((len(times), 4, 4), np.nan)
    if not len(rows):
        return poses
    later = rows[:, 0].searchsorted(times)
    before, after = rows[(later - 1).clip(min=0)], rows[later.clip(max=len(rows) - 1)]
    gap = after[:, 0] - before[:, 0]
    share = np.nan_to_num((times - before[:, 0]) / gap.clip(1e-9)).clip(0, 1)[:, None]
    is_bridged = (gap > 0) & (gap <= LONGEST_GAP)
    share = np.where(is_bridged[:, None], share, share.round())
    nearest = np.minimum(np.abs(times - before[:, 0]), np.abs(times - after[:, 0]))
    start, end = Rotation.from_quat(before[:, 4:]), Rotation.from_quat(after[:, 4:])
    turn = Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())
    poses[:, :3, :3], poses[:, 3] = (start * turn).as_matrix(), (0, 0, 0, 1)
    poses[:, :3, 3] = (1 - share) * before[:, 1:4] + share * after[:, 1:4]
    poses[~(is_bridged | (nearest <= _NEAR_ENOUGH))] = np.nan
    return poses


def is_rigid(poses: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each matrix only turns and moves."""
    is_finite = (np.abs(poses) < 1e9).all(axis=(1, 2))
    poses = np.where(is_finite[:, None, None], poses, 0)
    turns = poses[:, :3, :3]
    is_square = np.abs(turns @ turns.mT - np.eye(3)).max(axis=(1, 2)) < 0.02
    is_affine = np.abs(poses[:, 3] - [0, 0, 0, 1]).max(axis=1) < 1e-3
    return is_square & is_affine & (np.linalg.det(turns) > 0)


def _words(path: Path) -> list[tuple[int, list[str]]]:
    with input_errors(path):
        data = path.read_bytes()
    lines = decode_text(data).splitlines()
    kept = (_NOT_A_NUMBER.sub("nan", line).partition("#")[0] for line in lines)
    rows = enumerate((re.findall(r'[^\s,;"]+', line) for line in kept), 1)
    return [(line, words) for line, words in rows if words]


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
