"""Find the statements in a tree and the names that they use."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from codegen.emit.tree.nodes import Body, Ignore, Let, Pointer, Statement
from codegen.emit.tree.signature import Parameter
from codegen.symbolic import Expression, Input, Named, Variable, symbols

_BODIES = ("body", "otherwise")


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Yield every statement, each before those inside it."""
    for statement in body:
        yield statement
        for field in _BODIES:
            yield from walk(getattr(statement, field, ()))


def operands(statement: Statement) -> list[Expression]:
    """Return the sizes and names that a statement uses, apart from those in its body."""
    return list(_expressions(v for field, v in vars(statement).items() if field not in _BODIES))


def constants(parts: Iterable[object]) -> list[Named]:
    """Return the named sizes that these statements or sizes use, in order of dependency."""
    return [s for s in symbols(_expressions(parts), expand=True) if isinstance(s, Named)]


def defining(named: Iterable[Named]) -> Body:
    """Define these sizes, with the arguments first. The rest must be in order of dependency."""
    ordered = sorted(named, key=lambda n: (0, n.name) if isinstance(n, Input) else (1, ""))
    # Two nests may plan for one argument as different numbers, and it is still read once.
    return tuple({(n.name, str(n.value)): Let(n.name, n.value) for n in ordered}.values())


def names_in(parts: Iterable[object]) -> set[str]:
    """Return the variables that these statements or sizes use. `shape[0]` counts as `shape`."""
    return {symbol.name.partition("[")[0] for symbol in symbols(_expressions(parts))}


def with_unused(parameters: Iterable[Parameter], body: Body) -> Body:
    """Mark the parameters that `body` does not use, so that no compiler warns of them."""
    used = names_in(body)
    unused = tuple(Variable(name) for name, _ in parameters if name not in used)
    return (Ignore(unused), *body) if unused else body


def _expressions(parts: Iterable[object]) -> Iterator[Expression]:
    for part in parts:
        if isinstance(part, Expression):
            yield part
        elif isinstance(part, Pointer):
            yield from _expressions((Variable(part.name), part.offset))
        elif isinstance(part, Statement):
            yield from _expressions(vars(part).values())
        elif isinstance(part, tuple):
            yield from _expressions(part)
