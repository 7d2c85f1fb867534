"""Simulated street photos with exact depth and labels, and the errors of a depth network."""

from terrasigma.simulate.photos.depth_errors import like_a_network
from terrasigma.simulate.photos.street import Street
from terrasigma.simulate.photos.view import View, photograph

__all__ = ["Street", "View", "like_a_network", "photograph"]
