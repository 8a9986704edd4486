"""The ways to take a kernel's C elsewhere. None of them needs a compiler."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from cffi import FFI

from codegen.build.compiler import CODE_FLAGS
from codegen.build.loader import parse_declarations
from codegen.describe.origin import Delivery, checked_delivery
from codegen.emit.export import Extension
from codegen.emit.names import checked_name
from codegen.quoting import quoted
from codegen.system.whole_output import whole_output


class Exportable(ABC):
    """A kernel whose C can be taken out. Its methods share these arguments:

    name: that of the C function, or the start of each. By default it is the kernel's kind:
        transpose, relayout or access.
    optimize: "size" gives plain loops in C99, for a microcontroller, whatever the target.
    values: "constants" compiles a conversion's values in. With "arguments", the functions take a
        pointer to each after their other arrays, in the order of the conversion's own arguments.
    """

    _kind: str

    def emit(
        self, name: str | None = None, *, optimize: str = "speed", values: str = "constants"
    ) -> str:
        """Return one self-contained C file."""
        return next(self._files(checked_delivery(self._name(name), optimize, values)))

    def export(
        self,
        folder: str | os.PathLike[str],
        name: str | None = None,
        *,
        optimize: str = "speed",
        values: str = "constants",
    ) -> tuple[Path, Path]:
        """Write NAME.c and NAME.h, for C and C++, and return their paths."""
        name = self._name(name)
        delivery = checked_delivery(name, optimize, values, has_header=True)
        paths = Path(folder, f"{name}.c"), Path(folder, f"{name}.h")
        _write_together(Path(folder), dict(zip(paths, self._files(delivery))))
        return paths

    def ffi_builder(
        self, module_name: str, name: str | None = None, *, values: str = "constants"
    ) -> FFI:
        """Return a builder for setuptools' `cffi_modules`. Its module needs only cffi.

        A wheel runs on other machines, so a kernel that names no target is built for what every
        CPU of this architecture has, and not for the best that this one has.
        """
        _check_module_name(module_name)
        extension = self._extension(checked_delivery(self._name(name), "speed", values))
        builder = parse_declarations(extension.declarations)
        flags = [*CODE_FLAGS, *extension.flags]
        builder.set_source(module_name, extension.source, extra_compile_args=flags)
        return builder

    def _name(self, name: str | None) -> str:
        return self._kind if name is None else checked_name(name)

    @abstractmethod
    def _files(self, delivery: Delivery) -> Iterator[str]:
        """Yield the text of the C file, and then that of its header."""

    @abstractmethod
    def _extension(self, delivery: Delivery) -> Extension: ...


def _check_module_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"module_name {quoted(name)} is not a string")
    if not (name.isascii() and all(part.isidentifier() for part in name.split("."))):
        raise ValueError(
            f"module_name {quoted(name)} is not a dotted name, such as 'package._kernel'"
        )


def _write_together(folder: Path, texts: dict[Path, str]) -> None:
    """Write the files under temporary names, and rename them only once all are complete."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{str(folder)!r} is a file; name a folder for the C to go in")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for path, text in texts.items():
            content = text.encode()
            try:
                draft = drafts.enter_context(whole_output(path, len(content)))
                draft.write(content)
                draft.flush()
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
