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

_AS_OPTIONS = {
    "with axis=": "with --axis",
    "axes='HW', order='WH'": "--axes HW --order WH",
    "None leaves one": "n leaves one",
}
"""The library's advice names its own arguments, which on the command line are options."""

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


@app.callback(invoke_without_command=True)
def _global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"tensor-codegen {__version__}")
        raise typer.Exit


def main() -> NoReturn:
    # A benchmark case's name may have characters that the terminal lacks.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    _unwind_on_signals()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{shortened(error.format_message())} See --help.", error.exit_code)
    except CompileError as error:
        _fail(error.in_one_line(), 1)
    except OSError as error:
        # Python's own wording would start with `[Errno 20]`.
        place = "" if error.filename is None else f"{quoted(str(error.filename))}: "
        _fail(place + (error.strerror or shortened(str(error), 2 * MAX_LENGTH)), 1)
    except MemoryError as error:
        _fail(str(error) or "out of memory", 1)
    except (ValueError, TypeError) as error:
        message = str(error)
        for argument, option in _AS_OPTIONS.items():
            message = message.replace(argument, option)
        _fail(message, 2)


def _unwind_on_signals() -> None:
    """Turn signals into `SystemExit`, so that every `finally` runs and no partial file stays."""
    stops = [signal.Signals[name] for name in system.STOP_SIGNALS]

    def stop(number: int, _frame: object) -> NoReturn:
        for other in stops:  # A second Ctrl-C must not cut the cleaning short.
            signal.signal(other, lambda *_: None)
        sys.exit(128 + number)

    for number in stops:
        # `nohup` ignores SIGHUP, and that must stay.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


def _fail(message: str, status: int) -> NoReturn:
    print("error:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
