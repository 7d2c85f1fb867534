"""The page that the buyer and the vendor sign."""

import math
from collections import Counter

from terrasigma.report.acceptance_facts import Acceptance, Rate
from terrasigma.report.page import NO_VALUE, percent, render


def render_acceptance(result: Acceptance, subject: str) -> str:
    return render(
        "acceptance.html",
        result=result,
        subject=subject,
        rates=named_rates(result),
        left_out=left_out(result),
        estimate=estimate,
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


def left_out(result: Acceptance) -> list[str]:
    """What the answer does not cover, to stand beside it."""
    lines = []
    if untested := result.points - result.tested_points:
        lines.append(f"Not tested: {percent(result.untested_share)} of the points ({untested:,}).")
    if result.excused:
        counts = ", ".join(f"{each.judged:,} {each.name}" for each in result.excused)
        lines.append(
            f"Excused, though not delivered as their class: {counts}, of the {result.judged:,} "
            "judged. A class in the contract's `required` list is never excused."
        )
    if kinds := Counter(problem.kind for problem in result.problems):
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.items())
        lines.append(f"The audit found defects in the files, which the report lists: {counts}.")
    return lines


def estimate(rate: Rate) -> str:
    return percent(rate.estimate, 2) if rate.is_tested else "not tested"


def bounds(rate: Rate) -> str:
    """Rounded outward, so that they claim no more than was shown."""
    if not rate.is_tested:
        return NO_VALUE
    lower, upper = math.floor(1e4 * rate.lower) / 1e4, math.ceil(1e4 * rate.upper) / 1e4
    return f"{percent(lower, 2)} to {percent(upper, 2)}"


def exact_percent(share: float | None) -> str:
    return NO_VALUE if share is None else f"{100 * share:g}%"
