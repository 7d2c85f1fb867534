"""Road photos to metric objects with error bars. It needs the `road` extra."""

from typing import TYPE_CHECKING

from terrasigma.extras import on_first_use

if TYPE_CHECKING:
    from terrasigma.road.analysis import analyse
    from terrasigma.road.depths import RawDepth
    from terrasigma.road.evaluation import evaluate
    from terrasigma.road.measuring import Camera, Pose, measure

__all__ = ["Camera", "Pose", "RawDepth", "analyse", "evaluate", "measure"]
_HOMES = {
    "analyse": "analysis",
    "RawDepth": "depths",
    "evaluate": "evaluation",
    **dict.fromkeys(("Camera", "Pose", "measure"), "measuring"),
}
__getattr__ = on_first_use(__name__, _HOMES, needs=("rasterio", "yaml"))
