"""The command line. Each command is a thin shell over one function of `terrasigma`."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

import terrasigma
from terrasigma.cli import (
    accept,
    accuracy,
    apply,
    audit,
    classify,
    corridor,
    demo,
    evaluate,
    objects,
    review,
    road,
    roofs,
    scan,
    spectral,
    train,
)
from terrasigma.cli.console import fail
from terrasigma.cli.help import App

app = App(
    "Classify or audit lidar, and say where its classes are likely to be wrong.",
    epilog="Start with `terrasigma demo`. Every command has its own --help.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for title, commands in {
    "Classify": (demo.demo, classify.classify, train.train, evaluate.evaluate),
    "Check a delivery": (audit.audit, review.review, apply.apply, accept.accept),
    "Measure": (accuracy.accuracy, corridor.corridor, objects.objects),
}.items():
    for command in commands:
        app.command(rich_help_panel=title)(command)
for domain in (roofs, spectral, road, scan):
    app.add_typer(domain.app, name=domain.__name__.rpartition(".")[2], rich_help_panel="Other data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"terrasigma {terrasigma.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Hold the options that come before a command."""


def main() -> None:
    # Nothing here multiplies large matrices in NumPy, and idle BLAS threads spin on our cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Unwind on a polite kill as on Ctrl-C, so that partial outputs are removed.
    for number in signal.Signals:
        is_polite = number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
        if is_polite and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Searching Numba's many objects for cycles is a fifth of a small tile's time.
    gc.set_threshold(1_000_000)
    # Windows' shells leave wildcards to the program. These commands read no patterns themselves.
    expand = sys.argv[1:2] in (["road"], ["scan"])
    try:
        sys.exit(app(prog_name="terrasigma", standalone_mode=False, windows_expand_args=expand))
    except typer.TyperException as error:
        message = error.format_message()
        fail(message if message.endswith("?") else f"{message.rstrip('.')}; see --help")
    except (terrasigma.TerrasigmaError, OSError) as error:
        fail(str(error))
    finally:
        # Triton, which PyTorch may load, prints a list of leaks unless it is collected.
        if "triton" not in sys.modules:
            gc.freeze()
