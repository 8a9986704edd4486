"""Hatchling runs this as it builds a wheel, to put the stock kernels in it."""

from __future__ import annotations

import os
import sys
import sysconfig
from compileall import compile_dir
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parents[2]))  # the package is not installed yet

from codegen.build.cache import DiskCache, Recipe
from codegen.build.errors import CompileError
from codegen.build.host import choose_target, runs
from codegen.build.stock import FOLDER, copy_stock, load_stock, stock_recipe
from codegen.targets import TARGETS, Target


class StockHook(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        """zig, unless a compiler here can build for the newest target."""
        newest, source = _targets()[0], "void probe(void) {}"
        try:
            with _scratch_cache():
                DiskCache().load(Recipe("a probe", newest, lambda: source, lambda: ""))
        except CompileError:
            return ["ziglang>=0.16"]
        return []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = _scratch_cache()
        if version == "editable":
            load_stock(choose_target(None))
            compile_dir(
                FOLDER.parent, quiet=2
            )  # as installers do for a wheel: it halves the import
            return
        cache, folder = DiskCache(), Path(self._scratch.name, FOLDER.name)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(cache.load, map(stock_recipe, _targets())))
        for target in _targets():
            copy_stock(cache, target, folder / target.name)
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["force_include"][str(folder)] = f"codegen/{FOLDER.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _targets() -> list[Target]:
    """Those of this architecture, whether or not this CPU runs them."""
    is_x86 = runs(TARGETS["sse2"])
    return [t for t in TARGETS.values() if runs(t) or (is_x86 and t.instructions.builtins == "x86")]


def _scratch_cache() -> TemporaryDirectory[str]:
    """A build leaves nothing in the user's own cache."""
    scratch = TemporaryDirectory()
    os.environ["CODEGEN_CACHE_DIR"] = scratch.name
    return scratch
