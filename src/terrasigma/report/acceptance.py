"""The page that the buyer and the vendor sign."""

import math

from terrasigma.report.acceptance_facts import Acceptance, Rate
from terrasigma.report.page import NO_VALUE, percent, render


def render_acceptance(result: Acceptance, subject: str) -> str:
    return render(
        "acceptance.html",
        result=result,
        subject=subject,
        rates=named_rates(result),
        bounds=bounds,
        exact_percent=exact_percent,
    )


def named_rates(result: Acceptance) -> list[tuple[str, Rate]]:
    """Those with a limit first."""
    rates = [("overall", result.overall)]
    for each in result.classes:
        rates += [
            (f"{each.name} omission", each.omission),
            (f"{each.name} commission", each.commission),
        ]
    return sorted(rates, key=lambda pair: pair[1].limit is None)


def bounds(rate: Rate) -> str:
    """Rounded outward, so that they claim no more than was shown."""
    lower, upper = math.floor(1e4 * rate.lower) / 1e4, math.ceil(1e4 * rate.upper) / 1e4
    return f"{percent(lower, 2)} to {percent(upper, 2)}"


def exact_percent(share: float | None) -> str:
    return NO_VALUE if share is None else f"{100 * share:g}%"
