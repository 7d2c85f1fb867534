"""Furnished rooms, and a noisy depth camera that walks through them."""

from terrasigma.simulate.interiors.depth_camera import film
from terrasigma.simulate.interiors.layouts import furnished_room

__all__ = ["film", "furnished_room"]
