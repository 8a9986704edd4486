"""The disk cache: each library beside its C, named by a hash of all that went into it."""

import hashlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from codegen.build.compiler import FLAGS, CompileError, find_compiler
from codegen.build.host import cpu_features
from codegen.targets import Target


def cache_folder() -> Path:
    if setting := os.environ.get("CODEGEN_CACHE_DIR"):
        return Path(setting).expanduser().absolute()
    import platformdirs  # here, to keep `import codegen` quick

    return platformdirs.user_cache_path("tensor-codegen")


def built_library(source: str, target: Target, *, rebuild: bool = False) -> Path:
    """The library for `source`, compiled unless the cache has it."""
    compiler = find_compiler()
    machine = (sys.platform, platform.machine(), sorted(cpu_features()))
    key = repr((source, compiler.identity, FLAGS, target.flags, machine))
    folder = cache_folder()
    library = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    try:
        if rebuild or not library.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Built aside and renamed into place, so that nobody ever sees half a file.
            with tempfile.TemporaryDirectory(prefix="build-", dir=folder) as workshop:
                text, draft = library.with_suffix(".c"), Path(workshop, library.name)
                draft.with_suffix(".c").write_text(source, encoding="utf-8")
                draft.with_suffix(".c").replace(text)
                compiler.compile(text, draft, target.flags)
                draft.replace(library)
    except OSError as error:
        raise CompileError(
            f"the kernel cache {str(folder)!r} cannot be written: {error.strerror}",
            "Set CODEGEN_CACHE_DIR to a folder that you can write.",
        ) from error
    return library
