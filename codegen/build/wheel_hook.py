"""Hatchling runs this as it builds a wheel, to put the stock kernels in it."""

from __future__ import annotations

import os
import sys
from compileall import compile_dir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parents[2]))  # The package is not installed yet.

from codegen.build.cache import Recipe, disk_cache
from codegen.build.errors import CompileError
from codegen.build.host import choose_target, runs
from codegen.build.process import compile_each
from codegen.build.stock import FOLDER, copy_stock, load_stock, stock_recipe
from codegen.build.wheels import SETTING, X86, cross_build, platform_tagged, prepare_native_build
from codegen.targets import TARGETS, Target

ZIG = "ziglang>=0.16"


class StockHook(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        """Ask for zig, unless the wheel is for this machine and its compiler is new enough."""
        if os.environ.get(SETTING):
            return [ZIG]
        newest, source = _targets()[0], "void probe(void) {}"
        try:
            with _scratch_cache():
                disk_cache().load(Recipe("a probe", newest, lambda: source, lambda: ""))
        except CompileError:
            return [ZIG]
        return []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = _scratch_cache()
        if version == "editable":
            load_stock(choose_target(None))
            compile_dir(FOLDER.parent, quiet=2)  # pip does this for a wheel. It halves import time.
            return
        folder = Path(self._scratch.name, FOLDER.name)
        if platform := os.environ.get(SETTING):
            cross_build(platform_tagged(platform), folder, folder.parent)
        else:
            platform = prepare_native_build()
            compile_each(disk_cache().load, map(stock_recipe, _targets()))
            for target in _targets():
                copy_stock(target, folder / target.name)
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["force_include"][str(folder)] = f"codegen/{FOLDER.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _targets() -> list[Target]:
    """Return the targets of this architecture, whether or not this CPU runs them."""
    return list(X86 if runs(TARGETS["sse2"]) else filter(runs, TARGETS.values()))


def _scratch_cache() -> TemporaryDirectory[str]:
    """Point the cache at a temporary folder, so that a build leaves nothing in the user's own."""
    scratch = TemporaryDirectory(ignore_cleanup_errors=True)  # Windows cannot delete a loaded DLL.
    os.environ["CODEGEN_CACHE_DIR"] = scratch.name
    return scratch
