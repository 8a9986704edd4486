"""Find the stock kernels' library. A wheel carries it, once for each target of its architecture.

In a checkout its name has a digest of the package's code, so after an edit it is built again.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path

from codegen import system
from codegen.build.cache import Recipe, disk_cache
from codegen.build.fingerprint import IS_CHECKOUT, PACKAGE, package_fingerprint
from codegen.build.loader import Library
from codegen.system.whole_output import write_whole
from codegen.targets import Target

FOLDER = PACKAGE / "_stock"


def load_stock(target: Target) -> Library:
    stem = f"{target.name}-{package_fingerprint()}" if IS_CHECKOUT else target.name
    with suppress(OSError):
        bindings = (FOLDER / f"{stem}.txt").read_text()
        return Library(FOLDER / (stem + system.LIBRARY_SUFFIX), bindings)
    library = disk_cache().load(stock_recipe(target))
    if IS_CHECKOUT:  # Keep a copy that outlives the cache, unless the checkout is read-only.
        with suppress(OSError):
            for stale in FOLDER.glob(f"{target.name}-*"):
                stale.unlink()
            copy_stock(target, FOLDER / stem)
    return library


def copy_stock(target: Target, stem: Path) -> None:
    """Copy the library out of the cache, and then its bindings. Each appears whole."""
    recipe = stock_recipe(target)
    if entry := disk_cache().find(recipe.description, recipe.target):
        stem.parent.mkdir(exist_ok=True)
        library, bindings = entry.library.read_bytes(), entry.verified_bindings().encode()
        for suffix, contents in (entry.library.suffix, library), (".txt", bindings):
            write_whole(stem.with_suffix(suffix), contents)


def stock_recipe(target: Target) -> Recipe:
    @cache
    def texts() -> tuple[str, str]:
        from codegen.emit.stock import render_stock  # here, to keep `import codegen` quick

        return render_stock(target.instructions)

    # The stock kernels take the machine's parameters at run time, so one library serves them all.
    any_machine = Target(target.instructions)
    return Recipe("the stock kernels", any_machine, lambda: texts()[0], lambda: texts()[1])
