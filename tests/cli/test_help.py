import re
from collections import defaultdict

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from terrasigma.cli import app

ROOT = get_command(app)
LIDAR = {name: own for name, own in ROOT.commands.items() if not hasattr(own, "commands")}
COMMANDS = LIDAR | {
    f"{domain} {name}": own
    for domain, group in ROOT.commands.items()
    for name, own in getattr(group, "commands", {}).items()
}


def test_the_overview_gives_each_command_a_whole_sentence():
    words = " ".join(CliRunner().invoke(app, []).stdout.split())
    for name, command in ROOT.commands.items():
        assert f"{name} {command.help.partition('.')[0]}." in words


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_option_and_shows_no_python_type(name):
    text = CliRunner().invoke(app, [*name.split(), "--help"]).stdout
    assert not re.search(r"<\w+|\{\w+|Default: (None|False)", text)
    assert "--json" in text
    for param in COMMANDS[name].params:
        assert param.help
        assert param.param_type_name == "argument" or param.opts[0] in text


def test_an_option_is_the_same_in_every_command():
    meanings = defaultdict(set)
    for command in COMMANDS.values():
        for param in command.params:
            meanings[param.opts[0]].add((param.help, str(param.default)))
    shared = "json overwrite units separate workers memory scheduler contract reference-scheme"
    assert [name for name in shared.split() if len(meanings[f"--{name}"]) != 1] == []
