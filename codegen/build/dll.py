"""How a library for Windows is built, there or from another system."""

import re
from collections.abc import Sequence
from pathlib import Path

from codegen.emit.templates import render


def dll_commands(
    compiler: Sequence[str], source: Path, library: Path, declarations: str, *, is_zig: bool
) -> list[list[str]]:
    """`compiler` has its flags. A file that the commands need is written beside `library`."""
    compiler = [word for word in compiler if word != "-fPIC"]  # an error, for Microsoft's ABI
    glue = library.with_suffix(".s")
    # cffi lets a function be declared and missing, and the linker does not.
    text = source.read_text(encoding="utf-8")
    names = [name for name in _functions(declarations) if f"{name}(" in text]
    glue.write_text(render("dll.s.j2", names=names, is_bare=is_zig))
    link = [str(glue), "-shared", "-o", str(library)]
    if not is_zig:
        return [[*compiler, str(source), *link]]
    # zig would take minutes to build MinGW's runtime, and Windows' own has all that kernels call.
    # It takes two steps, since -nostdlib hides the headers too.
    code = str(library.with_suffix(".obj"))
    return [
        [*compiler, "-c", str(source), "-o", code],
        [*compiler, code, *link, "-nostdlib", "-lucrtbase", "-lkernel32"],
    ]


def _functions(declarations: str) -> list[str]:
    """
    >>> _functions("typedef void f(int); struct s { f *g; }; char *one(void); int two(f *, int);")
    ['one', 'two']
    """
    statements = (text for text in declarations.split(";") if "typedef" not in text.split())
    return [found[1] for text in statements if (found := re.search(r"(\w+)\(", text))]
