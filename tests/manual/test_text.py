"""What the manual names exists: options, links, scripts, extras and targets."""

import ast
import re
import tomllib
from urllib.parse import unquote

import pytest
import typer
from manual_pages import PAGES, ROOT, SHELLS, blocks, prose

from terrasigma.cli import app

OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
COMMANDS = [words for block in blocks(*SHELLS) for words in block.commands()]
SCRIPTS = [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("training/*.py")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def options_of(command):
    """With those of the commands below it."""
    own = {name for param in command.params for name in (*param.opts, *param.secondary_opts)}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


def declared_in(script):
    nodes = ast.walk(ast.parse(script.read_text(encoding="utf-8")))
    calls = (n for n in nodes if getattr(getattr(n, "func", None), "attr", "") == "add_argument")
    return {getattr(word, "value", None) for call in calls for word in call.args}


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_options_named_in_prose_exist():
    root = typer.main.get_command(app)
    of_others = {word for words in COMMANDS if words[0] != "terrasigma" for word in words}
    anywhere = options_of(root).union(of_others, *map(declared_in, SCRIPTS))
    unknown, n_checked = [], 0
    for page in PAGES:
        for code in re.findall(r"`([^`]+)`", prose(page)):
            command, words = root, code.removeprefix("terrasigma ").split()
            while words and words[0] in getattr(command, "commands", {}):
                command = command.commands[words.pop(0)]
            # `roofs train` may be called `train` on its own page.
            group = root.commands.get(page.stem.partition("-")[0], command)
            known = anywhere if command is root else options_of(command) | options_of(group)
            if command is root and code.split()[0] in ("pip", "uv", "pipx", "dask", "pdal", "git"):
                continue
            # An option with a dot in it is PDAL's.
            named = set(OPTION.findall(re.sub(r"--\w+\.\w\S*", "", code))) - {"--help"}
            unknown += [f"{page.name}: {code}" for _ in named - known]
            n_checked += len(named)
    assert not unknown
    assert n_checked > 100


@each_page
def test_links_and_anchors_resolve(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    links = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r'(?:src|href)="([^"]+)"', text)
    for link in (link for link in links if "://" not in link):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_scripts_exist_and_take_their_options():
    spans = [code.split() for page in PAGES for code in re.findall(r"`([^`]+)`", prose(page))]
    lines = [" ".join(words) for words in (*COMMANDS, *spans)]
    runs = [found for line in lines for found in re.findall(r"\b(\w+/\w+\.py)(.*)", line)]
    runs = [(name, rest) for name, rest in runs if name.startswith(("benchmarks/", "training/"))]
    assert runs
    for name, rest in runs:
        assert set(OPTION.findall(rest)) <= declared_in(ROOT / name), name + rest


def test_extras_exist_and_are_quoted_for_every_shell():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = re.findall(r"(.)(?:\.|terrasigma)\[([\w,]+)\]", text)
    assert named
    for quote, names in named:
        assert set(names.split(",")) <= set(extras["optional-dependencies"])
        assert quote != "'", f"cmd would pass on the single quotes around [{names}]"


def test_make_targets_exist():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = set(re.findall(r"(?m)(?:^|`)make ([a-z]+)", text))
    makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
    assert set() < named <= set(re.findall(r"(?m)^(\w+):", makefile))


def test_no_command_of_ours_needs_single_quotes_or_hides_in_another_kind_of_block():
    for block in blocks(*SHELLS):
        assert not re.search(r"(?m)^terrasigma [^#\n]*'", block.text), f"cmd has none: {block}"
    for block in blocks("", "text", "console"):
        assert not re.search(r"(?m)^(\$ )?terrasigma ", block.text), f"fence it as sh: {block}"
