"""Print the public interface. Run on a release, this makes its interface.json."""

import inspect
import json
import re

import typer

import codegen as cg
from codegen.cli import app

_SPECIAL = {"__call__", "__getitem__", "__setitem__", "__array__", "__len__"}


def parameters_of(member):
    if not callable(member):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(member).parameters.values()
    ]


def _members(name, kind):
    for member in dir(kind):
        value = inspect.getattr_static(kind, member)
        is_ours = getattr(getattr(kind, member), "__module__", "codegen") or ""
        is_public = member in _SPECIAL or not member.startswith("_")
        if is_public and is_ours.startswith("codegen") and not inspect.ismethoddescriptor(value):
            yield f"{name}.{member}", parameters_of(getattr(kind, member))
    for field in getattr(kind, "__dataclass_fields__", ()):
        yield f"{name}.{field}", None


def _python():
    layout = cg.Layout((2,), "u1")
    named = {name: getattr(cg, name) for name in cg.__all__}
    for name, value in (named | {"AccessKernel": type(cg.access_kernel(layout))}).items():
        yield name, None if name == "Kernel" else parameters_of(value)  # which users never make
        if isinstance(value, type):
            yield from _members(name, value)


def _options(command, path=""):
    for name, inner in getattr(command, "commands", {}).items():
        yield f"{path}{name}", sorted(option for p in inner.params for option in p.opts)
        yield from _options(inner, f"{path}{name} ")


def _c():
    blocked = cg.Layout((1, 3, 4), "f4", axes="NCW", order="NCW8c")
    kernels = {
        "fixed": cg.transpose_kernel((1, 0), "f4", (2, 3)),
        "open": cg.transpose_kernel((1, 0), "f4", convert=cg.Quantize([1, 2], axis=0)),
        "relayout": cg.relayout_kernel(cg.Layout((1, 3, 4), "f4", axes="NCW"), blocked),
        "access": cg.access_kernel(blocked),
        "open_access": cg.access_kernel(cg.Layout((None, 3), "c8")),
    }
    for name, kernel in kernels.items():
        public = "(?:_part|_offsets?|_read|_write|_locate|_indices|_gather|_scatter)?"
        source = kernel.emit(f"{name}_kernel").replace("__restrict ", "")
        source = re.sub(r",\n +", ", ", source)  # A long signature is broken after a comma.
        yield from re.findall(rf"\w+ {name}_kernel{public}\(.*\)$", source, re.MULTILINE)


def interface():
    commands = dict(_options(typer.main.get_command(app)))
    return {"python": dict(_python()), "commands": commands, "c": list(_c())}


if __name__ == "__main__":
    parts = (
        f' "{part}": '
        + (
            "{\n"
            + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in found.items())
            + "}"
            if isinstance(found, dict)
            else json.dumps(found, indent=2)
        )
        for part, found in interface().items()
    )
    print("{\n" + ",\n".join(parts) + "\n}")
