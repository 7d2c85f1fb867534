"""Kitchens, offices, living rooms, bedrooms and halls: their shells, and what stands in them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.interiors import furniture
from terrasigma.simulate.interiors.room import Room


class _Piece(NamedTuple):
    build: Callable[[Room, Frame, float, float, float], None]
    lengths: tuple[float, float]
    widths: tuple[float, float]
    tops: tuple[float, float]
    by_wall: float
    """The chance that it stands with its back to a wall."""
    liking: tuple[float, ...]
    """How common it is in a kitchen, an office, a living room, a bedroom and a hall."""


_PIECES = (
    _Piece(furniture.kitchen, (1.2, 4), (0.55, 0.68), (0.85, 0.95), 1, (6, 0.3, 0.2, 0, 0.2)),
    _Piece(furniture.counter, (1, 2.5), (0.6, 1), (0.85, 1.1), 0.3, (1, 0.2, 0.1, 0, 0.3)),
    _Piece(furniture.dining_table, (0.8, 2.6), (0.7, 1.2), (0.7, 0.78), 0.1, (2, 1.5, 1, 0.1, 1)),
    _Piece(furniture.desk, (1, 2.4), (0.6, 0.9), (0.7, 0.78), 0.7, (0.1, 6, 0.4, 1, 0.3)),
    _Piece(furniture.table, (0.4, 1.3), (0.4, 0.8), (0.35, 0.8), 0.4, (0.4, 0.7, 2, 1, 1)),
    _Piece(furniture.cupboard, (0.5, 1.8), (0.4, 0.7), (1.4, 2.2), 0.95, (2, 1.5, 0.7, 2, 1)),
    _Piece(furniture.cupboard, (0.4, 2), (0.35, 0.65), (0.45, 1.3), 0.8, (1, 2, 2, 3, 1)),
    _Piece(furniture.bookcase, (0.6, 2.2), (0.25, 0.5), (0.8, 2.2), 0.9, (0.5, 2, 2, 1, 1)),
    _Piece(furniture.sofa, (0.75, 2.6), (0.75, 1), (0.7, 1), 0.6, (0.1, 0.5, 4, 0.5, 1)),
    _Piece(furniture.bed, (0.9, 1.9), (1.9, 2.1), (0.42, 0.65), 1, (0, 0, 0.1, 3, 0)),
    _Piece(furniture.plant, (0.3, 0.6), (0.3, 0.5), (0.7, 1.8), 0.7, (0.3, 0.6, 1.2, 0.7, 1)),
    _Piece(furniture.heap, (0.25, 0.7), (0.25, 0.5), (0.2, 1), 0.6, (1.5, 2, 1, 2, 2)),
    _Piece(furniture.heap, (0.4, 0.55), (0.28, 0.4), (1.2, 1.8), 0.3, (0.1, 0.2, 0.1, 0.1, 0.3)),
    _Piece(furniture.lone_chair, (0.5, 0.6), (0.5, 0.6), (1, 1), 0.4, (0.7, 1.5, 1, 1, 1)),
    _Piece(furniture.stairs, (1.2, 3.4), (0.8, 1.3), (3, 3), 0.9, (0.03, 0.03, 0.2, 0, 1)),
)


def furnished_room(rng: np.random.Generator) -> Room:
    use = rng.choice(5, p=[0.24, 0.27, 0.22, 0.15, 0.12])
    length, width = np.exp(rng.uniform(np.log([3.2, 2.6]), np.log([9, 6.5])))
    room = Room(length, width, rng.uniform(2.3, 3.3), rng)
    middle = Frame(0j)
    for bottom in (-0.2, room.height):
        gloss = room.chance(0.3) * room.between(0, 0.7)
        room.box(middle, length + 4, width + 4, bottom, bottom + 0.2, gloss=gloss)
    walls = middle.sides(length, width)
    for wall, span in walls:
        _wall(room, wall, span)
    walls += _partitions(room, walls)
    liking = np.array([piece.liking[use] for piece in _PIECES])
    for _ in range(int(length * width * room.between(0.5, 1.8)) + 4):
        _place(room, _PIECES[rng.choice(len(_PIECES), p=liking / liking.sum())], walls)
    if room.chance(0.3):
        furniture.clutter(room, middle.at(*rng.uniform(-1, 1, 2)), 1.5, 1, 0)
    return room


def _wall(room: Room, wall: Frame, span: float) -> None:
    """With perhaps a door or a window, and things that hang on it."""
    thick = room.between(0.1, 0.3)
    core = wall.at(0, -thick / 2)
    if room.chance(0.5):
        is_door = room.chance(0.5)
        wide = room.between(0.75, 1.1 if is_door else min(2.5, span - 0.5))
        place = room.between(-0.5, 0.5) * (span - wide - 0.2)
        sill, lintel = 0 if is_door else room.between(0.4, 1.1), room.between(2, 2.25)
        for start, end in ((-span / 2 - thick, place - wide / 2), (place + wide / 2, span / 2)):
            room.box(core.at((start + end) / 2), end - start, thick, 0, room.height, gloss=0)
        room.box(core.at(place), wide, thick, lintel, room.height, gloss=0)
        _opening(room, wall.at(place), wide, thick, sill, lintel)
    else:
        room.box(core, span + 2 * thick, thick, 0, room.height, gloss=0)
    for _ in range(room.rng.poisson(span / 3)):
        spot, bottom = wall.at(room.between(-0.4, 0.4) * span), room.between(0.9, 1.6)
        if room.chance(0.2):
            furniture.hanging(room, spot, room.between(0.5, 1.5))
        elif room.chance(0.2):
            room.box(spot, room.between(0.5, 1.5), 0.25, 0.15, room.between(0.6, 0.9))
        else:
            depth, top = room.between(0.03, 0.15), bottom + room.between(0.3, 1)
            room.box(spot, room.between(0.3, 1.6), depth, bottom, top)


def _opening(room: Room, at: Frame, wide: float, thick: float, sill: float, lintel: float) -> None:
    if not sill:
        room.claim(at.at(0, 0.3), wide, 0.6, 0.01)
        hinge = at.at(-wide / 2, -0.04, room.chance(0.5) * room.between(0.3, 1.7))
        room.box(hinge.at(wide / 2), wide, 0.04, 0, lintel)
        room.box(at.at(0, -room.between(1.2, 2)), 5, 0.1, 0, room.height)
        return
    room.box(at.at(0, -thick / 2), wide, thick, 0, sill, gloss=0)
    room.box(at.at(0, -thick), wide, 0.02, sill, lintel, gloss=room.chance(0.7))
    room.box(at.at(0, -thick), 0.07, 0.1, sill, lintel)
    if room.chance(0.35):
        along = np.arange(-wide / 2 - 0.2, room.between(0, 1.2) * wide - wide / 2, 0.05)
        folds = at.point(along, 0.12 + 0.05 * np.sin(along * room.between(15, 40)))
        room.sheet(raised(folds[:, None], np.array([room.between(0.05, sill), lintel + 0.1])))


def _partitions(room: Room, walls: list[tuple[Frame, float]]) -> list[tuple[Frame, float]]:
    """Corners that are cut out, pillars, stub walls and beams. Gives their faces."""
    faces = []
    for _ in range(room.rng.poisson(0.9)):
        wall, span = walls[room.rng.integers(4)]
        long, deep = (
            (room.between(0.1, 0.2), room.between(0.5, 2))
            if room.chance(0.35)
            else room.rng.uniform(0.2, 0.4 * min(room.length, room.width), 2)
        )
        along = np.clip(room.between(-0.9, 0.9), -0.5, 0.5) * (span - long)
        is_free = room.chance(0.15)
        at = wall.at(along, deep / 2 + is_free, is_free * room.chance(0.5) * room.between(0, 3))
        if room.claim(at, long, deep, room.height):
            room.box(at, long, deep, 0, room.height, gloss=0)
            faces += [(f.at(0, 0, np.pi), side) for f, side in at.sides(long, deep) if side > 0.8]
    if room.chance(0.25):
        wall, span = walls[room.rng.integers(4)]
        beam = wall.at(0, room.chance(0.5) * room.between(0, 2))
        room.box(beam, span, room.between(0.2, 0.9), room.height - room.between(0.15, 0.4), 4)
    return faces


def _place(room: Room, piece: _Piece, walls: list[tuple[Frame, float]]) -> None:
    length, width, top = (room.between(*limits) for limits in piece[1:4])
    for _ in range(3):
        if room.chance(piece.by_wall):
            wall, span = walls[room.rng.integers(len(walls))]
            length = min(length, span)
            along = np.clip(room.between(-0.7, 0.7), -0.5, 0.5) * (span - length)
            at, clearance = (
                wall.at(along, width / 2 + room.chance(0.4) * room.between(0, 0.15)),
                0.0,
            )
        else:
            turn = room.between(0, 7) if room.chance(0.3) else room.rng.integers(4) * np.pi / 2
            at, clearance = Frame(complex(room.rng.choice(room.plan))).at(0, 0, turn), 0.5
        if room.claim(at, length + clearance, width + clearance, 0.01):
            local = at.local(room.plan)
            is_under = (abs(local.real) < length / 2 + 0.15) & (abs(local.imag) < width / 2 + 0.15)
            room.tallest[is_under & (room.tallest > 0)] = top
            return piece.build(room, at, length, width, top)
