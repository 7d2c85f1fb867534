"""The page about positional accuracy."""

import math

import numpy as np

from terrasigma.report import accuracy_words, page
from terrasigma.report.accuracy_facts import TESTS, AccuracyResult
from terrasigma.report.accuracy_maps import GROUND_COLOURS, VOID, WATER, Plan, Squares, scales_of

_MOST_ROWS, _MOST_DOTS = 15, 2000


def render_page(result: AccuracyResult, subject: str, plan: Plan, version: str) -> str:
    scales, absolute, images = scales_of(result), result.checkpoints, {}
    if result.voids:
        images["density"] = plan.image(plan.squares["density"], scales["density"], voids=True)
    if math.isfinite(result.strip_rmsdz):
        images["rmsdz"] = plan.image(plan.squares["rmsdz"], scales["rmsdz"])
    points = sorted(
        absolute.points if absolute else (),
        key=lambda point: (
            not point.uncovered,
            not point.is_blunder,
            -np.nan_to_num(abs(point.dz)),
        ),
    )
    if absolute and (areas := absolute.local_areas):
        side, centres = absolute.local_side, plan.from_file([(area.x, area.y) for area in areas])
        local = Squares(side, centres - side / 2, np.array([area.rmse_z for area in areas]))
        images["rmse_z"] = plan.image(local, scales["rmse_z"], clip=False)
    voids = [void for void in result.voids.largest if not void.is_water][:5] if result.voids else []
    return page.render(
        "accuracy.html",
        result=result,
        subject=subject,
        version=version,
        words=accuracy_words,
        tests=TESTS,
        plan=plan,
        images=images,
        scales=scales,
        colours={"Void": GROUND_COLOURS[VOID], "Water": GROUND_COLOURS[WATER]},
        points=points[:_MOST_DOTS],
        voids=voids,
        pairs=accuracy_words.worst_first(result.strip_pairs),
        strips=sorted(result.strips, key=lambda strip: -np.nan_to_num(abs(strip.offset_z))),
        most_rows=_MOST_ROWS,
        known=math.isfinite,
    )
