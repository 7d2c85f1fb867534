"""Every Python block in the manual, each in an empty folder."""

import ast

import pytest
from manual_pages import SHELLS, blocks
from stand_ins import variables

BLOCKS = list(blocks("python", "py"))
WRITTEN = {
    words[words.index("-o") + 1].rstrip("/")
    for block in blocks(*SHELLS)
    for words in block.commands("terrasigma")
    if "-o" in words
}


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_example(block, desk):
    tree = ast.increment_lineno(ast.parse(block.text), block.line)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        for argument in (*call.args, *call.keywords):
            for node in ast.walk(argument):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    # Outputs come after the inputs, and have the names that they have in commands.
                    is_output = node in call.args[1:] and node.value.rstrip("/") in WRITTEN
                    node.value = desk.word(node.value, block.page, is_output)
    exec(compile(tree, block.page, "exec"), variables(block.page.stem))
