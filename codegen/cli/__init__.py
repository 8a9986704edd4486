"""The command line. `import codegen` does not load it."""

import signal
import sys
from io import TextIOWrapper
from typing import Annotated, NoReturn, cast

import typer

from codegen import system
from codegen.build.errors import CompileError
from codegen.cli.bench import bench
from codegen.cli.cache import cache
from codegen.cli.emit import emit, explain
from codegen.cli.transpose import transpose
from codegen.cli.tune import tune
from codegen.quoting import MAX_LENGTH, quoted, shortened
from codegen.version import __version__

_OPTIONS = {
    "with axis=": "with --axis",
    "axes='HW', order='WH'": "--axes HW --order WH",
    "None leaves one": "n leaves one",
}

app = typer.Typer(
    help="Generate, read and time C that changes the layout of an array.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(emit, name="emit")
app.command()(explain)
app.command()(bench)
app.command()(tune)
app.command()(transpose)
app.add_typer(cache, name="cache")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"tensor-codegen {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def main() -> NoReturn:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for names of cases
    _unwind_on_signals()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{shortened(error.format_message())} See --help.", error.exit_code)
    except CompileError as error:
        _fail(error.in_one_line(), 1)
    except OSError as error:
        _fail(_in_words(error), 1)
    except MemoryError as error:
        _fail(str(error) or "out of memory", 1)
    except (ValueError, TypeError) as error:
        _fail(_with_options(str(error)), 2)


def _with_options(message: str) -> str:
    """The library's advice names its own arguments, and here those are options."""
    for argument, option in _OPTIONS.items():
        message = message.replace(argument, option)
    return message


def _in_words(error: OSError) -> str:
    """Without Python's `[Errno 20]`."""
    if error.strerror is None:
        return shortened(str(error), 2 * MAX_LENGTH)
    return (
        error.strerror
        if error.filename is None
        else f"{quoted(str(error.filename))}: {error.strerror}"
    )


def _unwind_on_signals() -> None:
    """Exit through every `finally`, so that no half-written file stays."""
    stops = [signal.Signals[name] for name in system.STOP_SIGNALS]

    def stop(number: int, _frame: object) -> NoReturn:
        for other in stops:  # a second Ctrl-C must not cut the cleaning short
            signal.signal(other, lambda *_: None)
        sys.exit(128 + number)

    for number in stops:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)


def _fail(message: str, status: int) -> NoReturn:
    print("error:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
