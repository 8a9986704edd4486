"""Check a tree before it is printed. A failure is a fault of the generator, never of its user."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from codegen.emit.tree import nodes
from codegen.emit.tree.analysis import names_in, operands, walk
from codegen.emit.tree.nodes import Body, Function, Pointer, Statement
from codegen.emit.tree.signature import Parameter
from codegen.symbolic import Operation, Size, Variable
from codegen.targets import SEGMENT

Scope = dict[str, Statement | Parameter]


class MalformedKernel(RuntimeError):
    pass


def verify(body: Body, outer: Scope | None = None) -> None:
    scope = dict(outer or {})
    for statement in body:
        if unset := names_in(operands(statement)) - scope.keys():
            raise MalformedKernel(f"{min(unset)} is not set in {statement}")
        for problem in _problems(statement, scope):
            raise MalformedKernel(f"{problem} in {statement!r:.500}")
        inner = dict(scope) if isinstance(statement, nodes.For) else scope
        for name in filter(None, getattr(statement, "names", [getattr(statement, "name", "")])):
            if name in scope:
                raise MalformedKernel(f"{name} is set twice")
            inner[name] = statement
        if isinstance(statement, Function):
            inner = scope | {parameter.name: parameter for parameter in statement.parameters}
            if inner[statement.name] is statement:  # Nothing recurses, so a local may hide it.
                del inner[statement.name]
        for field in ("body", "otherwise"):
            verify(getattr(statement, field, ()), inner)


def _problems(statement: Statement, scope: Scope) -> Iterator[str]:
    def have_width(width: int, *vectors: Variable) -> bool:
        return all(getattr(scope[vector.name], "width", None) == width for vector in vectors)

    for divisor in _unsafe_divisors(operands(statement), scope):
        yield f"the divisor {divisor} could be zero"
    written: tuple[Pointer, ...] = ()
    match statement:
        case nodes.Shuffle(_, size, left, right, picks):
            if not have_width(size, left, right):
                yield "vectors differ in width"
            if size % len(picks) or max(picks) >= 2 * len(picks):
                yield "a pick is out of range"
        case nodes.Pack(_, size, fields, bits):
            if not have_width(size, *fields) or len(fields) * bits > 8:
                yield "the fields do not make up a byte"
        case nodes.Store(vector, size, written, is_nontemporal):
            if not have_width(size, vector) or size % len(written):
                yield "the pieces do not make up the vector"
            if is_nontemporal and written[1:]:
                yield "a non-temporal store is in pieces"
        case nodes.StoreZipped(vectors, _, dst):
            written = (dst,)
            if not have_width(SEGMENT, *vectors):
                yield "vectors differ in width"
        case nodes.CopyRow(dst=dst) | nodes.ZeroRow(dst=dst) | nodes.Convert(dst=dst):
            written = (dst,)
        case nodes.Call(function, arguments):
            callee = scope[function.name]
            if not isinstance(callee, Function) or len(arguments) != len(callee.parameters):
                yield "the arguments do not fit the function"
        case Function(role="schedule", body=body):
            if _bypasses_cache(body, scope) and nodes.Fence not in map(type, body):
                yield "no fence follows the non-temporal stores"
    for pointer in written:
        target = scope[pointer.name]
        if getattr(target, "kind", "writes") != "writes" or isinstance(target, nodes.Zeros):
            yield f"{pointer.name} is read-only"


def _unsafe_divisors(sizes: Iterable[Size], scope: Scope) -> Iterator[Size]:
    """A divisor must be a positive number, `parts`, or a count of panels inside the loop over them.

    The caller promises that `parts` is positive, and that loop would not run if a count were zero.
    """
    for size in sizes:
        if isinstance(size, Operation):
            yield from _unsafe_divisors(size.operands, scope)
            if size.sign in ("/", "%"):
                divisor = size.operands[1]
                bounds = map(scope.get, ("panels", "last")) if "panel" in scope else ()
                is_positive = isinstance(divisor, int) and divisor > 0
                if not (is_positive or str(divisor) in ("parts", *names_in(bounds))):
                    yield divisor


def _bypasses_cache(body: Body, scope: Scope) -> bool:
    for statement in walk(body):
        match statement:
            case nodes.Store(is_nontemporal=True) | nodes.CopyRow(
                "copy_nontemporal" | "copy_combined"
            ):
                return True
            case nodes.Call(function) if isinstance(callee := scope.get(function.name), Function):
                if _bypasses_cache(callee.body, scope):
                    return True
    return False
