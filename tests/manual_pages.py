"""The README and the pages under docs/, and the examples in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELLS = ("sh", "bash", "shell", "powershell")
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    def commands(self, program=None):
        """The words of each. A backslash or an open quote carries one on to the next line."""
        found, pending = [], ""
        for line in self.text.replace("\\\n", "").splitlines(keepends=True):
            try:
                words = shlex.split(pending := pending + line, comments=True)
            except ValueError:
                continue
            found.append([])
            for word in words:
                found.append([]) if word == "&&" else found[-1].append(word)
            pending = ""
        assert not pending, f"{self} leaves a quote open"
        return [words for words in found if words and program in (None, words[0])]


def blocks(*languages):
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for found in FENCED.finditer(text):
            if found[2] in languages:
                code = re.sub(rf"(?m)^{found[1]}", "", found[3])
                yield Block(page, text.count("\n", 0, found.start()) + 1, found[2], code)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))
