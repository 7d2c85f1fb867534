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

app = typer.Typer(
    help="Classify or audit lidar, and say where its classes are likely to be wrong.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    classify.classify,
    audit.audit,
    review.review,
    apply.apply,
    accept.accept,
    corridor.corridor,
    objects.objects,
    accuracy.accuracy,
    train.train,
    evaluate.evaluate,
):
    app.command()(command)
app.add_typer(spectral.app, name="spectral")
app.add_typer(roofs.app, name="roofs")
app.add_typer(road.app, name="road")
app.add_typer(scan.app, name="scan")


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
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Searching Numba's many objects for cycles is a fifth of a small tile's time.
    gc.set_threshold(1_000_000)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="terrasigma", standalone_mode=False))
    except typer.TyperException as error:
        fail(f"{error.format_message().rstrip('.')}; see --help")
    except (terrasigma.TerrasigmaError, OSError) as error:
        fail(str(error))
    finally:
        # Triton, which PyTorch may load, prints a list of leaks unless it is collected.
        if "triton" not in sys.modules:
            gc.freeze()
