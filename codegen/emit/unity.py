"""Let several kernels' C share one translation unit, as in a unity build."""

import re

from codegen.emit.templates import render

_DEFINITIONS = re.compile(
    r"^(?:__\S+ )?(?:static|ALWAYS_INLINE|NEVER_INLINE) [^(\[=\n]*?(\w+)[(\[]"
    r"|^typedef .*?(\w+) __attribute__",
    re.MULTILINE,
)
"""Templates indent everything that is not at file scope."""

_SHARED_TYPES = re.compile(r"vec\d+|[fiu]\d+x\d+(_picks)?")
"""These mean the same in every kernel, and C11 lets a program repeat them."""

_WORDS = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"|\b(struct )?([A-Za-z_]\w*)', re.DOTALL)
"""Comments and strings match too, so that their words are passed over."""


def kept_apart(source: str, name: str) -> str:
    r"""Helpers start with the kernel's name, and macros end with the file.

    >>> print(kept_apart("#define ONE 1\nstatic int min(struct a *); /* min */\n", "k"), end="")
    #define ONE 1
    static int k_min(struct k_a *); /* min */
    <BLANKLINE>
    #undef ONE
    """
    macros = dict.fromkeys(re.findall(r"^\s*#define (\w+)", source, re.MULTILINE))
    defined = map("".join, _DEFINITIONS.findall(source))
    helpers = {n for n in defined if not (n.startswith(f"{name}_") or _SHARED_TYPES.fullmatch(n))}

    def renamed(found: re.Match[str]) -> str:
        struct, word = found.groups("")
        return f"{struct}{name}_{word}" if struct or word in helpers else found[0]

    return render("unity.c.j2", source=_WORDS.sub(renamed, source), macros=macros)
