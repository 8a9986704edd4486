"""The Jinja environment, and the few things that templates cannot do for themselves."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from codegen.symbolic import Expression, Operation, Size
from codegen.system.undisturbed import undisturbed
from codegen.targets import LINE
from codegen.version import __version__

if TYPE_CHECKING:
    import jinja2


@undisturbed
def render(template: str, **values: object) -> str:
    text = _environment().get_template(template).render(values)
    paragraphs = (paragraph.strip("\n") for paragraph in text.split("\n\n"))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def plus(pointer: str, offset: Size) -> str:
    """Add an offset to a pointer. A sum is bracketed, so that no partial sum leaves the buffer."""
    text = str(offset)
    if " + " in text or " - " in text:
        return f"{pointer} + ({text})"
    return pointer if offset == 0 else f"{pointer} + {text}".replace("+ -", "- ")


def operand(value: Any) -> str:
    """Print a size or a `Pointer` as C."""
    if isinstance(value, int | Expression):
        return str(value)
    return plus(f"{'&' * value.is_address}{value.name}", value.offset)


def bare(size: Size) -> str:
    """Print a size without the brackets that `?:` needs inside a larger expression."""
    return str(size)[1:-1] if isinstance(size, Operation) and size.sign == "if_less" else str(size)


def by_macro(context: jinja2.runtime.Context, node: object) -> Any:
    """Print a statement with the macro of its class's name, given the fields that it lists."""
    macro = context.resolve(type(node).__name__)
    return macro(*(getattr(node, field) for field in macro.arguments))


@cache
def _environment() -> jinja2.Environment:
    import jinja2  # here, to keep `import codegen` quick

    package = Path(__file__).parents[1]
    environment = jinja2.Environment(
        # A wheel holds the templates inside the package; a checkout has them beside it.
        loader=jinja2.FileSystemLoader([package / "templates", package.parent / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        plus=plus,
        c=operand,
        bare=bare,
        macros=re.compile(r"(?m)^ *#define (\w+)").findall,
        formatted=lambda value, pattern: pattern.format(value),
        in_braces=lambda values: "{" + ", ".join(map(str, values)) + "}",
        # Indents a function's body, but for its first line and the preprocessor's lines.
        as_body=lambda text: re.sub(r"\n(?=[^#\n])", "\n    ", text.strip()),
        by_macro=jinja2.pass_context(by_macro),
        type=lambda value: type(value).__name__,
    )
    macro_named = jinja2.pass_context(lambda context, name: context.resolve(name))
    environment.globals.update(LINE=LINE, VERSION=__version__, macro_named=macro_named)
    environment.globals.update(prefix="", index_type="int64_t")
    return environment
