"""Optional dependencies. One that is missing gets one line, before any work is done."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from terrasigma.errors import MissingExtraError
from terrasigma.shell import command_line

_PACKAGE_NAMES = {"torch": "PyTorch", "skimage": "scikit-image", "yaml": "PyYAML"}


def require_extra(extra: str, modules: tuple[str, ...], user: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            package = _PACKAGE_NAMES.get(module, module)
            raise MissingExtraError(
                f"{user} needs {package}, from the extra [{extra}]: {_install_command(extra)}"
            )


def _install_command(extra: str) -> str:
    """It names the extra's packages, since the clone or wheel that we came from may be gone."""
    from importlib import metadata

    from packaging.requirements import Requirement

    distribution = metadata.distribution("terrasigma")
    wanted = set()
    for needed in map(Requirement, distribution.requires or ()):
        marker, needed.marker = needed.marker, None
        if marker and f'extra == "{extra}"' in str(marker) and marker.evaluate({"extra": extra}):
            wanted.add(str(needed))
    # uv's environments have no pip, and those of pipx and `uv tool` are never the active one.
    if (distribution.read_text("INSTALLER") or "").strip() == "uv":
        return command_line("uv", "pip", "install", "--python", sys.executable, *sorted(wanted))
    return command_line(sys.executable, "-m", "pip", "install", *sorted(wanted))


def on_first_use(
    package: str,
    homes: Mapping[str, str],
    needs: tuple[str, ...] = (),
    own_needs: Mapping[str, tuple[str, ...]] | None = None,
) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module only when asked.

    So `--help` loads nothing heavy. `needs` are modules from the extra of the package's name;
    `own_needs` replace them for some names.
    """
    extra = package.rpartition(".")[2]

    def lookup(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        require_extra(extra, (own_needs or {}).get(name, needs), f"{extra} {name}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return lookup
