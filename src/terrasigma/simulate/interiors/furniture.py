"""Pieces of furniture. Each is given its middle, and has its front across, to the left."""

import numpy as np

from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.interiors.room import Room

_FOUR = np.array([[-0.5, 0.5, 0.5, -0.5], [-0.5, -0.5, 0.5, 0.5]])


def clutter(room: Room, at: Frame, length: float, width: float, level: float) -> None:
    """Books, boxes, pots and bags on a surface."""
    for _ in range(room.rng.poisson(length * width * room.rng.choice([0, 2, 4, 9]))):
        long, wide, high = np.exp(room.rng.uniform(np.log(0.05), np.log(0.42), 3))
        along, across = room.rng.uniform(-0.5, 0.5, 2) * [length - long, width - wide]
        spot, kind = at.at(along, across, room.chance(0.5) * room.between(0, 3)), room.rng.random()
        if kind < 0.5:
            room.box(spot, long, wide, level, level + high)
        elif kind < 0.8:
            radii = np.array([room.between(0.5, 1), 1, room.between(0.4, 1.1), 0]) * wide / 2
            room.round(spot.origin, radii, level + high * np.array([0, 0.5, 1, 1]))
        else:
            room.cushion(spot, long + 0.08, wide + 0.08, level, level + high)


def legs(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    feet = at.point(length * _FOUR[0], width * _FOUR[1])
    room.rods(raised(feet, 0), raised(feet, top), room.between(0.01, 0.032))


def pedestal(room: Room, at: Frame, reach: float, top: float) -> None:
    hub, feet = raised(at.origin, 0.08), at.origin + reach * np.exp(0.4j * np.pi * np.arange(5))
    room.rods(hub, raised(feet, 0.04), 0.022)
    room.rods(hub, raised(at.origin, top), room.between(0.025, 0.06))


def chair(room: Room, at: Frame) -> None:
    side, seat, thick = room.between(0.38, 0.54), room.between(0.41, 0.52), room.between(0.02, 0.1)
    top, back = seat + room.between(0.3, 0.62), at.at(0, -side / 2)
    solid = room.cushion if thick > 0.065 else room.box
    solid(at, side, side, seat - thick, seat)
    if room.chance(0.35):
        pedestal(room, at, 0.3, seat - thick)
    else:
        legs(room, at, side - 0.05, side - 0.05, seat - thick)
    if room.chance(0.1):
        return
    posts = back.point(side * np.linspace(-0.45, 0.45, room.rng.choice([2, 2, 5])))
    room.rods(raised(posts, seat), raised(posts, top - 0.05), 0.014)
    bottom = seat + room.chance(0.65) * room.between(0.05, 0.25)
    if thick > 0.065:
        room.cushion(back, side, thick, bottom, top)
    else:
        room.box(back, side, thick, bottom, top, lean=-room.between(0, 0.1))
    if room.chance(0.3):
        for end in (-side / 2, side / 2):
            room.box(at.at(end), 0.05, 0.7 * side, seat + 0.18, seat + 0.21)


def table(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    under, kind = top - room.between(0.02, 0.07), room.rng.random()
    if kind < 0.15 and length < 1.6 * width:
        room.round(at.origin, np.array([0, 1, 1, 0]) * width / 2, [under, under, top, top])
        pedestal(room, at, width / 3, under)
        return clutter(room, at, 0.7 * width, 0.7 * width, top)
    room.box(at, length, width, under, top)
    if kind < 0.7:
        legs(room, at, length - room.between(0.06, 0.3), width - 0.1, under)
    else:
        for end in (-1, 1):
            thick = 0.42 if length > 1.1 and room.chance(0.3) else 0.03
            room.box(at.at(end * (length - thick) / 2), thick, width - 0.05, 0, under)
    clutter(room, at, length, width, top)


def dining_table(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    table(room, at, length, width, top)
    for edge, span in at.sides(length, width):
        for along in (np.arange(count := int(span / 0.62)) - (count - 1) / 2) * 0.62:
            seat = edge.at(along, room.between(-0.4, 0.12), room.rng.normal(0, 0.2))
            if room.chance(0.6):
                room.claim(edge.at(along, -0.35), 0.4, 0.4, 1)
                chair(room, seat)


def screen(room: Room, at: Frame, length: float, level: float) -> None:
    room.box(at, length, 0.05, level + 0.1, level + 0.1 + 0.6 * length, gloss=room.between(0, 1))
    room.box(at.at(0, -0.03), 0.1, 0.08, level, level + 0.2)


def desk(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    table(room, at, length, width, top)
    for _ in range(room.rng.integers(3)):
        spot = at.at(room.between(-0.3, 0.3) * length, -width / 4, room.rng.normal(0, 0.3))
        screen(room, spot, room.between(0.35, 0.65), top)
    if room.chance(0.25):
        room.box(at.at(0, -width / 2), length, 0.05, 0.1, room.between(top, 1.6))
    if room.chance(0.8):
        seat = at.at(room.rng.normal(0, 0.2), width / 2 + room.between(-0.1, 0.5), np.pi)
        chair(room, seat.at(0, 0, room.rng.normal(0, 0.5)))


def cupboard(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    gap = room.chance(0.3) * room.between(0.05, 0.25)
    room.box(at, length, width, gap, top)
    legs(room, at, length - 0.08, width - 0.08, gap + 0.01)
    if top < 0.9 and length > 0.9 and room.chance(0.3):
        screen(room, at, 0.8 * min(length, 1.5), top)
    clutter(room, at, length, width, top)


def counter(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    room.box(at.at(0, -0.05), length, width - 0.1, 0, 0.1)
    room.box(at.at(0, -0.015), length, width - 0.03, 0.1, top - 0.04)
    room.box(at, length, width, top - 0.04, top)
    clutter(room, at, length, width, top)


def kitchen(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    counter(room, at, length, width, top)
    if room.chance(0.75):
        hanging(room, at.at(0, -width / 2), length * min(room.between(0.5, 1.6), 1))


def hanging(room: Room, wall: Frame, length: float) -> None:
    depth, bottom = room.between(0.25, 0.4), room.between(1.3, 1.6)
    top = min(bottom + room.between(0.5, 1), room.height)
    if room.chance(0.75):
        room.box(wall.at(0, depth / 2), length, depth, bottom, top)
    else:
        shelves(room, wall.at(0, depth / 2), length, depth, bottom, top)


def shelves(room: Room, at: Frame, length: float, width: float, bottom: float, top: float) -> None:
    levels = np.linspace(bottom + 0.05, top, max(int((top - bottom) / room.between(0.3, 0.45)), 2))
    fullness = room.between(0.2, 1)
    for end in (-length / 2, length / 2):
        room.box(at.at(end), 0.025, width, bottom, top)
    if room.chance(0.6):
        room.box(at.at(0, -width / 2), length, 0.02, bottom, top)
    for level in levels:
        room.box(at, length, width, level - 0.025, level)
        for along in np.arange(0.12 - length / 2, length / 2 - 0.1, 0.22) if level < top else ():
            if room.chance(fullness):
                deep, high = width * room.between(0.5, 0.95), room.between(0.12, 0.29)
                room.box(at.at(along, (deep - width) / 2), 0.22, deep, level, level + high)


def bookcase(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    shelves(room, at, length, width, 0, top)


def sofa(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    seat, thick = room.between(0.38, 0.48), room.between(0.12, 0.28)
    solid, arm = room.cushion if room.chance(0.7) else room.box, room.between(0.5, 0.7)
    room.box(at, length - 0.05, width - 0.05, room.between(0, 0.15), seat - 0.12)
    solid(at, length, width, seat - 0.2, seat)
    solid(at.at(0, (thick - width) / 2), length, thick, 0.1, top)
    for end in (-1, 1) if room.chance(0.8) else ():
        solid(at.at(end * (length - thick) / 2), thick, width, 0.05, arm)
    for _ in range(room.rng.integers(3)):
        spot = at.at(room.between(-0.4, 0.4) * length, -0.1, room.rng.normal(0, 0.4))
        room.cushion(spot, 0.45, 0.2, seat, seat + 0.38)


def bed(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    room.box(at, length - 0.06, width - 0.06, room.between(0, 0.25), top - 0.15)
    room.box(at.at(0, 0.03 - width / 2), length, 0.06, 0, top + room.between(0, 0.7))
    along, across = np.meshgrid(*[np.linspace(-0.5, 0.5, 9)] * 2)
    heights = top + room.rng.normal(0, room.between(0, 0.03), along.shape)
    heights = np.pad(heights[1:-1, 1:-1], 1, constant_values=top - 0.25)
    along, across = (np.sin(np.pi * side) / 2 for side in (along, across))
    room.sheet(raised(at.point(along * length, across * width), heights))
    room.cushion(at.at(0, 0.3 - width / 2), 0.7 * length, 0.4, top - 0.03, top + 0.15)


def plant(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    room.round(at.origin, np.array([0.25, 0.35, 0]) * width, [0, 0.35, 0.35])
    room.rods(raised(at.origin, 0.3), raised(at.origin, top), 0.015)
    if room.chance(0.6):
        room.leaves(raised(at.origin, 0.75 * top), length)
    else:  # A lamp.
        room.round(at.origin, [width / 2, width / 4], [top - 0.25, top])


def heap(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    """A bin, a bag, a box, or a person."""
    if room.chance(0.3):
        room.round(at.origin, np.array([0.4, 0.5, 0]) * width, [0, top, top])
    else:
        (room.box if room.chance(0.5) else room.cushion)(at, length, width, 0, top)


def lone_chair(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    chair(room, at)


def stairs(room: Room, at: Frame, length: float, width: float, top: float) -> None:
    count, is_open = int(length / 0.27), room.chance(0.3)
    for step in range(count):
        level = 0.18 * (step + 1)
        room.box(
            at.at(0.27 * (step + 0.5 - count / 2)), 0.27, width, is_open * (level - 0.05), level
        )
    ends = at.point(np.array([-0.135, 0.135]) * count, width / 2)
    rail = raised(ends, np.array([1, 1 + 0.18 * count]))
    room.rods(rail[0], rail[1], 0.025)
