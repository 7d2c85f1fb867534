"""What is said of positional accuracy, in the terminal and on the page."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from terrasigma.report import wording
from terrasigma.report.accuracy_facts import (
    FAIL,
    PASS,
    UNTESTED,
    Absolute,
    AccuracyResult,
    Check,
    Errors,
    Interval,
    LevelVerdict,
    StripPair,
    Voids,
)

LEAST_CHECKPOINTS = 30
_STANDARD = "ASPRS Positional Accuracy Standards for Digital Geospatial Data, Edition 2"
_FIGURES = {
    "rmse_z": "vertical RMSE",
    "nva": "NVA",
    "rmse_h": "horizontal RMSE",
    "rmse_3d": "3D RMSE",
    "strip_rmsdz": "RMSDz between strips",
    "overlap": "RMSDz between strips",
}


def centimetres(metres: float, sign: str = "") -> str:
    return UNTESTED if math.isnan(metres) else f"{bare(metres, sign)} cm"


def bare(metres: float, sign: str = "") -> str:
    """Centimetres, for a table that names its unit."""
    return "-" if math.isnan(metres) else f"{round(100 * metres, 1) + 0.0:{sign},.1f}"


def span(interval: Interval) -> str:
    return "-" if math.isnan(interval[0]) else " to ".join(map(bare, interval))


def listed(names: Sequence[str], most: int = 8) -> str:
    return wording.first_of([name[:40] for name in names], most)


def amount(test: str, value: float) -> str:
    """A measurement or a limit, with its unit."""
    if math.isnan(value):
        return UNTESTED
    if test == "density":
        return f"{float(f'{value:.3g}'):,g}/m²"
    return f"{value:.2%}" if test == "voids" else centimetres(value)


def against(check: Check) -> str:
    """Each level looks for voids at its own spacing, so each has its own share."""
    if check.test == "voids" and check.verdict != UNTESTED:
        return f"{check.measured:.2%} of {100 * check.limit:g}%"
    return f"{100 * check.limit:g}%" if check.test == "voids" else amount(check.test, check.limit)


def statement(absolute: Absolute) -> str:
    """What the standard asks a report to state: edition, class, count and figures."""
    parts = []
    if nva := absolute.nva:
        figure = f"NVA is RMSE_V = {centimetres(nva.rmse_v)}"
        aim = absolute.target_z, absolute.vertical_verdict
        parts.append(_tested("vertical", nva.errors.count, figure, *aim))
    if vva := absolute.vva:
        parts.append(
            f"VVA, which neither passes nor fails, is RMSE_V = {centimetres(vva.rmse_v)} from "
            f"{_checkpoints(vva.errors.count)}."
        )
    if flat := absolute.horizontal:
        aim = absolute.target_xy, absolute.horizontal_verdict
        parts.append(
            _tested("horizontal", flat.x.count, f"RMSE_H = {centimetres(flat.rmse_h)}", *aim)
        )
        for name, own in (("non-vegetated", nva), ("vegetated", vva)):
            if own:
                figure = centimetres(math.hypot(flat.rmse_h, own.rmse_v))
                parts.append(f"On {name} ground, RMSE_3D = {figure}.")
    if absolute.all and (count := len(absolute.uncovered)):
        parts.append(f"{_checkpoints(count)} of {len(absolute.points):,} could not be tested in z.")
    surveys = {
        "vertical": (absolute.all, absolute.survey_z),
        "horizontal": (flat, absolute.survey_xy),
    }
    for name, (is_tested, survey) in surveys.items():
        if is_tested and math.isnan(survey):
            parts.append(f"The checkpoints' own {name} error was not given, and is not included.")
        elif is_tested:
            parts.append(f"The checkpoints' own {name} error of {centimetres(survey)} is included.")
    return " ".join(
        [f"This data set was tested after the {_STANDARD}.", *parts, "This is not a certification."]
    )


def _checkpoints(count: int) -> str:
    return wording.count(count, "checkpoint")


def _tested(direction: str, count: int, figure: str, target: float, verdict: str) -> str:
    text = f"{figure} from {_checkpoints(count)}"
    if count < LEAST_CHECKPOINTS:
        text += f", a reduced count: the standard asks for at least {LEAST_CHECKPOINTS}"
    if verdict == UNTESTED:
        return f"{text}."
    meets = "meets" if verdict == PASS else "does not meet"
    return f"{text}. That {meets} the {100 * target:.4g} cm {direction} accuracy class."


def groups(absolute: Absolute) -> list[tuple[str, Errors, float]]:
    """Each row's name, its errors, and its RMSE with survey error if it has one of its own."""
    rows = [("NVA", absolute.nva), ("VVA", absolute.vva)]
    rows += [("All", absolute.all)] * bool(absolute.nva and absolute.vva)
    flat = absolute.horizontal
    across = [("x", flat.x, math.nan), ("y", flat.y, math.nan)] if flat else []
    return [(name, own.errors, own.rmse_v) for name, own in rows if own] + across


