"""One pass beside ensembles and an SVM, and a GPU beside the CPU."""

import argparse
import copy
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from spectral_scenes import PINES, Site, teacher

from terrasigma.nets.methods import Method
from terrasigma.spectral.model import Design, SpectralModel
from terrasigma.spectral.networks import NETWORKS
from terrasigma.uncertainty import Calibration

KINDS = {"one pass": ("deep", True), "four members": ("deep", False)}
KINDS |= {"BatchEnsemble": ("batch", False), "ten dropout passes": ("spatial-dropout", False)}


def seconds(work, rounds: int = 5) -> float:
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def models(site: Site, network: str) -> dict[str, SpectralModel]:
    """Trained only briefly, which changes no timing."""
    trainer, scene = replace(teacher(site.scene, 0, "cpu"), steps=100), site.scene
    outlook, trainer = trainer.outlook(), replace(trainer, steps=10)
    designs = {name: Design(network, Method(method), own) for name, (method, own) in KINDS.items()}
    return {
        name: SpectralModel(
            trainer.predictor(design, outlook, scene.labels, ""),
            scene.bands,
            scene.names,
            Calibration(),
            1,
            {},
        )
        for name, design in designs.items()
    }


def passes(site: Site) -> None:
    svm, pixels = site.svm(site.scene.labels)
    peer = seconds(lambda: svm.predict(pixels), 1)
    print(
        f"Seconds for {PINES}, from spectra to uncertainty and for the passes alone. SVM {peer:.3f}"
    )
    is_valid = torch.from_numpy(site.scene.is_valid)
    for network in NETWORKS:
        first = None
        for name, model in models(site, network).items():
            predictor = model.predictor
            sight = predictor.view.see(
                predictor.view.components(site.scene.spectra, site.scene.is_valid), is_valid
            )
            own = np.array(
                [
                    seconds(lambda m=model: site.segment(m)),
                    seconds(lambda p=predictor, s=sight: p.samples(s)),
                ]
            )
            first = own if first is None else first
            print(f"  {network:7}{name:19}{own.round(3)}, {(own / first).round(1)} times one pass")
            if torch.cuda.is_available():
                on_gpu(site, model)


def on_gpu(site: Site, model: SpectralModel) -> None:
    other = copy.deepcopy(model)
    other.predictor.network.cuda()
    (ours, _), (theirs, _) = site.segment(model), site.segment(other)
    components = model.predictor.view.components(site.scene.spectra, site.scene.is_valid).repeat(
        1, 2, 2
    )
    is_valid = torch.ones(components.shape[1:], dtype=torch.bool)
    rates = [
        is_valid.numel() / 1e6 / seconds(lambda m=m: m.segment(components, is_valid))
        for m in (model, other)
    ]
    print(
        f"    GPU: {np.mean(ours.label == theirs.label):.2%} of classes agree, confidence within "
        f"{np.abs(ours.confidence - theirs.confidence).max():.1e}; "
        f"{rates[1]:.2f} million pixels a second, and the CPU {rates[0]:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {PINES}/")
    passes(Site.read(parser.parse_args().data / PINES))


if __name__ == "__main__":
    main()
