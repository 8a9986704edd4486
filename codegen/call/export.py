"""The ways to take a kernel's C elsewhere. None of them needs a compiler."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from cffi import FFI

from codegen.build.compiler import CODE_FLAGS
from codegen.build.loader import parse_declarations
from codegen.describe.origin import Delivery, checked_optimize
from codegen.emit.export import Extension, Pair
from codegen.emit.names import checked_name
from codegen.quoting import quoted
from codegen.system.whole_output import whole_output


class Exportable(ABC):
    """`name` is that of the C function, or the start of each. By default it is the kernel's kind:
    transpose, relayout or access. A conversion's values are compiled in.

    `optimize="size"` gives plain loops in C99, for a microcontroller, whatever the target.
    """

    def emit(self, name: str | None = None, *, optimize: str = "speed") -> str:
        """One self-contained C file."""
        return self._source(Delivery(self._name(name), checked_optimize(optimize)))

    def export(
        self, folder: str | os.PathLike[str], name: str | None = None, *, optimize: str = "speed"
    ) -> tuple[Path, Path]:
        """Write NAME.c and NAME.h, for C and C++, and return their paths."""
        name = self._name(name)
        pair = self._pair(Delivery(name, checked_optimize(optimize), has_header=True))
        source, header = Path(folder, f"{name}.c"), Path(folder, f"{name}.h")
        _write_together(Path(folder), {source: pair.source, header: pair.header})
        return source, header

    def ffi_builder(self, module_name: str, name: str | None = None) -> FFI:
        """A builder for setuptools' `cffi_modules`. The module that it makes needs only cffi.

        A wheel runs on other machines, so a kernel that names no target is built for what every
        CPU of this architecture has, and not for the best that this one has.
        """
        _check_module_name(module_name)
        extension = self._extension(self._name(name))
        builder = parse_declarations(extension.declarations)
        flags = [*CODE_FLAGS, *extension.flags]
        builder.set_source(module_name, extension.source, extra_compile_args=flags)
        return builder

    def _name(self, name: str | None) -> str:
        return self._kind if name is None else checked_name(name)

    @property
    @abstractmethod
    def _kind(self) -> str: ...

    @abstractmethod
    def _source(self, delivery: Delivery) -> str: ...

    @abstractmethod
    def _pair(self, delivery: Delivery) -> Pair: ...

    @abstractmethod
    def _extension(self, name: str) -> Extension: ...


def _check_module_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"module_name {quoted(name)} is not a string")
    if not (name.isascii() and all(part.isidentifier() for part in name.split("."))):
        raise ValueError(
            f"module_name {quoted(name)} is not a dotted name, such as 'package._kernel'"
        )


def _write_together(folder: Path, texts: dict[Path, str]) -> None:
    """No file takes its name until all are written."""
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
