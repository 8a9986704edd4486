"""The disk cache: from a recipe to a loaded library, compiling only when it must.

An entry is named by a digest of all that went into it: the request, the target, this package's code
and templates, the versions of numpy and cffi, the compiler and its flags, the system and the CPU.

Reading takes no lock: an entry that is missing, damaged or deleted halfway through is simply built
again. A builder loads its library before it moves it into place, so nothing that happens to the
cache can take it away.
"""

import os
import platform
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from glob import glob
from pathlib import Path
from typing import NamedTuple

import _cffi_backend
import numpy as np

from codegen import system
from codegen.build import compiler, eviction, folders, log
from codegen.build.claim import claim
from codegen.build.entry import Entry, write_sealed
from codegen.build.errors import CompileError
from codegen.build.fingerprint import digest, package_fingerprint
from codegen.build.host import cpu_features
from codegen.build.loader import Library, bindings_for
from codegen.build.zig_cache import with_zig_cache
from codegen.system.settings import setting
from codegen.system.undisturbed import undisturbed
from codegen.targets import Target

COMPILER_DIGITS = 8
"""The last digits of an entry's name stand for the compiler. So a machine that has lost its
compiler can still find the entry, by the digits before them."""


class Recipe(NamedTuple):
    """What to build. The two texts are slow to write, so they are asked for only to compile.

    The description, the target and the package's code must determine them. They must not log.
    """

    description: str
    target: Target
    source: Callable[[], str]
    declarations: Callable[[], str]
    is_kept: bool = True
    """False for a trial kernel, which must leave no entry behind that could push others out."""

    def __str__(self) -> str:
        return f"{' '.join(self.description[:200].split())} for {self.target.name}"


