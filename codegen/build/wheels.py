"""Wheels for every platform, built from any one: `python -m codegen.build.wheels FOLDER [TAG...]`.

zig is the compiler, since it carries each system's headers and can link for an old version of it.
"""

import os
import platform
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from codegen.build.compiler import packaged_zig
from codegen.build.errors import CompileError
from codegen.build.fingerprint import PACKAGE
from codegen.build.loader import bindings_for
from codegen.build.process import compile_each
from codegen.build.stock import stock_recipe
from codegen.quoting import quoted
from codegen.targets import TARGETS, Target

SETTING = "CODEGEN_WHEEL_PLATFORM"
MACOS_SETTING = "MACOSX_DEPLOYMENT_TARGET"

_ON_A_64_BIT_KERNEL = {"linux-x86_64": "linux-i686", "linux-aarch64": "linux-armv7l"}
"""Maps the platform of a 64-bit kernel to that of a 32-bit Python that runs on it."""

X86 = tuple(t for t in TARGETS.values() if t.instructions.builtins == "x86" or t.name == "portable")
ARM = TARGETS["neon"], TARGETS["portable"]


class Platform(NamedTuple):
    triple: str
    """zig's name for it, with the oldest version that the tag promises."""
    targets: tuple[Target, ...]
    suffix: str = ".so"


PLATFORMS = {
    "manylinux_2_17_x86_64": Platform("x86_64-linux-gnu.2.17", X86),
    "manylinux_2_17_aarch64": Platform("aarch64-linux-gnu.2.17", ARM),
    "musllinux_1_2_x86_64": Platform("x86_64-linux-musl", X86),
    "musllinux_1_2_aarch64": Platform("aarch64-linux-musl", ARM),
    "macosx_11_0_x86_64": Platform("x86_64-macos.11.0", X86),
    "macosx_11_0_arm64": Platform("aarch64-macos.11.0", ARM),
    "win_amd64": Platform("x86_64-windows-gnu", X86, ".dll"),
}


def platform_tagged(tag: str) -> Platform:
    if tag not in PLATFORMS:
        raise ValueError(f"platform {quoted(tag)} is unknown; choose from {', '.join(PLATFORMS)}")
    return PLATFORMS[tag]


def prepare_native_build() -> str:
    """Return the tag for libraries that this process loads, and make the compiler keep its promise.

    `sysconfig` describes the kernel or the way that Python was built, and the libraries may differ.
    """
    os.environ.pop("_PYTHON_HOST_PLATFORM", None)  # It would name the platform of a cross-build.
    name = sysconfig.get_platform()
    if name.startswith("macosx-"):
        _, version, machine = name.split("-")
        if machine not in ("arm64", "x86_64"):  # A universal Python runs as one of them.
            machine = platform.machine()
        version = _oldest_macos(os.environ.get(MACOS_SETTING) or version, machine)
        os.environ[MACOS_SETTING] = version  # Otherwise clang builds for the running version.
        name = f"macosx-{version}-{machine}"
    elif sys.maxsize < 2**32:
        name = _ON_A_64_BIT_KERNEL.get(name, name)
    return re.sub(r"\W", "_", name).lower()


def _oldest_macos(version: str, machine: str) -> str:
    """From macOS 11 on, installers take only tags whose minor version is 0. Arm began with 11."""
    major, minor, *_ = map(int, f"{version}.0".split("."))
    return f"{major}.{minor}" if major < 11 and machine != "arm64" else f"{max(major, 11)}.0"


def cross_build(destination: Platform, folder: Path, workshop: Path) -> None:
    """Fill `folder` with the stock kernels, as `load_stock` expects them."""
    zig = packaged_zig(f"--target={destination.triple}")
    if not zig:
        raise CompileError("a wheel for a named platform needs zig", "Run: pip install ziglang.")
    folder.mkdir()

    def build(target: Target) -> None:
        recipe, source = stock_recipe(target), workshop / f"{target.name}.c"
        source.write_text(recipe.source(), encoding="utf-8")
        library, declarations = source.with_suffix(destination.suffix), recipe.declarations()
        defaults = {"ZIG_GLOBAL_CACHE_DIR": str(workshop / "zig")}
        zig.compile(source, library, declarations, target.instructions.flags, defaults)
        library.rename(folder / library.name)
        (folder / f"{target.name}.txt").write_text(bindings_for(declarations))

    compile_each(build, destination.targets)


def main(folder: str = "dist", *tags: str) -> None:
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    command += ["-d", os.path.abspath(folder)]
    for tag in tags or PLATFORMS:
        if subprocess.call(command, cwd=PACKAGE.parent, env=os.environ | {SETTING: tag}):
            sys.exit(f"the wheel for {tag} was not built")


if __name__ == "__main__":
    main(*sys.argv[1:])
