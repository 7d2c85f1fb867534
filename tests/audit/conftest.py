from dataclasses import dataclass
from itertools import count
from pathlib import Path

import laspy
import numpy as np
import pytest
from scenes import survey, write_survey

from terrasigma import audit
from terrasigma.lidar.auditing.folder import open_audit


@dataclass
class Audited:
    result: object
    source: Path
    error: np.ndarray
    suggested: np.ndarray
    findings: list
    rows: list

    @property
    def in_findings(self):
        return np.isin(np.arange(len(self.error)), np.concatenate([[], *self.rows]))


@pytest.fixture(scope="session")
def scene():
    return survey(size=110, density=6, landscape="demo")


@pytest.fixture(scope="session")
def audited(scene, tmp_path_factory):
    """Audit the scene as delivered with these codes."""
    folder, numbers = tmp_path_factory.mktemp("audits"), count()

    def run(codes, scene=scene, tile=(), contract=None, **options):
        own = folder / str(next(numbers))
        own.mkdir()
        source = write_survey(own / "tile.laz", scene, classification=codes, **dict(tile))
        if contract:
            (own / "contract.toml").write_text(contract)
            options["contract"] = own / "contract.toml"
        result = audit(source, own / "audit", **options)
        las, opened = laspy.read(own / "audit" / "tile.laz"), open_audit(own / "audit")
        fields, findings = np.array([las.label_error, las.suggested_class]), opened.findings()
        return Audited(result, source, *fields, findings, opened.rows(findings))

    return run
