"""The disk cache: from a description to a loaded library, compiling only when it must.

An entry is named by a digest of all that went into it. Reading takes no lock: an entry that is
missing, damaged or deleted halfway through is simply built again. A builder loads its library
before it moves it into place, so nothing that happens to the cache can take it away.
"""

import os
import platform
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import _cffi_backend
import numpy as np

from codegen import system
from codegen.build import compiler, eviction, log
from codegen.build.claim import claim
from codegen.build.compiler import Compiler, find_compilers
from codegen.build.entry import Entry, delete
from codegen.build.errors import CompileError, as_typed
from codegen.build.fingerprint import digest, package_fingerprint
from codegen.build.folders import (
    FOLDER_SETTINGS,
    cache_folders,
    prepare,
    require_private,
    require_room,
)
from codegen.build.host import cpu_features
from codegen.build.loader import Library, bindings_for
from codegen.build.zig_cache import with_zig_cache
from codegen.system.undisturbed import undisturbed
from codegen.targets import Target

SETTINGS = ("CC", "PATH", *FOLDER_SETTINGS)

COMPILER_DIGITS = 8
"""The last of a name tell the compiler, so that a machine that has lost it can find the others."""


class Recipe(NamedTuple):
    """What to build. The two texts are slow to write, and are asked for only to compile.

    The description, the target and the package's code must determine them. They must not log.
    """

    description: str
    target: Target
    source: Callable[[], str]
    declarations: Callable[[], str]

    def __str__(self) -> str:
        return f"{' '.join(self.description[:200].split())} for {self.target.name}"


class DiskCache:
    """The cache as the settings have it now. Relative paths are resolved once, here."""

    def __init__(self) -> None:
        self.compilers: list[Compiler] = []
        """The one that last built a kernel comes first."""
        self._built_by = ""
        with suppress(CompileError):  # a build says so; what is in the cache needs none
            self._find_compilers()
        self.folders = cache_folders()
        self.package = package_fingerprint()
        machine = (sys.platform, platform.machine(), sys.maxsize, sorted(cpu_features()))
        tools = (compiler.CODE_FLAGS, _cffi_backend.__version__, np.__version__)
        self.context = digest(ascii((self.package, machine, tools)).encode())

    def find(self, description: str, target: Target) -> Entry | None:
        """Without a compiler, any one's entry will do. It may yet turn out to be damaged."""
        name = self._name(description, target)
        return self._find(name) if self.compilers else self._find_by_any_compiler(name)

    def load(self, recipe: Recipe) -> Library:
        try:
            return self._load_own(recipe)
        except CompileError:
            if entry := self._find_by_any_compiler(self._name(recipe.description, recipe.target)):
                with suppress(OSError):
                    return _read(entry, recipe)
            raise

    def load_once(self, recipe: Recipe) -> Library:
        """It leaves no entry behind, to push others out."""
        library = self.load(recipe)
        if entry := self.find(recipe.description, recipe.target):
            with suppress(OSError):
                for file in entry.bindings, entry.library, entry.source:
                    delete(file)
        return library

    def _find_compilers(self) -> None:
        compilers = find_compilers()
        self._built_by = digest(ascii(compilers[0].identity).encode())[:COMPILER_DIGITS]
        self.compilers = compilers

    def _load_own(self, recipe: Recipe) -> Library:
        if not self.compilers:
            self._find_compilers()  # one may have been installed since
        name = self._name(recipe.description, recipe.target)
        if entry := self._find(name):
            with suppress(OSError):  # perhaps only being replaced; the claim will tell
                return _read(entry, recipe)
        failures = [] if self.folders[1:] else ["there is no home folder"]
        for folder in self.folders:
            try:
                library = self._build_once(Entry(folder, name), recipe)
            except OSError as error:
                if error.errno is None:  # not the system's: a missing template, say
                    raise
                failures.append(f"{str(folder)!r} cannot be used: {error.strerror}")
            else:
                if failures:
                    _report_spare(failures[0], folder)
                return library
        raise CompileError(
            f"the kernel cache has nowhere to go: {'; '.join(failures)}",
            "Set CODEGEN_CACHE_DIR to a folder that you can write, on a disk with room.",
        )

    def _name(self, description: str, target: Target) -> str:
        kernel = digest(ascii((self.context, target, description)).encode())[COMPILER_DIGITS:]
        return f"codegen-{kernel}{self._built_by or '?' * COMPILER_DIGITS}"

    def _find_by_any_compiler(self, name: str) -> Entry | None:
        for folder in self.folders:
            with suppress(OSError):
                for library in folder.glob(f"{name[:-COMPILER_DIGITS]}*{system.LIBRARY_SUFFIX}"):
                    if entry := self._find(library.stem):
                        return entry
        return None

    def _find(self, name: str) -> Entry | None:
        for folder in self.folders:
            if (entry := Entry(folder, name)).exists():
                with suppress(OSError, CompileError):  # a build says what is wrong
                    require_private(folder)
                    return entry
        return None

    def _build_once(self, entry: Entry, recipe: Recipe) -> Library:
        prepare(entry.folder)
        try:
            with claim(entry.lock, patience=compiler.TIMEOUT_SECONDS):
                try:
                    return _read(entry, recipe)
                except OSError as error:
                    if entry.exists():
                        log.warning("rebuilding the damaged %s: %s", entry.library, error)
                return self._build(entry, recipe)
        finally:
            with suppress(OSError):
                eviction.trim(entry.folder, eviction.LIMIT_BYTES)

    def _build(self, entry: Entry, recipe: Recipe) -> Library:
        source, declarations, bindings = _texts(recipe)
        with entry.draft() as draft:
            draft.source.write_text(source, encoding="utf-8")
            try:
                library = self._compile_with_any(draft, recipe, declarations, bindings)
            except CompileError as error:
                require_room(draft.folder)  # the compiler is not to blame for a full disk
                entry.adopt(draft.source)
                remedy = f"{error.remedy} The C is in {str(entry.source)!r}."
                raise CompileError(error.problem, remedy, error.command, error.output) from None
            if package_fingerprint() == self.package:  # else the name no longer fits the C
                draft.seal(bindings)
                entry.adopt(draft.source, draft.library, draft.bindings)
        return library

    def _compile_with_any(
        self, draft: Entry, recipe: Recipe, declarations: str, bindings: str
    ) -> Library:
        """A `cc` may be there and fail: a Mac's stub for the developer tools, or too old a gcc."""
        errors = []
        for candidate in (compilers := self.compilers):
            try:
                _compile(candidate, draft, recipe, declarations)
                library = _load_new(draft, bindings)
            except CompileError as error:
                log.info("%s", error.in_one_line())
                errors.append(error)
                draft.library.unlink(missing_ok=True)
            else:
                self.compilers = [candidate, *(other for other in compilers if other != candidate)]
                return library
        first, others = errors[0], ", ".join(as_typed(other.command) for other in compilers[1:])
        if others:
            remedy = f"{others} failed too. Set CC to gcc 11, clang or zig cc 0.16, or a later one."
            raise CompileError(first.problem, remedy, first.command, first.output)
        raise first


