"""Say why a first run is slow."""

from contextlib import AbstractContextManager

from numba.core import event

from terrasigma.progress import Notify

_ONCE = "compiling for this computer, which can take a minute; later runs skip this"
_ALWAYS = (
    "compiling for this computer, which can take a minute; to do it only once, set "
    "NUMBA_CACHE_DIR to a folder that you can write to"
)


def telling_of_compilation(notify: Notify) -> AbstractContextManager[None]:
    class Listener(event.Listener):
        def on_start(self, started: event.Event) -> None:
            # Helpers, ours and Numba's, are compiled within kernels and have no cache of their own.
            if (function := started.data["dispatcher"]).targetoptions.get("nogil"):
                notify(_ONCE if function.stats.cache_path else _ALWAYS)

        def on_end(self, _: event.Event) -> None:
            """The bars show that work goes on."""

    return event.install_listener("numba:compile", Listener())
