"""Open3D's two fusions of one scan, for scan_speed.py. It may run on an older Python."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import open3d as o3d


def main(folder: Path, voxel: float, max_depth: float) -> None:
    told = json.loads((folder / "camera.json").read_text())
    camera = o3d.camera.PinholeCameraIntrinsic(
        *(told[name] for name in ("width", "height", "fx", "fy", "cx", "cy"))
    )
    files = sorted(map(str, (folder / "depth").glob("*.png")))
    views = np.linalg.inv(np.loadtxt(folder / "poses.txt").reshape(-1, 4, 4))
    scale = float(told["depth_scale"])

    def scalable() -> object:
        kinds = o3d.pipelines.integration
        volume = kinds.ScalableTSDFVolume(voxel, 3 * voxel, kinds.TSDFVolumeColorType.NoColor)
        black = o3d.geometry.Image(np.zeros((camera.height, camera.width, 3), np.uint8))
        for file, view in zip(files, views, strict=True):
            image = o3d.geometry.RGBDImage.create_from_color_and_depth(
                black, o3d.io.read_image(file), scale, max_depth, convert_rgb_to_intensity=False
            )
            volume.integrate(image, camera, view)
        return volume

    def blocks() -> object:
        floats, lens = [o3d.core.float32] * 2, o3d.core.Tensor(camera.intrinsic_matrix)
        volume = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), floats, (1, 1), voxel, 8, 4096)
        for file, view in zip(files, map(o3d.core.Tensor, views), strict=True):
            seen = o3d.t.io.read_image(file), lens, view, scale, max_depth, 3.0
            volume.integrate(volume.compute_unique_block_coordinates(*seen), *seen)
        return volume

    seconds = {}
    for name, work in (("ScalableTSDFVolume", scalable), ("VoxelBlockGrid", blocks)):
        times = []
        for _ in range(3):
            start = time.process_time()
            volume = work()
            times.append(time.process_time() - start)
        # The ScalableTSDFVolume of 0.20.0 can come out empty, and is then quick for no good reason.
        if work is blocks or volume.extract_point_cloud().has_points():
            seconds[name] = min(times)
    print(json.dumps({"version": o3d.__version__, "seconds": seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(float, sys.argv[2:]))
