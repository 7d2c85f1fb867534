"""Fill a template. Every value is escaped, so users' text stays text."""

import math
from functools import cache

import jinja2

NO_VALUE = "–"


def render(template: str, **values: object) -> str:
    html = _environment().get_template(template).render(**values)
    # File names that are not valid Unicode must not stop the page from being saved.
    return html.encode(errors="replace").decode()


def number(value: float) -> str:
    return "<1" if 0 < value < 0.5 else f"{value:,.0f}"


def estimate(value: float) -> str:
    """A count to three significant figures, since more would claim too much."""
    return number(float(f"{value:.3g}"))


def percent(share: float, decimals: int = 1) -> str:
    """Never rounds to none or all unless it is so."""
    if math.isnan(share):
        return NO_VALUE
    value, step = 100 * share, 10.0**-decimals
    if 0 < value < step:
        return f"<{step:.{decimals}f}%"
    if 100 - step < value < 100 - 1e-9:
        return f">{100 - step:.{decimals}f}%"
    return f"{value:.{decimals}f}%"


def distance(metres: float) -> str:
    """Joined to its unit by a space that does not break."""
    value, unit = (metres / 1000, "km") if metres >= 1000 else (metres, "m")
    return f"{float(f'{value:.3g}'):,g}\u00a0{unit}"


def duration(minutes: float) -> str:
    if minutes < 1:
        return f"{minutes * 60:.0f}\u00a0s"
    value, unit = (minutes / 60, "h") if minutes >= 60 else (minutes, "min")
    return f"{float(f'{value:.2g}'):,g}\u00a0{unit}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("terrasigma.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number, estimate=estimate, percent=percent, distance=distance, duration=duration
    )
    return environment
