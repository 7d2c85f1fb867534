"""The families of segmentation, each with its way for buildings and its way for trees."""

from collections.abc import Callable

from terrasigma.lidar.instances import crowns, roofs
from terrasigma.lidar.instances.kernels.opinions import BUILDING, TREE
from terrasigma.lidar.instances.links import Links
from terrasigma.lidar.instances.plans import Plan

METHODS: dict[str, dict[int, Callable[[Plan], Links]]] = {
    "hybrid": {BUILDING: roofs.by_rims_and_growth, TREE: crowns.by_growth_and_valleys},
    "edges": {BUILDING: roofs.by_edges, TREE: crowns.by_edges},
    "region-growing": {BUILDING: roofs.by_growth, TREE: crowns.by_growth},
    "model-fitting": {BUILDING: roofs.by_planes, TREE: crowns.by_paraboloids},
    "clustering": {BUILDING: roofs.by_dbscan, TREE: crowns.by_quick_shift},
}
