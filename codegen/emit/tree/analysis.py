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
    found: list[Expression] = []
    for field, value in vars(statement).items():
        if field not in _BODIES:
            _collect(value, found)
    return found


def constants(*parts: object) -> list[Named]:
    """Return the named sizes that these statements or sizes use, in order of dependency."""
    found: list[Expression] = []
    _collect(parts, found)
    return [symbol for symbol in symbols(found, expand=True) if isinstance(symbol, Named)]


def defining(named: Iterable[Named]) -> Body:
    """Define these sizes, with the arguments first. The rest must be in order of dependency."""
    ordered = sorted(named, key=lambda n: (0, n.name) if isinstance(n, Input) else (1, ""))
    # Two nests may plan for one argument as different numbers, and it is still read once.
    return tuple({(n.name, str(n.value)): Let(n.name, n.value) for n in ordered}.values())


def names_in(body: Body) -> set[str]:
    return {s.name.partition("[")[0] for node in walk(body) for s in symbols(operands(node))}


def with_unused(parameters: Iterable[Parameter], body: Body) -> Body:
    """Mark the parameters that `body` does not use, so that no compiler warns of them."""
    used = names_in(body)
    unused = tuple(Variable(name) for name, _ in parameters if name not in used)
    return (Ignore(unused), *body) if unused else body


def _collect(part: object, found: list[Expression]) -> None:
    if isinstance(part, Expression):
        found.append(part)
    elif isinstance(part, Pointer):
        found.append(Variable(part.name))
        _collect(part.offset, found)
    elif isinstance(part, tuple | list | Statement):
        for member in vars(part).values() if isinstance(part, Statement) else part:
            if not isinstance(member, int | str):
                _collect(member, found)
