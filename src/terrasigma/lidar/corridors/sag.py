"""A conductor's sag and lowest height, with their intervals."""

from statistics import NormalDist

import numpy as np

from terrasigma.lidar.corridors.bundles import Wire
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.report.corridor_facts import COVERAGE, Interval

_SPREAD = NormalDist().inv_cdf((1 + COVERAGE) / 2)


def sag_and_height(wire: Wire, bundle: Bundle) -> tuple[Interval, Interval]:
    """Their errors are those of the fit, and of where the wire's ends are."""
    curve, stations = wire.curve, wire.curve.stations(0.25)
    z, basis = curve.at(stations)[:, 2], curve.basis(stations)
    shares = np.linspace(0, 1, len(z))
    ends = np.array([held.error if held else 0 for held in bundle.attachments])

    depths = z[0] + shares * (z[-1] - z[0]) - z
    k, share = depths.argmax(), shares[depths.argmax()]
    of_fit = wire.error((1 - share) * basis[:, 0] + share * basis[:, -1] - basis[:, k])[1]
    # Sag grows as the square of the span.
    sag = _interval(depths[k], np.hypot(of_fit, 2 * depths[k] * np.hypot(*ends) / curve.length))

    k = z.argmin()
    slope = (z[-1] - z[-2] if k else z[1] - z[0]) / (stations[1] - stations[0])
    of_end = slope * ends[int(k > 0)] * (k in (0, len(z) - 1))
    return sag, _interval(z[k], np.hypot(wire.error(basis[:, k])[1], of_end))


def _interval(value: float, error: float) -> Interval:
    return Interval(*(value + _SPREAD * error * np.array([0, -1, 1])).round(3).tolist())
