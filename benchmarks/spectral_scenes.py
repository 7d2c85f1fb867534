"""What the hyperspectral benchmarks share: the real scenes, and how a model is scored on them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import jaccard_score, roc_auc_score
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from terrasigma.io.cube import open_cube
from terrasigma.io.pixel_labels import read_labels
from terrasigma.nets.devices import pick_device
from terrasigma.progress import silent
from terrasigma.simulate.weather import cloud_cover, hazy, shadowed
from terrasigma.spectral.scenes import Scene, read_scene
from terrasigma.spectral.teaching import USUAL_STEPS, Teacher
from terrasigma.uncertainty import error_auroc, expected_calibration_error

PINES, JASPER = "indian_pines", "jasper_ridge"
CLOUD_SHARE, SHADOW_DEPTH, HAZE_THICKNESS = 0.3, 0.7, 0.3


@dataclass
class Site:
    folder: Path
    scene: Scene
    """The whole cube, with the training labels."""

    @classmethod
    def read(cls, folder: Path) -> Site:
        with open_cube(folder / "cube.tif") as cube:
            scene = read_scene(cube, read_labels(folder / "train.tif", cube.raster), ())
            assert scene.labels.shape == cube.raster.shape
        return cls(folder, scene)

    def truth(self, name: str = "test") -> np.ndarray:
        with open_cube(self.folder / "cube.tif") as cube:
            return read_labels(self.folder / f"{name}.tif", cube.raster).codes - 1

    def segment(self, model, spectra=None):
        spectra, is_valid = self.scene.spectra if spectra is None else spectra, self.scene.is_valid
        components = model.predictor.view.components(np.float32(spectra), is_valid)
        return model.segment(components, torch.from_numpy(is_valid))

    def weather(self, model, seed: int) -> dict[str, float]:
        """The AUROC of epistemic uncertainty, for pixels under a simulated cloud."""
        spectra, nanometres, found = self.scene.spectra, self.scene.bands.wavelengths, {}
        cover = cloud_cover(spectra.shape[1:], CLOUD_SHARE, np.random.default_rng(100 + seed))
        for name, spoil, amount in (
            ("shadow", shadowed, SHADOW_DEPTH),
            ("haze", hazy, HAZE_THICKNESS),
        ):
            epistemic = self.segment(model, spoil(spectra, cover, amount, nanometres))[0].epistemic
            found[name] = roc_auc_score(cover.ravel() > 0.5, epistemic.ravel())
        return found

    def svm(self, labels: np.ndarray) -> tuple[SVC, np.ndarray]:
        """The peer, with every pixel as it takes them."""
        pixels, is_known = (
            self.scene.spectra.reshape(len(self.scene.spectra), -1).T,
            labels.ravel() >= 0,
        )
        pixels = (pixels - pixels.mean(axis=0)) / pixels.std(axis=0)
        return SVC(C=100).fit(pixels[is_known], labels.ravel()[is_known]), pixels


def teacher(scene: Scene, seed: int, device: str, network: str = "pixel") -> Teacher:
    return Teacher(scene, USUAL_STEPS[network], seed, pick_device(device), None, silent)


def scores(found, truth: np.ndarray) -> dict[str, float]:
    labels, confidence, truth = (
        found.label[0][truth >= 0],
        found.confidence[0][truth >= 0],
        truth[truth >= 0],
    )
    return {
        "OA": np.mean(labels == truth),
        "mIoU": jaccard_score(truth, labels, labels=np.unique(truth), average="macro"),
        "ECE": expected_calibration_error(confidence, labels == truth),
        "AUROC": error_auroc(confidence, labels == truth),
    }


def run_all(work: Callable, jobs: Iterable[tuple], processes: int) -> None:
    """Each job gives figures by row, for one seed. Prints their means and deviations."""
    rows: dict[str, list[dict]] = {}
    with ProcessPoolExecutor(processes, get_context("spawn"), _one_thread) as pool:
        for found in [pool.submit(work, *job) for job in jobs]:
            for name, figures in found.result().items():
                rows.setdefault(name, []).append(figures)
    for name, own in rows.items():
        columns = {key: [figures[key] for figures in own] for key in own[0]}
        print(f"{name:34}", *(f"{k} {np.mean(v):.3f}±{np.std(v):.3f} " for k, v in columns.items()))


def _one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
