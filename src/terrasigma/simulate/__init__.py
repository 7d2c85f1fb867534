"""Simulated lidar surveys with exact labels."""

from terrasigma.simulate.landscapes import LANDSCAPES
from terrasigma.simulate.survey import Survey, simulate_survey

__all__ = ["LANDSCAPES", "Survey", "simulate_survey"]
