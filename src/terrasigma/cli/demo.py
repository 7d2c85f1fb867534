from collections.abc import Iterator
from typing import TYPE_CHECKING

import terrasigma
from terrasigma.cli import audit, classify, options
from terrasigma.cli.console import progress_bars, show
from terrasigma.cli.evaluate import headline

if TYPE_CHECKING:
    from terrasigma.lidar.demo import DemoResult


def demo(
    output: options.OutputFolder = "terrasigma-demo",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Run the whole job on a simulated survey, ending in a report to open."""
    with progress_bars() as progress:
        result = terrasigma.demo(output, overwrite=overwrite, progress=progress)
    show(result, _describe(result), as_json)


def _describe(result: DemoResult) -> Iterator[str]:
    yield "1. Classify a survey."
    yield from classify.describe(result.classified)
    yield ""
    yield "Against the simulator's truth:"
    yield from headline(result.evaluation)
    yield ""
    share = result.planted / result.audited.points
    yield f"2. Plant mistakes in {share:.1%} of its true classes, and test that for acceptance."
    tested, rate = result.acceptance, result.acceptance.overall
    yield f"Its truth judges a blind sample of {tested.judged:,} points, as a reviewer would."
    yield (
        f"{tested.decision.capitalize()}: {rate.lower:.1%} to {rate.upper:.1%} of the points are "
        f"wrong, against a limit of {rate.limit:.0%}."
    )
    yield f"Report: {tested.report}"
    yield ""
    share = result.planted_in_findings / result.planted
    yield f"3. Find the mistakes. The audit's findings hold {share:.0%} of the wrong points."
    yield from audit.describe(result.audited)
