"""The page for a classified delivery, and what it shares with an audit's."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from terrasigma.report import colours, page
from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.delivery_facts import (
    MISSING,
    TITLES,
    UNREADABLE,
    Problem,
    by_defect,
    by_kind,
    n_tiles,
)
from terrasigma.report.familiarity import Familiarity
from terrasigma.report.tile_map import draw_map
from terrasigma.report.tile_risk import SHARES, risk_of
from terrasigma.report.totals import UNSURE_BELOW, Totals
from terrasigma.uncertainty.novelty import USUAL_SHARE

N_TILES = 20
"""How many tiles have a row."""


@dataclass(frozen=True)
class DeliveryFacts:
    tiles: tuple[TileSummary, ...]
    """With no findings, and `expected_errors` the sum of 1 - confidence."""
    classes: Mapping[int, Totals]
    class_names: Mapping[int, str]
    familiarity: Familiarity
    problems: tuple[Problem, ...]
    model: str
    model_sha256: str
    calibrated_on: str
    """Shown as written; empty if the model is not calibrated."""
    crs: str | None
    notes: tuple[str, ...]
    version: str


def render_delivery(facts: DeliveryFacts) -> str:
    """One self-contained HTML page."""
    classes = dict(sorted(facts.classes.items()))
    names = {code: facts.class_names.get(code, f"Class {code}") for code in classes}
    overall = Totals(
        sum(totals.points for totals in classes.values()),
        sum(totals.assessed for totals in classes.values()),
        sum(totals.unsure for totals in classes.values()),
        sum(totals.errors for totals in classes.values()),
    )
    return page.render(
        "delivery.html",
        facts=facts,
        overall=overall,
        classes=classes,
        names=names,
        palette=colours.class_colours(names),
        familiarity=facts.familiarity,
        usual_share=USUAL_SHARE,
        unsure_below=UNSURE_BELOW,
        map=draw_map(facts.tiles, facts.problems),
        **delivery_parts(facts.tiles, facts.problems),
    )


def delivery_parts(
    tiles: Sequence[TileSummary], problems: Sequence[Problem], checked: Collection[str] = ()
) -> dict[str, object]:
    """What `tiled.html` and its sections need. A kind in `checked` passes if none is found."""
    groups = by_kind(problems)
    worst = heapq.nsmallest(N_TILES, tiles, key=lambda tile: (-tile.expected_errors, tile.name))
    return {
        "problems": {kind: by_defect(group) for kind, group in groups.items()},
        "titles": TITLES,
        "passed": [kind for kind in checked if kind not in groups],
        "checked": checked,
        "n_with": {kind: n_tiles(group) for kind, group in groups.items()},
        "n_troubled": n_tiles(problems),
        "left_out": {
            kind: n_tiles(groups[kind]) for kind in (UNREADABLE, MISSING) if kind in groups
        },
        "shares": SHARES,
        "worst_tiles": [(tile, risk_of(tile)) for tile in worst],
        "buffered": sum(tile.buffered for tile in tiles),
        "hashes": "\n".join(f"{tile.sha256}  {tile.file_name}" for tile in tiles if tile.sha256),
    }
