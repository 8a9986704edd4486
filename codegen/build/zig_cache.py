"""zig's own cache, kept as one entry of ours, so that our limit and `cache clear` cover it.

It holds the runtime library that zig builds for each target: 4 MB, and several seconds.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from codegen.build.entry import ZIG_FOLDER, delete
from codegen.build.errors import CompileError

Result = TypeVar("Result")


def with_zig_cache(compile: Callable[[dict[str, str]], Result], workshop: Path) -> Result:
    """`compile` takes the environment's defaults. `workshop` is a draft's folder."""
    shared = workshop.parent / ZIG_FOLDER
    try:
        return compile({"ZIG_GLOBAL_CACHE_DIR": str(shared)})
    except CompileError:  # perhaps it was evicted meanwhile, or is damaged
        result = compile({"ZIG_GLOBAL_CACHE_DIR": str(workshop / "zig")})
        delete(shared)
        return result
    finally:
        delete(shared / "z")  # 44 MB of parsed source, of no use once the runtime is built
        with suppress(OSError):
            os.utime(shared)
