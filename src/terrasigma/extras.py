"""Optional dependencies. One that is missing gets one line, before any work is done."""

from importlib.util import find_spec

from terrasigma.errors import MissingExtraError

_PACKAGE_NAMES = {"torch": "PyTorch"}


def require_extra(extra: str, modules: tuple[str, ...], user: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            package = _PACKAGE_NAMES.get(module, module)
            raise MissingExtraError(
                f"{user} needs {package}: install the extra, pip install '.[{extra}]'"
            )
