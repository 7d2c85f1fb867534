"""Does a model trained on a partly reviewed audit stop repeating the delivery's mistake?

Simulated corridors are delivered with every wire as vegetation, and audited. The truth stands in
for a person, who judges the first few findings. Models are scored on other simulated corridors.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import terrasigma
from terrasigma.io.new_cloud import write_cloud
from terrasigma.lidar.auditing.folder import open_audit
from terrasigma.lidar.reviewing.verdicts import CONFIRMED, DISMISSED, Verdict, add_verdict
from terrasigma.simulate import simulate_survey

# Seeds this high were not used to train the built-in model.
DELIVERED, UNSEEN = range(2_000_000, 2_000_003), range(2_000_005, 2_000_008)
WIRE, VEGETATION = 14, 5


def corridor(seed):
    return simulate_survey(seed, size=100, landscape="corridor", density=6)


def deliver_and_review(folder, n_verdicts):
    (folder / "delivery").mkdir()
    truth, delivered = {}, {}
    for seed in DELIVERED:
        scene, name = corridor(seed), f"{seed}.laz"
        truth[name] = scene.classification
        delivered[name] = np.where(truth[name] == WIRE, VEGETATION, truth[name])
        write_cloud(
            folder / "delivery" / name,
            scene.xyz,
            classification=delivered[name],
            return_number=scene.return_number,
            number_of_returns=scene.number_of_returns,
        )
    contract = folder / "contract.toml"
    contract.write_text('overall = "2%"\nrequired = ["wire"]\n')
    terrasigma.audit(folder / "delivery", folder / "audit", contract=contract)
    audit, corrected = open_audit(folder / "audit"), 0
    findings = audit.findings()[:n_verdicts]
    for finding, rows in zip(findings, audit.rows(findings), strict=True):
        right = truth[finding.tile][rows]
        wrong = int((right != delivered[finding.tile][rows]).sum())
        facts = CONFIRMED if wrong else DISMISSED, rows, rows, right, finding.reason, "truth"
        add_verdict(audit.folder, Verdict(audit.tiles[finding.tile].sha256, *facts))
        corrected += wrong
    total = sum((codes == WIRE).sum() for codes in truth.values())
    print(f"{len(findings)} verdicts correct {corrected:,} of {total:,} wire points")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verdicts", type=int, default=3)
    parser.add_argument("--steps", type=int, default=150)
    options, unseen = parser.parse_args(), list(map(corridor, UNSEEN))
    is_wire = np.concatenate([scene.classification == WIRE for scene in unseen])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        deliver_and_review(folder, options.verdicts)
        terrasigma.apply(folder / "audit", folder / "corrected")
        for source in ("corrected", "audit"):
            model = folder / f"{source}.tsm"
            terrasigma.train(folder / source, model, start_from="builtin", steps=options.steps)
            answers = (
                terrasigma.classify_points(s.xyz, s.return_number, s.number_of_returns, model=model)
                for s in unseen
            )
            said = np.concatenate([answer.classification == WIRE for answer in answers])
            found = (said & is_wire).sum()
            recall, precision = found / is_wire.sum(), found / max(said.sum(), 1)
            print(f"trained on {source}/: wire recall {recall:.3f}, precision {precision:.3f}")


if __name__ == "__main__":
    main()
