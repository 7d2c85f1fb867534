"""A conductor's sag and lowest height, with their intervals."""

from dataclasses import replace
from math import hypot

import numpy as np

from terrasigma.lidar.corridors.bundles import RADIUS_METRES, Wire
from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.report.corridor_facts import Interval
from terrasigma.uncertainty.regression import HALF_WIDTH

# Insulators grow with the voltage, and so do spans.
_LONGEST_INSULATOR_METRES, _INSULATOR_SHARE, _CLAMP_METRES = 8.0, 0.04, 0.5
_LEAST_KINK = 0.03


def sag_and_height(wire: Wire, bundle: Bundle) -> tuple[Interval, Interval]:
    """Their errors are those of the fit, and of where the wire's ends are."""
    curve, ends = _between_clamps(wire.curve, bundle)
    stations = curve.stations(0.25)
    z, basis = curve.at(stations)[:, 2], curve.basis(stations)
    shares = np.linspace(0, 1, len(z))
    # An end is where two spans' curves cross, and taut ones cross at a fine angle.
    kink = max(curve.curvature * curve.length, _LEAST_KINK)
    slips = [np.sqrt(2) * np.hypot(*wire.error(basis[:, k])) / kink for k in (0, -1)]
    ends = np.hypot(ends, slips) * (ends > 0)

    depths = z[0] + shares * (z[-1] - z[0]) - z
    k, share = depths.argmax(), shares[depths.argmax()]
    of_fit = wire.error((1 - share) * basis[:, 0] + share * basis[:, -1] - basis[:, k])[1]
    # Sag grows as the square of the span.
    sag = _interval(depths[k], np.hypot(of_fit, 2 * depths[k] * np.hypot(*ends) / curve.length))

    k = z.argmin()
    slope = (z[-1] - z[-2] if k else z[1] - z[0]) / (stations[1] - stations[0])
    of_end = slope * ends[int(k > 0)] * (k in (0, len(z) - 1))
    return sag, _interval(z[k], hypot(wire.error(basis[:, k])[1], of_end, RADIUS_METRES))


def _between_clamps(curve: Catenary, bundle: Bundle) -> tuple[Catenary, Floats]:
    """With the error of each end. A wire that stops just short ends at a strain insulator."""
    spacing = curve.length / sum(len(wire.rows) for wire in bundle.wires)
    ends, errors = [curve.start, curve.end], np.zeros(2)
    longest = min(_LONGEST_INSULATOR_METRES, _INSULATOR_SHARE * curve.length)
    for k, (held, short) in enumerate(zip(bundle.attachments, bundle.shortfalls, strict=True)):
        errors[k] = held.error if held else 0
        if held and _CLAMP_METRES < short < longest:
            # Unless it stops well short, its last metres may only have had no returns.
            is_sure = short > 1 + 4 * spacing
            ends[k] += (short - spacing if is_sure else short / 2) * (-1 if k else 1)
            errors[k] = hypot(spacing if is_sure else short / 2, _CLAMP_METRES)
    return replace(curve, start=ends[0], end=ends[1]), errors


def _interval(value: float, error: float) -> Interval:
    return Interval(*(value + HALF_WIDTH * error * np.array([0, -1, 1])).round(3).tolist())
