"""The page for an audited delivery."""

import math
from collections.abc import Sequence

from terrasigma.report import colours, page
from terrasigma.report.audit_facts import AuditFacts, Excerpt
from terrasigma.report.delivery import delivery_parts
from terrasigma.report.delivery_facts import MISSING, TITLES, UNLISTED
from terrasigma.report.finding import Finding
from terrasigma.report.finding_views import RIM_COLOUR, draw_views
from terrasigma.report.review_time import SECONDS_PER_FINDING, ReviewTime
from terrasigma.report.tile_map import draw_map

N_LISTED = 18
"""How many findings follow those that are drawn."""


def render_audit(
    facts: AuditFacts, findings: Sequence[Finding], excerpts: Sequence[Excerpt]
) -> str:
    """One self-contained HTML page. `findings` are by rank, and `excerpts` show the first."""
    overall = facts.overall
    error_share = overall.expected_errors / overall.assessed if overall.assessed else math.nan
    names = {code.code: code.name for code in facts.codes}
    palette = colours.class_colours(names)
    drawn = [
        (finding, draw_views(excerpt, finding.bearing, palette))
        for finding, excerpt in zip(findings, excerpts, strict=False)
    ]
    return page.render(
        "audit.html",
        facts=facts,
        overall=overall,
        error_share=error_share,
        names=names,
        palette=palette,
        rim_colour=RIM_COLOUR,
        n_findings=len(findings),
        map=draw_map(facts.tiles, facts.problems, findings),
        drawn=drawn,
        listed=findings[len(drawn) : len(drawn) + N_LISTED],
        review=ReviewTime(findings, error_share),
        seconds_per_finding=SECONDS_PER_FINDING,
        **delivery_parts(facts.tiles, facts.problems, _checked(facts)),
    )


def _checked(facts: AuditFacts) -> list[str]:
    has_index = facts.index or any(p.kind in (MISSING, UNLISTED) for p in facts.problems)
    return [kind for kind in TITLES if has_index or kind not in (MISSING, UNLISTED)]
