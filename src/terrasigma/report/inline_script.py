"""Modules of `scripts/` as one script, for a page that is a single file."""

import base64
import hashlib
import re
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class InlineScript:
    text: str

    @classmethod
    def of(cls, *names: str) -> InlineScript:
        """Name each module after those that it imports."""
        scripts = files("terrasigma.report") / "scripts"
        text = "\n".join((scripts / name).read_text(encoding="utf-8") for name in names)
        return cls(re.sub(r"(?m)^(import .*\n|export )", "", text))

    @property
    def hash(self) -> str:
        """By which the page allows this script and no other."""
        return "sha256-" + base64.b64encode(hashlib.sha256(self.text.encode()).digest()).decode()
