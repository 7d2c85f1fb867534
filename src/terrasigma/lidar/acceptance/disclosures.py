"""What a person who signs should know: what was not tested, and what else was tried."""

from collections.abc import Iterator, Sequence

import numpy as np

from terrasigma.lidar.acceptance.contract import OVERALL, Contract
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.sample_file import population_sha256, sample_file
from terrasigma.lidar.acceptance.strata import SYNTHETIC, WITHHELD, Strata, bands, delivered_codes
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.schemes import OVERLAP
from terrasigma.report.acceptance_facts import INCONCLUSIVE, ClassResult
from terrasigma.report.delivery_facts import MISSING, UNREADABLE, Problem
from terrasigma.report.page import percent

_NAMED = 3


def absent_tiles(problems: Sequence[Problem]) -> str | None:
    """Why no sample can accept this delivery, if some of it is not there to be drawn from."""
    absent = {p.tile: p.kind for p in problems if p.kind in (UNREADABLE, MISSING)}
    if not absent:
        return None
    names = ", ".join(list(absent)[:_NAMED]) + ", ..." * (len(absent) > _NAMED)
    are, them = ("tile is", "it") if len(absent) == 1 else ("tiles are", "them")
    return (
        f"It cannot be accepted: {len(absent):,} {are} {' or '.join(sorted({*absent.values()}))} "
        f"({names}). Have {them} delivered and audit again; the whole then gets a new sample."
    )


def too_little_tested(contract: Contract, rules: Rules, strata: Strata) -> str | None:
    """Why no sample can accept this delivery, if most of what should be tested cannot be."""
    codes, band = delivered_codes(strata.keys), bands(strata.keys)
    is_withheld = band == WITHHELD
    is_due = ~(rules.ignored | rules.synthetic)[codes] & (band != SYNTHETIC)
    is_due &= ~(is_withheld & contract.ignores_withheld)
    is_vague = is_due & ~is_withheld & rules.says_nothing[codes]
    sizes = strata.sizes
    share = sizes[is_vague | (is_due & is_withheld)].sum() / max(sizes[is_due].sum(), 1)
    if share <= 0.5:
        return None
    vague = np.unique(rules.codes[codes[is_vague]]).tolist()
    kinds = {
        str(code): "overlap" if code == OVERLAP else f"undefined code {code}" for code in vague
    }
    if (is_due & is_withheld).any():
        kinds['"withheld"'] = "withheld"
    return (
        f"It cannot be accepted: {percent(share)} of the measured points have no class to test "
        f"({', '.join(kinds.values())}). Have them classified, audit with a --scheme that defines "
        f"their codes, or, if they are allowed, add {', '.join(kinds)} to the contract's "
        "ignore = [...]."
    )


def untested_points(rules: Rules, strata: Strata) -> list[str]:
    codes, band = delivered_codes(strata.keys), bands(strata.keys)
    groups = {"withheld": band == WITHHELD, "flagged as synthetic": band == SYNTHETIC}
    for row in np.unique(codes[~rules.tested_codes[codes]]).tolist():
        code, why = int(rules.codes[row]), "says nothing of their class in this scheme"
        if rules.ignored[row]:
            why = "the contract ignores"
        elif rules.synthetic[row]:
            why = "marks points that were not measured"
        flagged = " or unclassified with the overlap flag" * (code == OVERLAP)
        what = f"of code {code}{flagged}, which {why}"
        groups[what] = groups.get(what, False) | ((codes == row) & (band < WITHHELD))
    return [
        f"Points {what}: {count:,} ({percent(count / strata.sizes.sum())})."
        for what, among in groups.items()
        if (count := strata.sizes[among].sum())
    ]


def untested_qualities(
    contract: Contract, rules: Rules, classes: tuple[ClassResult, ...]
) -> Iterator[str]:
    if all(limit.kind != OVERALL for limit in contract.limits):
        yield "The overall error rate, which has no limit."
    for what, names in {
        "Omission": [c.name for c in classes if c.omission.limit is None],
        "Commission": [c.name for c in classes if c.commission.limit is None],
    }.items():
        if names:
            yield f"{what} without a limit of its own: {', '.join(names)}."
    if excused := rules.excused():
        yield f"Whether points left unclassified are any of these: {', '.join(excused)}."
    yield "Single tiles: the rates are of the whole delivery, by points."
    yield "Height bands within a class, positional accuracy, density, coverage and file format."


def record_look(audit: Audit, contract: str, judged: int, decision: str) -> None:
    look = [population_sha256(audit), contract, judged, decision]
    with sample_file(audit, write=True) as database:
        database.execute(
            "INSERT INTO looks (delivery_sha256, contract, judged, decision) VALUES (?, ?, ?, ?)",
            look,
        )


def history(audit: Audit, contract: str, decision: str) -> list[str]:
    delivery = population_sha256(audit)
    with sample_file(audit) as database:
        samples = database.execute(
            """SELECT delivery_sha256, min(time), count(*)
            FROM rounds JOIN draws ON round = rounds.id
            WHERE delivery_sha256 != ? GROUP BY 1 ORDER BY min(rounds.id)""",
            [delivery],
        ).fetchall()
        looks = database.execute(
            """SELECT delivery_sha256, contract, decision, time, judged, min(id) FROM looks
            WHERE judged > 0 GROUP BY 1, 2, 3 ORDER BY min(id)"""
        ).fetchall()
        [[n_changed]] = database.execute(
            """SELECT count(*) FROM (
                SELECT 1 FROM judgements WHERE (tile_sha256, row) IN (
                    SELECT tile_sha256, row FROM draws JOIN rounds ON round = rounds.id
                    WHERE delivery_sha256 = ?
                ) GROUP BY tile_sha256, row HAVING count(DISTINCT class) > 1
            )""",
            [delivery],
        )
    lines = [
        f"{time}: a sample of {count:,} was drawn from other tiles, or from these with other "
        f"buffers (delivery {other[:12]})."
        for other, time, count in samples
    ]
    for tiles, text, answer, time, judged, _ in looks:
        said = f"{time}: the answer was {answer} after {judged:,} judgements"
        if tiles != delivery:
            lines += [f"{said}, for delivery {tiles[:12]}."] * (answer != INCONCLUSIVE)
        elif text != contract:
            lines.append(f"{said}, under another contract: {'; '.join(_settings(text))}")
        elif answer not in (decision, INCONCLUSIVE):
            lines.append(f"{said}.")
    changed = [f"Points that were judged again as another class: {n_changed:,}."]
    return sorted(lines) + changed * bool(n_changed)


def _settings(contract: str) -> list[str]:
    return [line for line in map(str.strip, contract.splitlines()) if line[:1] not in ("", "#")]
