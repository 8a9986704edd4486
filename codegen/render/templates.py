"""The Jinja environment, and the few things that templates cannot do for themselves."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from codegen.plan import tuning
from codegen.signals import undisturbed
from codegen.symbolic import Expression, Named, Size, symbols

if TYPE_CHECKING:
    import jinja2


@undisturbed
def render(template: str, **values: object) -> str:
    text = _environment().get_template(template).render(values)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def constants(*parts: object) -> list[Named]:
    """The named values that these parts of a plan need, each after those that it needs."""
    return [s for s in symbols(sizes_in(parts), expand=True) if isinstance(s, Named)]


def sizes_in(part: object) -> Iterator[Expression]:
    if isinstance(part, Expression):
        yield part
    elif isinstance(part, tuple | list):
        for member in part:
            yield from sizes_in(member)
    elif is_dataclass(part):
        yield from sizes_in([getattr(part, field.name) for field in fields(part)])


def plus(pointer: str, offset: Size) -> str:
    """Brackets keep every intermediate pointer inside its buffer."""
    text = str(offset)
    if " + " in text or " - " in text:
        return f"{pointer} + ({text})"
    return pointer if offset == 0 else f"{pointer} + {text}".replace("+ -", "- ")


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
    environment.filters["plus"] = plus
    environment.filters["formatted"] = lambda value, pattern: pattern.format(value)
    environment.globals.update(constants=constants, tuning=tuning)
    return environment
