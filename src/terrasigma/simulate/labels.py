"""The ASPRS codes that scenes are labelled with."""

OTHER = 1
GROUND = 2
LOW_VEGETATION = 3
VEGETATION = 5  # Every plant, until its returns are split by height.
BUILDING = 6
LOW_NOISE = 7
WATER = 9
WIRE = 14
POLE = 15
BRIDGE = 17
HIGH_NOISE = 18