def warnings(absolute: Absolute) -> Iterator[str]:
    """Bias, blunders, poor areas, and checkpoints that are left out."""
    for name, errors, _ in groups(absolute):
        if errors.is_biased and name != "All":
            yield f"Bias in {name}: the mean error is {centimetres(errors.mean, '+')}."
        if errors.blunders and name != "All":
            without = centimetres(errors.rmse_without_blunders)
            yield (
                f"Blunders in {name}, kept in every figure: {listed(errors.blunders)}."
                + f" Without them the RMSE would be {without}." * (without != UNTESTED)
            )
    if poor := [area for area in absolute.local_areas if area.misses_target]:
        worst = max(poor, key=lambda area: area.nva_rmse_v)
        yield (
            f"Local NVA misses the target in {len(poor):,} of {len(absolute.local_areas):,} "
            f"squares; the worst is {centimetres(worst.nva_rmse_v)}, from "
            f"{_checkpoints(worst.nva_count)} round {worst.x:.10g}, {worst.y:.10g}."
        )
    if names := [point.name for point in absolute.uncovered]:
        yield f"Uncovered, and so in no vertical figure: {listed(names)}."


def level_sentence(result: AccuracyResult) -> tuple[str, str]:
    """The answer, and then its qualifications."""
    by_name = {level.name: level for level in result.levels}
    shown = by_name[result.required_level or result.quality_level or result.levels[-1].name]
    if shown.verdict == UNTESTED:
        return f"{shown.name if result.required_level else 'The levels'} could not be tested.", ""
    if shown.verdict == FAIL:
        answer = f"Does not meet {shown.name}." if result.required_level else "Meets no level."
        best = f" It meets {result.quality_level}." * bool(result.quality_level)
        return answer, _failures(shown) + best
    untested = [_FIGURES.get(test, test) for test in shown.tests(UNTESTED)]
    rest = f"Not tested for it: {', '.join(untested)}. " * bool(untested)
    if not result.required_level and (place := result.levels.index(shown)):
        rest += _failures(result.levels[place - 1])
    if result.required_level and untested:
        return f"Inconclusive: {shown.name} is met as far as it was tested.", rest.strip()
    return f"Meets {shown.name}{', as far as it was tested' * bool(untested)}.", rest.strip()


def _failures(level: LevelVerdict) -> str:
    failed = [
        f"{_FIGURES.get(c.test, c.test)} ({amount(c.test, c.measured)} "
        f"against {amount(c.test, c.limit)})"
        for c in level.checks
        if c.verdict == FAIL
    ]
    return f"{level.name} fails on {' and '.join(failed)}." * bool(failed)


def worst_first(pairs: Sequence[StripPair]) -> list[StripPair]:
    return sorted(pairs, key=lambda p: -(abs(p.offset_z) if math.isnan(p.rmsdz) else p.rmsdz))


def surfaces(pair: StripPair) -> str:
    """What to add to a pair's name, if its patches are not the usual ones."""
    unusual = ["on slopes over 10°"] * pair.is_steep + ["under vegetation"] * pair.is_vegetated
    return f" ({', '.join(unusual)})" * bool(unusual)


def void_sentence(voids: Voids) -> str:
    found = wording.count(voids.count, "void") if voids.count else "No void"
    text = f"{found} of at least {voids.least_side:g} × {voids.least_side:g} m"
    text += f", with {voids.area:,.0f} m² in all ({voids.share:.2%})" * bool(voids.count)
    excused = f"; water excuses {voids.water_count:,} more, with {voids.water_area:,.0f} m²"
    return text + excused * bool(voids.water_count) + "."


def untested(result: AccuracyResult) -> Iterator[str]:
    by_reason = defaultdict(list)
    for figure, reason in result.not_tested.items():
        by_reason[reason].append(_FIGURES.get(figure, figure))
    for reason, figures in by_reason.items():
        text = ", ".join(figures)
        yield f"{text[0].upper()}{text[1:]}: not tested ({reason})."