def disk_cache() -> DiskCache:
    return _for_settings((system.user_id(), *map(os.environ.get, SETTINGS)))


def is_on_disk(description: str, target: Target) -> bool:
    """Whether there is an entry, which may yet turn out to be damaged."""
    try:
        return disk_cache().find(description, target) is not None
    except Exception:  # a load says what is wrong
        return False


def has_compiler() -> bool:
    """Whether there is one, or the user has named one."""
    return bool(os.environ.get("CC", "").strip() or disk_cache().compilers)


@lru_cache(maxsize=8)
def _for_settings(_: tuple[object, ...]) -> DiskCache:
    return DiskCache()


@undisturbed
def _texts(recipe: Recipe) -> tuple[str, str, str]:
    """Planning, Jinja and cffi's parser import modules and take locks."""
    source, declarations = recipe.source(), recipe.declarations()
    return source, declarations, bindings_for(declarations)


def _compile(chosen: Compiler, draft: Entry, recipe: Recipe, declarations: str) -> None:
    flags = compiler.flags_here(recipe.target)
    compile = partial(chosen.compile, draft.source, draft.library, declarations, flags)
    start = time.perf_counter()
    command = with_zig_cache(compile, draft.folder) if chosen.is_zig else compile({})
    log.info("compiled %s in %.2f s: %s", recipe, time.perf_counter() - start, as_typed(command))


def _read(entry: Entry, recipe: Recipe) -> Library:
    library = Library(entry.library, entry.verified_bindings())
    entry.mark_used()
    log.debug("loaded %s from %s", recipe, entry.library)
    return library


def _load_new(draft: Entry, bindings: str) -> Library:
    try:
        return Library(draft.library, bindings)
    except OSError as error:
        remedy = "Check that CC builds for this machine."
        raise CompileError("the compiled kernel does not load", remedy, (), str(error)) from None


@cache
def _report_spare(reason: str, spare: Path) -> None:
    log.warning("keeping kernels in %s, since %s; CODEGEN_CACHE_DIR sets the place", spare, reason)
