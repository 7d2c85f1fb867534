"""Optional dependencies. One that is missing gets one line, before any work is done."""

from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from terrasigma.errors import MissingExtraError

_PACKAGE_NAMES = {"torch": "PyTorch", "skimage": "scikit-image", "yaml": "PyYAML"}


def require_extra(extra: str, modules: tuple[str, ...], user: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            package = _PACKAGE_NAMES.get(module, module)
            raise MissingExtraError(
                f"{user} needs {package}: install the extra, pip install '.[{extra}]'"
            )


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
