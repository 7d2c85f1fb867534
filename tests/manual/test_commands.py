"""Every `terrasigma` command in the manual's blocks, each block in order in an empty folder."""

from pathlib import Path

import pytest
from manual_pages import SHELLS, blocks
from typer.testing import CliRunner

from terrasigma.cli import app

BLOCKS = [block for block in blocks(*SHELLS) if block.commands("terrasigma")]
ANSWERS = 0, 3, 4
"""The exit codes of a command that judges: accepted, rejected and inconclusive."""


def test_the_blocks_are_found():
    assert "README.md" in {block.page.name for block in BLOCKS}
    assert len(BLOCKS) > 20


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_commands(block, desk):
    for _, *given in block.commands("terrasigma"):
        is_output = [before in ("-o", "--output") for before in ["", *given[:-1]]]
        n_names = 2 if given[0] in ("spectral", "roofs", "scan") else 1
        words = given[:n_names] + [
            desk.word(word, block.page, written)
            for word, written in zip(given[n_names:], is_output[n_names:], strict=True)
        ]
        outputs = [Path(word) for word, written in zip(words, is_output, strict=True) if written]
        # A block may list several ways to make one output.
        words += ["--overwrite"] * any(path.exists() for path in outputs)
        run = CliRunner().invoke(app, words, catch_exceptions=False)
        assert run.exit_code in (ANSWERS if words[0] in ("accept", "accuracy") else [0]), (
            given,
            run.output,
        )
        assert run.stdout
        assert all(path.exists() or path.parts[0] == "memory:" for path in outputs), given
