"""Build a library for Windows, on Windows or from another system."""

import re
from collections.abc import Sequence
from pathlib import Path

from codegen.emit.templates import render


def dll_commands(
    compiler: Sequence[str], source: Path, library: Path, declarations: str, *, is_zig: bool
) -> list[list[str]]:
    """Return the commands to run, and write beside `library` an assembly file that they need.

    `compiler` is a command with its flags.
    """
    compiler = [word for word in compiler if word != "-fPIC"]  # Microsoft's ABI refuses it.
    glue = library.with_suffix(".s")
    # cffi allows a declared function to be missing, but the linker cannot export such a one.
    text = source.read_text(encoding="utf-8")
    names = [name for name in _functions(declarations) if f"{name}(" in text]
    glue.write_text(render("dll.s.j2", names=names, is_bare=is_zig))
    link = [str(glue), "-shared", "-o", str(library)]
    if not is_zig:
        return [[*compiler, str(source), *link]]
    # zig would take minutes to build MinGW's runtime, so we link to Windows' own instead. Compiling
    # is a separate step, because -nostdlib would hide the headers too.
    code = str(library.with_suffix(".obj"))
    return [
        [*compiler, "-c", str(source), "-o", code],
        [*compiler, code, *link, "-nostdlib", "-lucrtbase", "-lkernel32"],
    ]


def _functions(declarations: str) -> list[str]:
    """List the names of the declared functions.

    >>> _functions("typedef void f(int); struct s { f *g; }; char *one(void); int two(f *, int);")
    ['one', 'two']
    """
    statements = (text for text in declarations.split(";") if "typedef" not in text.split())
    return [found[1] for text in statements if (found := re.search(r"(\w+)\(", text))]
