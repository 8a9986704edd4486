"""zig's own cache, kept as one entry of ours, so that our limit and `cache clear` cover it.

It holds the runtime library that zig builds for each target: 4 MB, and several seconds.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from codegen.build.entry import delete
from codegen.build.errors import CompileError

ZIG_FOLDER = "codegen-zig"


def with_zig_cache(compile: Callable[[dict[str, str]], list[str]], draft_folder: Path) -> list[str]:
    """Call `compile` with the environment variables that point zig at its cache."""
    shared = draft_folder.parent / ZIG_FOLDER
    try:
        return compile({"ZIG_GLOBAL_CACHE_DIR": str(shared)})
    except CompileError:  # The cache may be damaged or evicted, so try with a new one.
        result = compile({"ZIG_GLOBAL_CACHE_DIR": str(draft_folder / "zig")})
        delete(shared)
        return result
    finally:
        delete(shared / "z")  # This is 44 MB of parsed source, useless once the runtime is built.
        with suppress(OSError):
            os.utime(shared)
