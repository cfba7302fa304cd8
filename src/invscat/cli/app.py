"""The `invscat` command: its subcommands, its entry points and its handling of errors."""

import io
import sys
from typing import Annotated

import typer

import invscat
from invscat.allocator import tune_allocator, tune_garbage_collector
from invscat.cli.benchmark import benchmark
from invscat.cli.calibrate import calibrate
from invscat.cli.design import design
from invscat.cli.init import init
from invscat.cli.inspect import export, info, plot
from invscat.cli.reconstruct import EXIT_UNTRUSTED_RESULT, demo, reconstruct
from invscat.cli.simulate import simulate
from invscat.cli.terminal import print_log_messages, print_message
from invscat.cli.threads import limit_thread_spinning
from invscat.cli.train import dataset, train
from invscat.interrupts import retry_discarded_interrupts

# The status that Typer gives a usage error too.
EXIT_BAD_INPUT = 2

_COMMANDS = (
    demo,
    init,
    reconstruct,
    info,
    calibrate,
    simulate,
    plot,
    export,
    dataset,
    train,
    design,
    benchmark,
)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command in _COMMANDS:
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"invscat {invscat.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """From measured microwave fields to an image of permittivity."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command line, by default `sys.argv`, and raise `SystemExit` with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output on Windows has a legacy code page, which lacks characters such as Greek letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with retry_discarded_interrupts(), print_log_messages():
            app(arguments, prog_name="invscat")
    except invscat.InvscatError as error:
        print_message(f"error: {error}")
        sys.exit(EXIT_BAD_INPUT if isinstance(error, invscat.InputError) else EXIT_UNTRUSTED_RESULT)


def run() -> None:
    """Run `main` with the process-wide threads, allocator and garbage collector tuned for it."""
    limit_thread_spinning()
    tune_allocator()
    tune_garbage_collector()
    main()
