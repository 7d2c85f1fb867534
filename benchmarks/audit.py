"""Score `audit` on planted and on real mistakes, beside cleanlab.

The test tiles are for reporting. While changing the audit, pass --skip-test.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import laspy
import numpy as np
from acceptance import design_effect
from sklearn.metrics import average_precision_score

import terrasigma
from terrasigma.lidar.auditing.folder import SUSPECT_FROM, open_audit
from terrasigma.lidar.auditing.judging import load_judge
from terrasigma.simulate.mistakes import spoil
from terrasigma.uncertainty import expected_calibration_error

DEVELOPMENT = ["br-atlantic-forest.laz", "br-eucalyptus-farm.laz", "us-co-lake.laz"]
TEST = ["au-fusa.laz", "au-house.laz", "cr-pacific-coast-583.laz"]
CORRIDOR = "nl-ahn4-corridor-07cz2-14.laz"
# The delivered class, and what it should have been.
REAL_ERRORS = {
    "ca-quebec-corridor.laz": [("vegetation", "wire"), ("vegetation", "tower")],
    "br-eucalyptus-farm.laz": [("vegetation", "building")],
    "us-ne-2011ft-tiny.las": [("building", "vegetation")],
}
# What the first model and the first judge of `make model` left out.
LEFT_OUT = {
    "fr-lidarhd-montpellier-*": "lidarhd",
    "fr-lidarhd-0726-*": "lidarhd",
    "fr-lidarhd-corsica-*": "lidarhd",
    "nl-ahn3-delft-*": "ahn",
    "nl-ahn4-corridor-12dn1-*": "ahn",
}
WIRE, HIGH_VEGETATION = 14, 5
RISKIEST = 0.05


def show(name: str, values) -> None:
    print(f"{name:40}", *(f"{v:>10}" if isinstance(v, str) else f"{v:10.3f}" for v in values))


def ranking(risk: np.ndarray, wrong: np.ndarray) -> list[float]:
    """Points that are not assessed rank last, and ties fall by chance."""
    risk = np.nan_to_num(risk, nan=-1)
    order = np.lexsort([np.random.default_rng(0).random(len(risk)), -risk])
    found = wrong[order[: round(RISKIEST * len(risk))]].sum() / wrong.sum()
    return [found, average_precision_score(wrong, risk)]


class Bench:
    def __init__(self, scratch: Path, with_peer: bool) -> None:
        self.scratch, self.with_peer = scratch, with_peer

    def audit(self, sources, **options):
        return terrasigma.audit(sources, self.scratch / "audit", overwrite=True, **options)

    def relabelled(self, las: laspy.LasData, codes: np.ndarray) -> laspy.LasData:
        las.classification = codes
        # laspy cannot write LAS 1.0.
        las.header.version = max(las.header.version, laspy.header.Version(1, 2))
        las.write(self.scratch / "tile.laz")
        self.audit(self.scratch / "tile.laz")
        return laspy.read(self.scratch / "audit" / "tile.laz")

    def planted(self, tiles: list[Path], seeds: int) -> None:
        show("3% spoilt", ["in top 5%", "AP", "ECE", "design", "peer top", "peer AP"])
        rows = []
        for tile in tiles:
            las, own = laspy.read(tile), []
            las.points = las.points[~np.array(las.withheld, bool)]
            xyz, truth = las.xyz, np.array(las.classification)
            if self.with_peer:
                from cleanlab_peer import peer_audit, peer_features

                features = peer_features(las)
            for seed in range(seeds):
                codes = spoil(xyz, truth, np.random.default_rng(seed), discs=bool(seed % 2))
                audited, wrong = self.relabelled(las, codes), codes != truth
                risk, assessed = audited.label_error, np.isfinite(audited.label_error)
                suggested = np.where(assessed, audited.suggested_class, codes).astype(np.uint8)
                own.append(
                    [
                        *ranking(risk, wrong),
                        expected_calibration_error(risk[assessed], wrong[assessed]),
                        design_effect(risk, codes, suggested, truth),
                    ]
                )
                if self.with_peer:
                    own[-1] += ranking(peer_audit(xyz, features, codes)[0], wrong)
            rows.append(np.mean(own, axis=0))
            show(tile.stem, rows[-1])
        show("mean", np.mean(rows, axis=0))

    def wires(self, tile: Path) -> None:
        las = laspy.read(tile)
        is_wire = np.equal(las.classification, WIRE)
        codes = np.where(is_wire, HIGH_VEGETATION, las.classification)
        flagged = self.relabelled(las, codes).label_error >= SUSPECT_FROM
        audit = open_audit(self.scratch / "audit")
        shares = [
            flagged[is_wire].mean(),
            is_wire[np.concatenate(audit.rows(audit.findings()))].sum() / is_wire.sum(),
        ]
        if self.with_peer:
            from cleanlab_peer import peer_audit, peer_features

            shares.append(peer_audit(las.xyz, peer_features(las), codes)[1][is_wire].mean())
        show("wires as vegetation", ["flagged", "in findings", "peer"])
        show(tile.stem, shares)

    def real(self, folder: Path) -> None:
        for name, mistakes in REAL_ERRORS.items():
            result = self.audit(folder / name)
            print(f"{name}: {result.findings} findings on {result.points_in_findings:,} points")
            for pair in mistakes:
                own = (
                    f for f in result.worst_findings if (f.delivered_name, f.suggested_name) == pair
                )
                first = next(own, None)
                print(f"    {first.rank}: {first.reason}" if first else f"    none for {pair}")

    def unspoilt(self, folder: Path, work: Path) -> None:
        calibration = terrasigma.load_model().calibration
        model = replace(terrasigma.load_model(work / "first.tsm"), calibration=calibration)
        judge, totals = load_judge(work / "first-judge.tsm"), np.zeros(2)
        show("unspoilt, left out", ["% covered", "as asprs"])
        with patch("terrasigma.lidar.auditing.job.load_judge", lambda: judge):
            for pattern, scheme in LEFT_OUT.items():
                tiles = sorted(folder.glob(pattern))
                results = [self.audit(tiles, model=model, scheme=s) for s in (scheme, "asprs")]
                show(pattern, [100 * r.points_in_findings / r.points for r in results])
                totals += results[0].points_in_findings, results[0].points
        show("all", [100 * totals[0] / totals[1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test/, train/ and validation/")
    parser.add_argument("--work", type=Path, default=Path("build/model"), help="from `make model`")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--skip-test", action="store_true")
    parser.add_argument("--skip-peer", action="store_true")
    options = parser.parse_args()
    validation, test = options.data / "validation", options.data / "test"
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), not options.skip_peer)
        bench.real(validation)
        if (options.work / "first-judge.tsm").exists():
            bench.unspoilt(options.data / "train", options.work)
        else:
            print(f"{options.work} has no first judge, so the unspoilt tiles are skipped")
        if options.skip_test:
            bench.planted([validation / name for name in DEVELOPMENT], options.seeds)
        else:
            bench.planted([test / name for name in TEST], options.seeds)
            bench.wires(test / CORRIDOR)


if __name__ == "__main__":
    main()