class DiskCache:
    """The cache as the settings have it now. Relative paths are resolved once, here."""

    def __init__(self) -> None:
        self.compilers: list[compiler.Compiler] = []
        """The one that last built a kernel comes first."""
        self._compiler_digits = "*"
        with suppress(CompileError):  # Only a build needs a compiler, and it will report the lack.
            self._find_compilers()
        self.folders, self.package = folders.cache_folders(), package_fingerprint()
        machine = sys.platform, platform.machine(), sys.maxsize, sorted(cpu_features())
        tools = compiler.CODE_FLAGS, _cffi_backend.__version__, np.__version__
        self.context = digest(ascii((self.package, machine, tools)).encode())

    def find(self, description: str, target: Target, by_any_compiler: bool = False) -> Entry | None:
        """Return the entry if there is one. It may yet turn out to be damaged."""
        pattern = self._name(description, target, by_any_compiler) + ".py"
        for folder in self.folders:
            with suppress(OSError, CompileError):  # A build will say what is wrong with the folder.
                folders.require_private(folder)
                for name in glob(pattern, root_dir=folder):
                    if (entry := Entry(folder, name.removesuffix(".py"))).exists():
                        return entry
        return None

    def load(self, recipe: Recipe) -> Library:
        """Load the library, or else build it. If that fails, take one that any compiler built."""
        try:
            if not self.compilers:
                self._find_compilers()  # One may have been installed since.
            return self._load_existing(recipe) or self._build_in_some_folder(recipe)
        except CompileError:
            if library := self._load_existing(recipe, by_any_compiler=True):
                return library
            raise

    def _find_compilers(self) -> None:
        compilers = compiler.find_compilers()
        self._compiler_digits = digest(ascii(compilers[0].identity).encode())[:COMPILER_DIGITS]
        self.compilers = compilers

    def _name(self, description: str, target: Target, by_any_compiler: bool = False) -> str:
        """The name ends in a wildcard if any compiler will do, or if this machine has none."""
        kernel = digest(ascii((self.context, target, description)).encode())[COMPILER_DIGITS:]
        return f"codegen-{kernel}{'*' if by_any_compiler else self._compiler_digits}"

    def _load_existing(self, recipe: Recipe, by_any_compiler: bool = False) -> Library | None:
        if entry := self.find(recipe.description, recipe.target, by_any_compiler):
            with suppress(OSError):  # It is damaged, or just being replaced.
                return _read(entry, recipe)
        return None

    def _build_in_some_folder(self, recipe: Recipe) -> Library:
        name = self._name(recipe.description, recipe.target)
        failures = [] if self.folders[1:] else ["there is no home folder"]
        for folder in self.folders:
            try:
                library = self._build_unless_another_does(Entry(folder, name), recipe)
            except OSError as error:
                if error.errno is None:  # The folder is not at fault. A template may be missing.
                    raise
                failures.append(f"{str(folder)!r} cannot be used: {error.strerror}")
            else:
                if failures:
                    _warn_of_fallback(folder, failures[0])
                return library
        raise CompileError(
            f"the kernel cache has nowhere to go: {'; '.join(failures)}",
            "Set CODEGEN_CACHE_DIR to a folder that you can write, on a disk with room.",
        )

    def _build_unless_another_does(self, entry: Entry, recipe: Recipe) -> Library:
        folders.prepare(entry.folder)
        try:
            with claim(entry.file(".lock"), patience=compiler.TIMEOUT_SECONDS):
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
        # Planning and Jinja import modules and take locks, so no signal or fork may disturb them.
        source, declarations = undisturbed(recipe.source)(), undisturbed(recipe.declarations)()
        with entry.draft() as draft:
            (c_file := draft.file(".c")).write_text(source, encoding="utf-8")
            try:
                library = self._try_each_compiler(draft, recipe, declarations)
            except CompileError as error:
                folders.require_room(draft.folder)  # The compiler is not to blame for a full disk.
                entry.adopt(c_file)
                error.remedy += f" The C is in {str(entry.file('.c'))!r}."
                raise
            # If the package has changed since the import, the entry's name no longer fits its C.
            if recipe.is_kept and package_fingerprint() == self.package:
                write_sealed(draft.file(".py"), bindings_for(declarations), draft.library)
                entry.adopt(c_file, draft.library, draft.file(".py"))
        return library

    def _try_each_compiler(self, draft: Entry, recipe: Recipe, declarations: str) -> Library:
        """A `cc` may exist and fail: a Mac's stub for the developer tools, or too old a gcc."""
        errors, compilers = [], self.compilers
        for candidate in compilers:
            try:
                library = _compile(candidate, draft, recipe, declarations)
            except CompileError as error:
                log.info("%s", error.in_one_line())
                errors.append(error)
                draft.library.unlink(missing_ok=True)
            else:
                self.compilers = sorted(compilers, key=candidate.__ne__)
                return library
        if others := ", ".join(system.join_command(other.command) for other in compilers[1:]):
            advice = "Set CC to gcc 11, clang or zig cc 0.16, or a later one."
            errors[0].remedy = f"{others} failed too. {advice}"
        raise errors[0]


def disk_cache() -> DiskCache:
    settings = map(os.environ.get, ("CC", "PATH", *folders.FOLDER_SETTINGS))
    return _cache_for(system.user_id(), *settings)


def has_compiler() -> bool:
    """Return whether there is a compiler, or at least the user has named one."""
    return bool(setting("CC") or disk_cache().compilers)


@lru_cache(maxsize=8)
@undisturbed  # Finding the compilers needs more stack than a small thread has.
def _cache_for(*_settings: object) -> DiskCache:
    return DiskCache()


def _compile(chosen: compiler.Compiler, draft: Entry, recipe: Recipe, declarations: str) -> Library:
    flags, start = compiler.flags_here(recipe.target), time.perf_counter()
    compile = partial(chosen.compile, draft.file(".c"), draft.library, declarations, flags)
    command = with_zig_cache(compile, draft.folder) if chosen.is_zig else compile({})
    seconds = time.perf_counter() - start
    log.info("compiled %s in %.2f s: %s", recipe, seconds, system.join_command(command))
    try:
        return Library(draft.library, bindings_for(declarations))
    except OSError as error:
        remedy = "Check that CC builds for this machine."
        raise CompileError("the compiled kernel does not load", remedy, (), str(error)) from None


def _read(entry: Entry, recipe: Recipe) -> Library:
    library = Library(entry.library, entry.verified_bindings())
    log.debug("loaded %s from %s", recipe, entry.library)
    return library


@cache
def _warn_of_fallback(folder: Path, reason: str) -> None:
    log.warning("keeping kernels in %s, since %s; CODEGEN_CACHE_DIR sets the place", folder, reason)
